import msgspec
import numpy as np
import pytest

from edgeid.dsp.arrays import Array
from edgeid.serialization import codec


@pytest.mark.parametrize("dtype", ["<f2", "<f4", "<f8", "<i2", "<i4", "<i8", "|b1"])
def test_array_round_trips_with_its_dtype_and_shape(dtype):
    expected = np.arange(6).reshape(2, 3).astype(dtype).T
    np.testing.assert_array_equal(
        codec.decode(codec.encode(expected), Array), expected, strict=True
    )


def test_array_keeps_its_encoded_names():
    encoded = msgspec.msgpack.decode(codec.encode(np.ones(1, "<i2")))
    assert encoded == {"dtype": "<i2", "shape": [1], "data": b"\1\0"}


@pytest.mark.parametrize(("dtype", "shape"), [("|O", [1]), ("<f8", [2]), ("<f8", [1] * 5)])
def test_decode_rejects_invalid_array(dtype, shape):
    with pytest.raises(msgspec.DecodeError):
        codec.decode(codec.encode({"dtype": dtype, "shape": shape, "data": bytes(8)}), Array)
