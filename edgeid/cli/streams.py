"""The standard streams, which a caller may have closed or redirected to a full disk."""

import errno
import io
import os
import stat
import sys
from collections.abc import Buffer
from typing import override

from edgeid.errors import EdgeidError

_STDIN, _STDOUT, _STDERR = range(3)


class OutputReaderExitedError(BrokenPipeError):
    """The program that reads standard output has exited, as `head` does."""


class StandardOutput(io.FileIO):
    """Unbuffered standard output, whose errors name it."""

    def __init__(self) -> None:
        super().__init__(_STDOUT, "w", closefd=False)

    @override
    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError as error:
            raise OutputReaderExitedError(*error.args) from None
        except OSError as error:
            raise EdgeidError(
                "cannot write to standard output: "
                + ("it is closed" if error.errno == errno.EBADF else str(error.strerror)),
                hint="redirect it to a file on a disk with free space, or to /dev/null",
                code="output_failed",
            ) from None


def configure_standard_streams() -> None:
    """Make standard output UTF-8, and fill each closed descriptor, so that no file gets its number.

    Python sets a closed stream to None, and `print(file=None)` writes to standard output.
    """
    if sys.stdin is None:
        sys.stdin = open(_open_null_device(_STDIN, os.O_RDONLY))  # noqa: SIM115
    if sys.stdout is None:
        _open_null_device(_STDOUT, os.O_RDONLY)  # so that writes still fail
    if sys.stderr is None:
        sys.stderr = open(_open_null_device(_STDERR, os.O_WRONLY), "w", errors="replace")  # noqa: SIM115
    if sys.stdout is sys.__stdout__:
        sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(StandardOutput()),
            encoding="utf-8",
            errors="backslashreplace",
            line_buffering=os.isatty(_STDOUT) or getattr(sys.stdout, "write_through", False),
        )


def flush_standard_output() -> None:
    """On failure, discard the buffer. The interpreter would retry at exit, with a traceback."""
    try:
        sys.stdout.flush()
    except (EdgeidError, OSError):
        _open_null_device(_STDOUT, os.O_WRONLY)
        raise


def is_output_an_empty_file() -> bool:
    status = os.fstat(sys.stdout.fileno())
    return stat.S_ISREG(status.st_mode) and status.st_size == 0


def _open_null_device(descriptor: int, flags: int) -> int:
    os.dup2(os.open(os.devnull, flags), descriptor)
    os.set_inheritable(descriptor, True)
    return descriptor
