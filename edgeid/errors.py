"""Errors that are shown to users: each has a code, a message and a hint."""

import errno
import os
from typing import NamedTuple, Self

_OS_ERROR_HINTS = {
    errno.ENOENT: "check the path",
    errno.ENOTDIR: "check the path",
    errno.ELOOP: "check its symbolic links",
    errno.ENAMETOOLONG: "use a shorter name",
    errno.EISDIR: "give a file",
    errno.EEXIST: "move it away, or give another path",
    errno.EACCES: "run as its owner, or change its permissions",
    errno.EPERM: "run as its owner, or change its permissions",
    errno.EROFS: "make the disk writable and try again",
    errno.ENOSPC: "free some space and try again",
    errno.EDQUOT: "free some space and try again",
    errno.EFBIG: "raise the limit on file sizes, or use another disk",
    errno.EIO: "check the disk, which may be failing",
    errno.EMFILE: "raise the limit on open files",
}
_DATA_DIRECTORY_HINTS = {
    errno.ENOTDIR: "set EDGEID_DATA_DIR to a directory",
    errno.EEXIST: "set EDGEID_DATA_DIR to a directory",
    errno.EACCES: "run as its owner, and check that the owner may read and write all of it",
    errno.EROFS: "make the disk writable, or set EDGEID_DATA_DIR to a writable directory",
}


class ErrorDetails(NamedTuple):
    """An error as plain data, for sockets and HTTP. Programs branch on `code` alone."""

    code: str  # snake_case; for an OSError, its lowercase errno name
    message: str  # the cause, with the parameter and its value
    hint: str  # the fix

    def __str__(self) -> str:
        return " ".join("; ".join(filter(None, (self.message, self.hint))).splitlines())


class EdgeidError(Exception):
    """An error that the user can fix. `str(error)` is one line: the message, then the hint."""

    def __init__(self, message: str, hint: str, code: str) -> None:
        super().__init__(message)
        self.args = message, hint, code  # pickle passes these back to __init__
        self.message, self.hint, self.code = message, hint, code

    @classmethod
    def from_details(cls, details: ErrorDetails) -> Self:
        return cls(details.message, details.hint, details.code)

    def __str__(self) -> str:
        return format_error(self)


class ConfirmationRequiredError(EdgeidError):
    """A change may corrupt a speaker's model or leave it unusable. `force=True` overrides it."""


def get_error_details(
    error: Exception, data_directory: os.PathLike[str] | None = None
) -> ErrorDetails:
    """An error on a file in `data_directory` names that directory: its layout is internal."""
    if isinstance(error, EdgeidError):
        return ErrorDetails(error.code, error.message, error.hint)
    if not isinstance(error, OSError) or error.errno is None:
        return ErrorDetails("error", str(error), "")
    code = errno.errorcode.get(error.errno, "os_error").lower()
    hint = _OS_ERROR_HINTS.get(error.errno, "check it and try again")
    if not isinstance(error.filename, str | os.PathLike):
        return ErrorDetails(code, str(error.strerror), hint)
    # Only its own name tells which file is missing.
    if code != "enoent" and data_directory and _is_inside(error.filename, data_directory):
        message = f"cannot use the data directory {data_directory}: {error.strerror}"
        return ErrorDetails(code, message, _DATA_DIRECTORY_HINTS.get(error.errno, hint))
    return ErrorDetails(code, f"{error.filename}: {error.strerror}", hint)


def _is_inside(path: str | os.PathLike[str], directory: os.PathLike[str]) -> bool:
    """The core imports this module, and must not import pathlib."""
    return os.path.relpath(path, directory).split(os.sep)[0] != os.pardir  # noqa: PTH206


def format_error(error: Exception, data_directory: os.PathLike[str] | None = None) -> str:
    return str(get_error_details(error, data_directory))
