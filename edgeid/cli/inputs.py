"""The recognizer and the FILE arguments that `identify`, `label` and `enroll` share."""

import io
import sys
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, override

from edgeid.api import Recognizer
from edgeid.cli.output import format_filename
from edgeid.cli.terminal import show_progress
from edgeid.config.settings import load_settings
from edgeid.errors import EdgeidError
from edgeid.serialization.paths import is_regular_file

STDIN_ARGUMENT = "-"


def create_recognizer() -> Recognizer:
    """Load the engine now, so that a device error is not attributed to an input file."""
    settings = load_settings()
    recognizer = Recognizer(min_confidence=settings.min_confidence, engine=settings.engine)
    recognizer.load_engine()
    return recognizer


def resolve_input(argument: str) -> Path | BinaryIO:
    if argument != STDIN_ARGUMENT:
        return Path(argument)
    if sys.stdin.isatty():
        raise EdgeidError(
            "the input is '-', but nothing is piped to standard input",
            hint="pipe a recording in, or give a file",
            code="invalid_argument",
        )
    return sys.stdin.buffer


@contextmanager
def open_with_progress(source: Path | BinaryIO) -> Iterator[Path | BinaryIO]:
    """At a terminal, show how much of a regular file has been read."""
    if not (sys.stderr.isatty() and isinstance(source, Path) and is_regular_file(source)):
        yield source
        return
    size_bytes = source.stat().st_size
    with (
        show_progress(format_filename(source.name)) as set_progress,
        _CountingReader(source, lambda byte_count: set_progress(byte_count, size_bytes)) as file,
    ):
        yield file


class _CountingReader(io.BufferedReader):
    """Counts the bytes read. Decoders seek to the end and back, so the offset is not progress."""

    def __init__(self, path: Path, on_read: Callable[[int], None]) -> None:
        super().__init__(io.FileIO(path))
        self._on_read, self._total_bytes = on_read, 0

    @override
    def read(self, size: int | None = -1, /) -> bytes:
        self._count_bytes(len(data := super().read(size)))
        return data

    @override
    def readinto(self, buffer: Buffer, /) -> int:
        self._count_bytes(byte_count := super().readinto(buffer))
        return byte_count

    def _count_bytes(self, byte_count: int) -> None:
        self._total_bytes += byte_count
        self._on_read(self._total_bytes)
