"""Audio file access for augmentation sources and corpora."""

from collections.abc import Iterator
from pathlib import Path

from edgeid.audio.files import find_audio_files, stream_file
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError


def require_audio_files(directory: Path) -> list[Path]:
    """Return the audio files below `directory`, or raise EdgeidError if there are none."""
    if not (paths := list(find_audio_files(directory))):
        raise EdgeidError(
            f"directory {directory} contains no audio files",
            hint="pass a directory of recordings",
            code="file_not_found",
        )
    return paths


def stream_prefix(path: Path, max_samples: int) -> Iterator[Array]:
    """Yield blocks of the first `max_samples` samples of `path`, without decoding the rest."""
    remaining_samples = max_samples
    for block in stream_file(path):
        yield block[:remaining_samples]
        remaining_samples -= len(block)
        if remaining_samples <= 0:
            return
