"""The versioned, checksummed container of every file that edgeid stores.

    6 bytes   the magic number of the file type, such as "EDGEID" for a bundle
    2 bytes   the format version of that file type, big-endian
    32 bytes  SHA-256 of the body
    the body  uncompressed MessagePack data, validated against that version's schema

A schema change that an older file would not satisfy requires a new version.
"""

import hashlib
import struct
from collections.abc import Buffer, Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from edgeid.errors import EdgeidError
from edgeid.serialization import codec

_HEADER = struct.Struct(">6sH32s")


class NewerFormatError(EdgeidError):
    """A later release wrote the file. It is not corrupt, and must not be overwritten."""


def return_unchanged[T](value: T) -> T:
    return value


@dataclass(frozen=True)
class FileFormat[T]:
    magic: bytes
    description: str  # of the file type, with its article: "an edgeid bundle"
    hint: str  # how to replace an invalid file
    # By version: the schema, and its conversion to T, which may raise ValueError.
    readers: dict[int, tuple[type[Any], Callable[[Any], T]]]
    writer: Callable[[T], object] = return_unchanged  # converts T to the latest schema

    @property
    def version(self) -> int:
        return max(self.readers)

    def serialize(self, value: T) -> bytes:
        body = codec.encode(self.writer(value))
        return _HEADER.pack(self.magic, self.version, hashlib.sha256(body).digest()) + body

    def deserialize(self, data: Buffer, source_name: str) -> T:
        """Validate and decode `data`. `source_name` identifies it in error messages."""
        data = memoryview(data)
        if len(data) < _HEADER.size or data[: len(self.magic)] != self.magic:
            raise self.build_error(
                f"{source_name} is not {self.description}: "
                f"expected a header that starts with {self.magic.decode()}"
            )
        _, version, checksum = _HEADER.unpack_from(data)
        if version > self.version:
            raise NewerFormatError(
                f"{source_name} has the newer format version {version}, "
                f"expected at most {self.version}",
                hint="upgrade edgeid",
                code="unsupported_version",
            )
        body = data[_HEADER.size :]
        if version < 1 or hashlib.sha256(body).digest() != checksum:
            raise self.build_error(f"{source_name} is corrupt or truncated: checksum mismatch")
        if version not in self.readers:
            raise EdgeidError(
                f"{source_name} has the older format version {version}, "
                f"expected at least {min(self.readers)}",
                hint=self.hint,
                code="unsupported_version",
            )
        schema, convert = self.readers[version]
        try:
            return convert(codec.decode(body, schema))
        except (msgspec.DecodeError, RecursionError):
            raise self.build_error(
                f"{source_name} is malformed: its fields are not those of format version {version}"
            ) from None
        except ValueError as error:
            raise self.build_error(f"{source_name} is malformed ({error})") from None

    def build_error(self, message: str) -> EdgeidError:
        return EdgeidError(message, hint=self.hint, code="invalid_file")


def get_format_version(data: bytes) -> int:
    version: int = _HEADER.unpack_from(data)[1]
    return version


def get_content_id(data: bytes) -> str:
    """Return the first 16 hex digits of the checksum in the header of `data`."""
    checksum: bytes = _HEADER.unpack_from(data)[2]
    return checksum.hex()[:16]
