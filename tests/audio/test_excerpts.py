"""Time ranges, which select the part of a recording to enroll."""

import math

import numpy as np
import pytest

from edgeid import EdgeidError
from edgeid.audio.excerpts import extract_ranges, parse_time_ranges
from tests.support.corpus import RATE


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("65-90", [(65, 90)]),
        (" 1:05 – 1:30 ", [(65, 90)]),
        ("65s to 90.5s", [(65, 90.5)]),
        ("1:00:05-end", [(3605, math.inf)]),
        ("40-50, -10, 45-60", [(0, 10), (40, 60)]),
    ],
)
def test_parser_accepts_common_range_notations(text, expected):
    assert parse_time_ranges(text) == expected


@pytest.mark.parametrize("value", ["", "-", "65", "90-65", "1:75-2:00", "6 5-90", (-1, 5), 5, (1,)])
def test_parser_rejects_invalid_range(value):
    with pytest.raises(EdgeidError, match="range"):
        parse_time_ranges(value)


def test_range_extraction_is_sample_accurate_across_blocks():
    blocks = np.array_split(np.arange(3 * RATE), 7)
    actual = np.concatenate(
        list(extract_ranges(blocks, [(0.25, 0.3), (0.35, 1.5), (2, math.inf)], ""))
    )
    assert actual.tolist() == np.r_[4000:4800, 5600:24_000, 32_000:48_000].tolist()
