"""Reads signed 16-bit little-endian PCM from a pipe, raw or after a WAV header."""

import logging
import os
import select
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgeid.audio.probe import get_prefix_size, is_encoded
from edgeid.audio.samples import convert_blocks, validate_channel_count
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError

log = logging.getLogger(__name__)

STDIN_NAME = "standard input"
STALL_TIMEOUT_SECONDS = 3  # longer than any recorder's buffer
_POLL_SECONDS = 0.5
_STALL_MESSAGE = f"no audio is arriving on {STDIN_NAME}; check the program that writes to it"
_PCM_HINT = "send 16-bit PCM, as `arecord -f S16_LE -r 16000` or `ffmpeg -i FILE -f wav -` does"

# A WAV header is parsed here, so that a daemon that only listens does not load PyAV.
_WAV_SIGNATURES = (b"RIFF", b"RF64")
_RIFF_HEADER_BYTES = 12
_MAX_HEADER_BYTES = 1 << 20
_FORMAT_CHUNK = struct.Struct("<HHI6xH")  # format tag, channel count, sample rate, bit depth
_PCM_FORMAT_TAGS = (1, 0xFFFE)  # WAVE_FORMAT_PCM and WAVE_FORMAT_EXTENSIBLE


class _WavHeader(NamedTuple):
    rate: int
    channel_count: int
    size_bytes: int


class PipeSource:
    """A WAV header overrides `rate` and `channel_count`. Mono input ignores `channel_index`."""

    def __init__(self, descriptor: int, rate: int, channel_count: int, channel_index: int) -> None:
        self._descriptor, self._channel_index = descriptor, channel_index
        self._buffer, self._idle_seconds = b"", 0.0
        self._raw_stream = self._open_stream(rate, channel_count)  # validates the arguments now
        self._blocks = self._detect_stalls(self._read_blocks())
        self.error_message: str | None = None

    def __iter__(self) -> Iterator[Array | None]:
        """Yield blocks, which are empty while no audio arrives. None marks a discontinuity."""
        return self._blocks

    def _detect_stalls(self, blocks: Iterator[Array]) -> Iterator[Array | None]:
        has_received_audio = False
        for block in blocks:
            is_stalled = self._idle_seconds >= STALL_TIMEOUT_SECONDS
            has_just_stalled = is_stalled and not self.error_message
            self.error_message = _STALL_MESSAGE if is_stalled else None
            if has_just_stalled and has_received_audio:
                log.warning(_STALL_MESSAGE)
                yield None
            has_received_audio = has_received_audio or bool(len(block))
            yield block

    def _read_blocks(self) -> Iterator[Array]:
        has_ended = False
        while not (stream := self._detect_format(has_ended)):
            has_ended = not self._fill_buffer()
            yield np.empty(0, np.float32)
        yield from stream

    def _detect_format(self, has_ended: bool) -> Iterator[Array] | None:
        """Return the stream for the input's format, or None if too few bytes have arrived."""
        if self._buffer.startswith(_WAV_SIGNATURES):
            if header := _parse_wav_header(self._buffer):
                self._buffer = self._buffer[header.size_bytes :]
                return self._open_stream(header.rate, header.channel_count)
            if has_ended:
                raise EdgeidError(
                    f"{STDIN_NAME} ends within its WAV header, at byte {len(self._buffer)}",
                    hint=_PCM_HINT,
                    code="invalid_pcm_stream",
                )
            return None
        if len(self._buffer) < get_prefix_size(self._buffer) and not has_ended:
            return None
        if is_encoded(self._buffer, STDIN_NAME):
            raise EdgeidError(
                f"{STDIN_NAME} is an encoded file, not raw PCM or WAV",
                hint="pass the file's path to --input, or pipe it through `ffmpeg -i - -f wav -`",
                code="invalid_pcm_stream",
            )
        return self._raw_stream

    def _open_stream(self, rate: int, channel_count: int) -> Iterator[Array]:
        validate_channel_count(channel_count, STDIN_NAME)
        channel_index = 0 if channel_count == 1 else self._channel_index
        if channel_index >= channel_count:
            raise EdgeidError(
                f"{STDIN_NAME}: expected channel index < channel count, "
                f"got channel {channel_index} of {channel_count}",
                hint="check --channels and microphone.channel",
                code="invalid_argument",
            )
        return convert_blocks(self._read_samples(channel_count, channel_index), rate, STDIN_NAME)

    def _read_samples(self, channel_count: int, channel_index: int) -> Iterator[Array]:
        while True:
            aligned_size = len(self._buffer) - len(self._buffer) % (2 * channel_count)
            data, self._buffer = self._buffer[:aligned_size], self._buffer[aligned_size:]
            yield np.frombuffer(data, "<i2")[channel_index::channel_count]
            if not self._fill_buffer():
                return

    def _fill_buffer(self) -> bool:
        """Return False at EOF. Waits at most `_POLL_SECONDS`, so the caller stays responsive."""
        if not select.select([self._descriptor], [], [], _POLL_SECONDS)[0]:
            self._idle_seconds += _POLL_SECONDS
            return True
        data = os.read(self._descriptor, 1 << 16)
        self._buffer, self._idle_seconds = self._buffer + data, 0
        return bool(data)


def _parse_wav_header(data: bytes) -> _WavHeader | None:
    """Return None if `data` is incomplete. Ignores the data size, which a recorder cannot know."""
    offset, format_chunk = _RIFF_HEADER_BYTES, b""
    while offset < _MAX_HEADER_BYTES:
        if len(data) < offset + 8:
            return None
        chunk_id, chunk_size = struct.unpack_from("<4sI", data, offset)
        offset += 8
        if chunk_id == b"fmt ":
            format_chunk = data[offset : offset + chunk_size]
        elif chunk_id == b"data" and len(format_chunk) >= _FORMAT_CHUNK.size:
            format_tag, channel_count, rate, bit_depth = _FORMAT_CHUNK.unpack_from(format_chunk)
            if format_tag not in _PCM_FORMAT_TAGS or bit_depth != 16:
                raise EdgeidError(
                    f"{STDIN_NAME}: expected a WAV of 16-bit PCM, "
                    f"got {bit_depth}-bit samples with format tag {format_tag}",
                    hint=_PCM_HINT,
                    code="invalid_pcm_stream",
                )
            return _WavHeader(rate, channel_count, offset)
        elif chunk_id == b"data":
            break
        offset += chunk_size + chunk_size % 2
    raise EdgeidError(
        f"{STDIN_NAME} has a corrupt WAV header: expected a 'fmt ' chunk, then a 'data' chunk, "
        f"within {_MAX_HEADER_BYTES} bytes",
        hint=_PCM_HINT,
        code="invalid_pcm_stream",
    )
