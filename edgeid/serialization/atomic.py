"""Atomic, durable writes: after a power failure, a file has its old content or its new content."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from edgeid.serialization.paths import is_directory, path_exists


def write_atomically(path: Path, data: bytes) -> None:
    with open_atomic_writer(path) as file:
        file.write(data)


def rewrite_atomically(path: Path, data: bytes, default_mode: int) -> None:
    """Replace a file that a user maintains. Its mode, its owner and any symlink to it are kept."""
    path = path.resolve()
    status = path.stat() if path_exists(path) else None
    with open_atomic_writer(path) as file:
        if status and os.geteuid() == 0:
            os.fchown(file.fileno(), status.st_uid, status.st_gid)
        os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode) if status else default_mode)
        file.write(data)


@contextmanager
def open_atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block succeeds.

    Its mode is 0600, because the stored data is biometric.
    """
    try:
        descriptor, temporary_path = tempfile.mkstemp(".partial", ".", path.parent)
        try:
            with open(descriptor, "wb") as file:
                inherit_owner(descriptor, path.parent)
                yield file
                file.flush()
                os.fsync(file.fileno())
            Path(temporary_path).replace(path)
        finally:
            Path(temporary_path).unlink(missing_ok=True)
        sync_directory(path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def remove_durably(path: Path) -> None:
    path.unlink(missing_ok=True)
    sync_directory(path.parent)


def make_private_directory(path: Path) -> None:
    if not is_directory(path):
        path.mkdir(0o700)
        inherit_owner(path, path.parent)
        sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def inherit_owner(target: int | Path, directory: Path) -> None:
    """As root, chown `target` to the owner of `directory`, so that the service can still use it."""
    if os.geteuid() == 0 and (status := directory.stat()).st_uid:
        os.chown(target, status.st_uid, status.st_gid)
