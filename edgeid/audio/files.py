"""Finds and decodes audio files."""

import logging
from collections.abc import Callable, Iterable, Iterator, Set
from pathlib import Path
from typing import BinaryIO

import numpy as np

from edgeid.audio.file_view import FileView
from edgeid.audio.probe import require_decoder
from edgeid.audio.samples import create_decoding_error
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.mixdown import downmix_blocks, stack_tracks
from edgeid.errors import EdgeidError
from edgeid.serialization.paths import is_directory, is_regular_file, list_directory
from edgeid.speakers.names import decode_directory_name
from edgeid.text import format_clock_time

log = logging.getLogger(__name__)

type Warn = Callable[[str], object]

# A file's content decides whether it is a recording. These suffixes only ensure that one that does
# not open is reported, not skipped, and that listing a corpus does not open every file.
_AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".caf", ".sph"}
    | {".m4a", ".m4b", ".aac", ".weba", ".mka", ".wma", ".amr"}
)
_VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi"})
_IGNORED_PREFIXES = (
    ".",
    "__MACOSX",
    "@eaDir",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
)


def find_audio_files(directory: Path) -> Iterator[Path]:
    """Yield the files with audio below `directory` in order, except hidden ones."""
    return _walk_directory(directory, frozenset())


def _walk_directory(directory: Path, ancestors: Set[Path]) -> Iterator[Path]:
    ancestors = ancestors | _resolve_ancestors(directory)
    subdirectories = []
    for path in list_directory(directory):
        if _is_ignored(path.name):
            continue
        if _is_subdirectory(path, ancestors):
            subdirectories.append(path)
        elif _is_recording(path):
            yield path
    for subdirectory in subdirectories:
        yield from _walk_directory(subdirectory, ancestors)


def _resolve_ancestors(directory: Path) -> set[Path]:
    """Return the real paths of `directory` and of every directory that contains it."""
    real_path = directory.resolve()
    return {real_path, *real_path.parents, directory.parent.resolve()}


def _is_subdirectory(path: Path, ancestors: Set[Path]) -> bool:
    """A link to an ancestor is none: it would loop, and include other speakers' recordings."""
    if not path.is_symlink():
        return is_directory(path)
    return not _is_link_loop(path) and is_directory(path) and path.resolve() not in ancestors


def _is_link_loop(path: Path) -> bool:
    return path.resolve().is_symlink()


def _is_recording(path: Path) -> bool:
    if (suffix := path.suffix.lower()) in _AUDIO_SUFFIXES:
        return True
    if has_raw_pcm_suffix(path.name) or _is_link_loop(path) or not is_regular_file(path):
        return False
    require_decoder(str(path))
    from edgeid.audio.containers import has_audio_track

    try:
        with path.open("rb") as file:
            return has_audio_track(file, str(path))
    except (EdgeidError, OSError):
        return suffix in _VIDEO_SUFFIXES


def stream_named_files(paths: Iterable[Path]) -> Iterator[tuple[str, Iterator[Array]]]:
    """Yield the source name and the blocks of each file in `paths`, expanding directories."""
    for path in paths:
        for file_path in find_audio_files(path) if is_directory(path) else [path]:
            yield str(file_path), stream_file(file_path)


def find_speaker_directories(directory: Path) -> dict[str, list[Path]]:
    """Map the name of each `<directory>/<speaker>/` to its audio files."""
    hint = "use a directory with one subdirectory of recordings per speaker"
    if not is_directory(directory):
        raise EdgeidError(f"{directory} is not a directory", hint=hint, code="file_not_found")
    ancestors = _resolve_ancestors(directory)
    paths_by_speaker = {
        decode_directory_name(path.name): list(find_audio_files(path))
        for path in list_directory(directory)
        if not _is_ignored(path.name) and _is_subdirectory(path, ancestors)
    }
    if not any(paths_by_speaker.values()):
        raise EdgeidError(
            f"{directory} contains no audio file at <name>/<recording>",
            hint=hint,
            code="file_not_found",
        )
    return paths_by_speaker


def _is_ignored(name: str) -> bool:
    return name.startswith(_IGNORED_PREFIXES)


def read_file(path: Path) -> Array:
    return np.concatenate([np.empty(0, np.float32), *stream_file(path)])


def stream_file(path: Path, warn: Warn = log.warning) -> Iterator[Array]:
    """Yield the blocks of a file of any length, in constant memory."""
    if path.is_fifo() or path.is_char_device():
        raise EdgeidError(
            f"{path} is a stream (a FIFO or character device), not a regular file",
            hint="save it to a file, or pipe it to standard input and pass `-` as the file",
            code="invalid_file",
        )
    with path.open("rb") as file:
        yield from stream_audio(file, str(path), warn)


def stream_audio(file: BinaryIO, source_name: str, warn: Warn = log.warning) -> Iterator[Array]:
    """Yield the blocks of the seekable `file`, from its start. Call `warn` once on damage."""
    damage_times: list[float] = []

    def record_damage(seconds: float) -> None:
        damage_times[:] = damage_times or [seconds]

    def warn_of_damage() -> bool:
        if damage_times:
            time = format_clock_time(damage_times[0])
            warn(f"{source_name} is damaged or incomplete at {time}; using what can be read")
        return bool(damage_times)

    # The warning comes with a block: a caller may stop early, and an unreadable file gets an error.
    has_samples = has_warned = False
    for block in _decode_tracks(file, source_name, record_damage):
        if len(block):
            has_samples, has_warned = True, has_warned or warn_of_damage()
            yield block
    if has_samples:
        if not has_warned:
            warn_of_damage()
    elif damage_times:
        raise create_decoding_error(source_name, "no part of it decodes")
    else:
        raise EdgeidError(
            f"{source_name} contains no audio",
            hint="use a recording with sound, or copy it again",
            code="invalid_audio",
        )


def has_raw_pcm_suffix(file_name: str) -> bool:
    return file_name.lower().endswith((".raw", ".pcm"))


def _decode_tracks(
    file: BinaryIO, source_name: str, on_damage: Callable[[float], None]
) -> Iterable[Array]:
    if has_raw_pcm_suffix(source_name):
        raise EdgeidError(
            f"{source_name} is raw PCM, which has no header to declare its sample rate",
            hint="convert it to WAV, or pass its rate to the Python API",
            code="invalid_audio",
        )
    require_decoder(source_name)
    from edgeid.audio.containers import open_tracks

    tracks = open_tracks(FileView(file, source_name), on_damage)
    return tracks[0] if len(tracks) == 1 else downmix_blocks(stack_tracks(tracks), SAMPLE_RATE)
