"""MessagePack for structs that contain arrays. Decoding validates the schema and runs no code."""

from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np

from edgeid.dsp.arrays import Array


class PackedArray(msgspec.Struct):
    """The encoding of every array. A field of this type, unlike an ndarray, is not copied."""

    dtype: Literal["<f2", "<f4", "<f8", "<i2", "<i4", "<i8", "|b1"]
    shape: Annotated[tuple[int, ...], msgspec.Meta(max_length=4)]
    data: memoryview

    @classmethod
    def from_array(cls, array: Array) -> Self:
        dtype: Any = array.dtype.str
        return cls(dtype, array.shape, memoryview(array.tobytes()))

    def to_array(self) -> Array:
        return np.frombuffer(detach_view(self.data), self.dtype).reshape(self.shape)


def detach_view(view: memoryview) -> bytes | memoryview:
    """Keep a view of a mapped file. Copy a slice of `bytes`, so that the rest can be freed."""
    if not isinstance(view.obj, bytes):
        return view
    return view.obj if len(view.obj) == view.nbytes else view.tobytes()


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_pack_array)


def decode[T](data: bytes | memoryview | msgspec.Raw, schema: type[T]) -> T:
    """Raise msgspec.DecodeError if `data` does not match `schema`."""
    return msgspec.msgpack.decode(data, type=schema, dec_hook=_unpack_array)


def _pack_array(array: object) -> PackedArray:
    if not isinstance(array, np.ndarray):
        raise NotImplementedError(f"cannot encode {type(array)}: expected a struct or an ndarray")
    return PackedArray.from_array(array)


def _unpack_array(_: type, fields: object) -> object:
    return msgspec.convert(fields, PackedArray).to_array()
