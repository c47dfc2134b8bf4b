import os

import numpy as np
import pytest

from edgeid.dsp.arrays import Array
from edgeid.serialization.codec import PackedArray
from edgeid_trainer.execution.cache import CacheEntry


def test_get_or_compute_reuses_cached_value(tmp_path):
    entry = CacheEntry(tmp_path / "entry", int)
    assert [entry.get_or_compute(lambda: 1), entry.get_or_compute(lambda: 2)] == [1, 1]


@pytest.mark.parametrize("expected", [[], [[1, 2], [3]]])
def test_streamed_and_mapped_values_equal_written_values(tmp_path, expected):
    entry = CacheEntry(tmp_path / "entry", Array)
    entry.write_values(map(np.array, expected))
    assert [array.tolist() for array in entry] == expected
    assert [array.tolist() for array in entry.map_values()] == expected


def test_interrupted_write_leaves_entry_uncached(tmp_path):
    entry = CacheEntry(tmp_path / "entry", int)
    with pytest.raises(ValueError):
        entry.write_values(map(int, ["1", "invalid"]))
    assert not entry.is_cached


def test_mapped_packed_array_is_a_view_of_the_file(tmp_path):
    entry = CacheEntry(tmp_path / "entry", PackedArray)
    entry.write_values([PackedArray.from_array(np.zeros(4, np.int16))])
    [array] = (packed.to_array() for packed in entry.map_values())
    with entry.path.open("r+b") as file:
        file.seek(-2, os.SEEK_END)
        file.write(np.int16(7).tobytes())
    assert array.tolist() == [0, 0, 0, 7]
