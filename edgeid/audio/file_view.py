"""An independent read position in a shared file."""

import errno
import os
from pathlib import PurePath
from typing import BinaryIO


class FileView:
    """The bytes of `file` from `offset` on. A seek never raises, as FFmpeg expects."""

    def __init__(self, file: BinaryIO, source_name: str, offset: int = 0) -> None:
        self._file, self._offset, self._position = file, offset, 0
        self.source_name = source_name
        file.seek(0, os.SEEK_END)
        self.size = file.tell() - offset
        # FFmpeg takes a hint from the suffix. A whole path could look like a URL.
        suffix = PurePath(source_name).suffix
        self.name = f"input{suffix if suffix.isascii() and suffix[1:].isalnum() else ''}"

    def skip_bytes(self, byte_count: int) -> "FileView":
        return FileView(self._file, self.source_name, self._offset + byte_count)

    def read_at(self, position: int, size: int) -> bytes:
        if position >= self.size:
            return b""
        self._file.seek(self._offset + position)
        return self._file.read(size)

    def read(self, size: int) -> bytes:
        data = self.read_at(self._position, size)
        self._position += len(data)
        return data

    def seek(self, position: int, whence: int = os.SEEK_SET) -> int:
        position += {os.SEEK_CUR: self._position, os.SEEK_END: self.size}.get(whence, 0)
        if position < 0:
            return -errno.EINVAL
        self._position = position
        return position

    def tell(self) -> int:
        return self._position
