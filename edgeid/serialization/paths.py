"""File system queries that raise PermissionError instead of reporting a missing file.

From Python 3.14, `Path.exists`, `is_dir` and `is_file` return False on any OSError, and `Path.glob`
skips unreadable directories. Either would let `forget` report success with recordings on disk.
"""

import stat
from pathlib import Path


def path_exists(path: Path) -> bool:
    return _get_mode(path) != 0


def is_directory(path: Path) -> bool:
    return stat.S_ISDIR(_get_mode(path))


def is_regular_file(path: Path) -> bool:
    return stat.S_ISREG(_get_mode(path))


def list_directory(directory: Path) -> list[Path]:
    """Return the sorted entries of `directory`, or an empty list if it does not exist."""
    return sorted(directory.iterdir()) if is_directory(directory) else []


def _get_mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0
