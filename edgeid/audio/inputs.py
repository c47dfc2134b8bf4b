"""Converts each form of audio that the Python API accepts to a stream of blocks."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from edgeid.audio.files import (
    Warn,
    find_audio_files,
    has_raw_pcm_suffix,
    log,
    stream_audio,
    stream_file,
)
from edgeid.audio.pipe import STDIN_NAME
from edgeid.audio.probe import PREFIX_BYTES, get_prefix_size, is_encoded
from edgeid.audio.samples import MAX_CHANNELS, convert_blocks
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError
from edgeid.serialization.paths import is_directory

Bytes = bytes | bytearray | memoryview
Samples = Array | Sequence[float] | Bytes
Audio = str | os.PathLike[str] | BinaryIO | Samples | Iterable[Samples]

_DEFAULT_SOURCE_NAME = "the audio"
_READ_BYTES = 4096  # an eighth of a second from a live pipe at 16 kHz


class PcmDecoder:
    """Converts blocks to arrays. Bytes are 16-bit PCM, and may be split within a sample."""

    def __init__(self, channels: int = 1) -> None:
        if not isinstance(channels, int) or not 0 < channels <= MAX_CHANNELS:
            raise EdgeidError(
                f"channels must be an integer from 1 to {MAX_CHANNELS}, got {channels!r}",
                hint="pass the audio's channel count",
                code="invalid_argument",
            )
        self._channel_count, self._remainder = channels, b""

    def __call__(self, block: object) -> Array:
        if _is_bytes(block):
            data = self._remainder + bytes(block)  # type: ignore[call-overload]
            aligned_size = len(data) - len(data) % (2 * self._channel_count)
            self._remainder = data[aligned_size:]
            return np.frombuffer(data[:aligned_size], "<i2").reshape(-1, self._channel_count)
        try:
            samples = np.asarray(block)
        except (ValueError, TypeError, RuntimeError):
            samples = np.empty(())
        if not samples.ndim:
            raise EdgeidError(
                f"an audio block must be a sequence of samples, got {type(block).__name__}",
                hint="pass an array, a list of samples, or bytes",
                code="invalid_argument",
            )
        if samples.ndim > 1 or self._channel_count == 1:
            return samples
        if len(samples) % self._channel_count:
            raise EdgeidError(
                f"block length must be a multiple of channels={self._channel_count}, "
                f"got {len(samples)} samples",
                hint="pass the same number of samples for each channel",
                code="invalid_argument",
            )
        return samples.reshape(-1, self._channel_count)


def get_source_name(audio: object, default: str = _DEFAULT_SOURCE_NAME) -> str:
    """Return the name that messages use for `audio`."""
    if isinstance(audio, str | os.PathLike):
        return str(audio)
    name = getattr(audio, "name", None) if _is_file_object(audio) else None
    if name == "<stdin>":
        return STDIN_NAME
    return os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else default


def read_blocks(audio: Any, rate: int | None, warn: Warn = log.warning) -> Iterator[Array]:
    """Bytes and file objects are raw PCM if `rate` is set, and otherwise an encoded recording."""
    if isinstance(audio, str | os.PathLike):
        path = parse_path(audio)
        is_raw_pcm = rate is not None and has_raw_pcm_suffix(path.name)
        return _read_raw_file(path, rate, warn) if is_raw_pcm else stream_file(path, warn)
    if _is_bytes(audio):
        audio = io.BytesIO(audio)
    if _is_file_object(audio):
        return _read_file_object(audio, rate, warn)
    if _is_single_block(audio):
        audio = [audio]
    elif isinstance(audio, Mapping | Set) or not isinstance(audio, Iterable):
        raise EdgeidError(
            f"audio has the unsupported type {type(audio).__name__}",
            hint="pass a path, a file opened with 'rb', bytes, samples, or an iterable of blocks",
            code="invalid_argument",
        )
    return convert_blocks(
        map(PcmDecoder(), audio), SAMPLE_RATE if rate is None else rate, _DEFAULT_SOURCE_NAME
    )


def expand_recordings(inputs: Iterable[Any]) -> Iterator[Any]:
    """Yield each of `inputs`, expanding directories and collections of recordings."""
    for audio in inputs:
        if isinstance(audio, Iterator) and not _is_file_object(audio):  # of paths, or of blocks
            first_item = next(audio, b"")
            audio = chain([first_item], audio)
            audio = list(audio) if _is_recording(first_item) else audio
        if isinstance(audio, list | tuple) and audio and _is_recording(audio[0]):
            yield from expand_recordings(audio)
        elif isinstance(audio, str | os.PathLike) and is_directory(parse_path(audio)):
            if not (paths := list(find_audio_files(parse_path(audio)))):
                raise EdgeidError(
                    f"directory {audio} contains no audio files",
                    hint="use a directory of recordings",
                    code="file_not_found",
                )
            yield from paths
        else:
            yield audio


def is_rereadable(audio: Any) -> bool:
    return _is_seekable(audio) if _is_file_object(audio) else not isinstance(audio, Iterator)


def parse_path(value: object) -> Path:
    try:
        path = os.fsdecode(value)  # type: ignore[arg-type]
    except TypeError:
        path = ""
    if not path or "\0" in path:
        raise EdgeidError(
            f"expected a non-empty path without NUL characters, got {value!r:.80}",
            hint="pass a str or os.PathLike",
            code="invalid_argument",
        )
    return Path(path)


def _read_raw_file(path: Path, rate: int | None, warn: Warn) -> Iterator[Array]:
    with path.open("rb") as file:
        yield from _read_file_object(file, rate, warn)


def _read_file_object(file: Any, rate: int | None, warn: Warn) -> Iterator[Array]:
    source_name = get_source_name(file)
    if getattr(file, "closed", False) or not isinstance(file.read(0), bytes):
        raise EdgeidError(
            f"{source_name} is closed or is not a binary file",
            hint="open it with mode 'rb'",
            code="invalid_argument",
        )
    header = b"" if rate is None else _read_prefix(file)
    if rate is not None and (
        has_raw_pcm_suffix(source_name) or not is_encoded(header, source_name)
    ):
        byte_blocks = chain([header], iter(lambda: file.read(_READ_BYTES), b""))
        yield from convert_blocks(map(PcmDecoder(), byte_blocks), rate, source_name)
        return
    try:
        yield from _decode_recording(file, header, source_name, warn)
    except EdgeidError as error:
        if error.code != "decoding_failed" or source_name != _DEFAULT_SOURCE_NAME:
            raise
        hint = f"{error.hint}, or pass `rate` for raw PCM"
        raise EdgeidError(error.message, hint=hint, code=error.code) from None


def _decode_recording(
    file: Any, consumed_header: bytes, source_name: str, warn: Warn
) -> Iterator[Array]:
    """Decoders seek, so spool an unseekable `file` to a temporary file first."""
    if _is_seekable(file):
        yield from stream_audio(file, source_name, warn)
        return
    with tempfile.TemporaryFile() as spool_file:
        spool_file.write(consumed_header)
        shutil.copyfileobj(file, spool_file)
        yield from stream_audio(spool_file, source_name, warn)


def _read_prefix(file: Any) -> bytes:
    prefix = b""
    while (size := get_prefix_size(prefix) - len(prefix)) > 0 and (data := file.read(size)):
        prefix += data
    return prefix


def _is_bytes(audio: object) -> bool:
    return isinstance(audio, Bytes) and memoryview(audio).itemsize == 1


def _is_file_object(audio: object) -> bool:
    return hasattr(audio, "read")


def _is_seekable(file: Any) -> bool:
    return hasattr(file, "seekable") and not file.closed and bool(file.seekable())


def _is_recording(audio: Any) -> bool:
    if _is_bytes(audio):
        return is_encoded(bytes(audio[:PREFIX_BYTES]), _DEFAULT_SOURCE_NAME)
    return isinstance(audio, str | os.PathLike) or _is_file_object(audio)


def _is_single_block(audio: Any) -> bool:
    """Return whether `audio` is an array, a list of samples, or a list of mono or stereo frames."""
    if not isinstance(audio, Sequence):
        return hasattr(audio, "__array__")
    first_item = audio[0] if len(audio) else 0
    is_frame = isinstance(first_item, list | tuple) and len(first_item) in (1, 2)
    return is_frame or isinstance(first_item, int | float | np.number)
