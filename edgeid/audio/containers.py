"""Demuxes and decodes with FFmpeg's libraries. The only importer of PyAV."""

import errno
import io
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import groupby
from typing import BinaryIO, cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard

from edgeid.audio.file_view import FileView
from edgeid.audio.samples import (
    MAX_FLOAT_AMPLITUDE,
    convert_blocks,
    create_decoding_error,
    validate_channel_count,
)
from edgeid.audio.timeline import Timeline, generate_silence
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError

type _FrameOrGap = av.AudioFrame | float  # a gap is its duration in seconds
type _FrameFormat = tuple[int, str, str]  # sample rate, channel layout, sample format

MAX_TRACKS = 16  # each has its own demuxer and decoder

# Playlists and scripts name other files and hosts, so they get no demuxer and no protocol.
_OPTIONS = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dss,dts,dv,eac3,flac,flv,ircam,"
    "loas,matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sox,tak,"
    "tta,voc,w64,wav,wtv,wv",
    "protocol_whitelist": "none",
}
_WAV_OPTIONS = {
    "max_probe_packets": "1",  # by default FFmpeg searches seconds of each WAV for DTS frames
    "max_size": "8192",  # bytes in a packet, of which it then searches one
}
_MAX_GUESS_SCORE = 25  # AVPROBE_SCORE_RETRY: arbitrary data can reach this probe score
_PROBE_BYTES = 2048  # FFmpeg's first probe; each further one is twice as long

_UNTIMED_FORMATS = ("aac", "loas")  # FFmpeg derives their timestamps from the first sample rate
_GAPLESS_FORMATS = ("asf", "flac", "ogg")  # a gap in their timestamps is lost data
_MAX_BLOCK_HEADER_BYTES = 512  # between consecutive packets of a single-track Matroska file
_TAG_PREFIXES = (b"ID3", b"TAG", b"APETAGEX")  # joined MP3 files have tags between their frames
_END_TOLERANCE_SECONDS = 0.5  # declared durations include codec delay and padding
_MAX_BATCH_SAMPLES = 48_000

_OGG_FIRST_PAGE = b"OggS\0\2"
_OGG_SEARCH_BYTES = 1 << 18  # four pages of the maximum size
_RIFF_TOLERANCE_BYTES = 4096  # between a WAV's declared and actual sizes: tags, inexact writers
_RIFF_PLACEHOLDER_BYTES = 0x7F00_0000  # recorders declare about 2 or 4 GB until they finalize


def is_container(prefix: bytes) -> bool:
    """Return whether FFmpeg is certain that `prefix` is the start of a format that it knows."""
    if prefix.startswith(b"ID3"):  # cover art can put the first frame megabytes away
        return True
    # The start of a file need not open, so allow no format: FFmpeg then reports EINVAL for one
    # that it recognizes. It resorts to guessing only when it has read to the end of the padding.
    file = io.BytesIO(prefix + bytes(3 * max(len(prefix), _PROBE_BYTES)))
    try:
        av.open(file, "r", None, None, {"format_whitelist": "none"}, _PROBE_BYTES).close()
    except av.FFmpegError as error:
        return error.errno == errno.EINVAL and bool(file.read(1))
    return True


def open_tracks(view: FileView, on_damage: Callable[[float], None]) -> list[Iterable[Array]]:
    """Return the blocks of each track that has a decoder. `on_damage` gets each error's time."""
    container = _open_container(view)
    streams = [stream for stream in container.streams.audio if stream.cctx]
    if len(streams) > MAX_TRACKS:
        raise EdgeidError(
            f"{view.source_name} has {len(streams)} audio tracks, and the limit is {MAX_TRACKS}",
            hint="export only the tracks that contain speech",
            code="invalid_audio",
        )
    tracks: list[Iterable[Array]] = []
    for stream in streams:
        validate_channel_count(stream.cctx.layout.nb_channels, view.source_name)
        if tracks:
            view = view.skip_bytes(0)
            container = _open_container(view)
        tracks.append(_TrackDecoder(view, container, stream.index, on_damage))
    return tracks


def has_audio_track(file: BinaryIO, source_name: str) -> bool:
    """Return whether `file` certainly contains audio. Raise EdgeidError if it does not open."""
    with _open_container(FileView(file, source_name)) as container:
        return bool(container.streams.audio) and container.probe_score > _MAX_GUESS_SCORE


class _TrackDecoder:
    """Decodes one track to mono blocks at `SAMPLE_RATE`, each at the time that a player shows.

    Each decoder has its own demuxer, so memory use does not depend on how tracks are interleaved.
    """

    def __init__(
        self,
        view: FileView,
        container: InputContainer,
        stream_index: int,
        on_damage: Callable[[float], None],
    ) -> None:
        self._source_name, self._stream_index = view.source_name, stream_index
        self._on_damage, self._timeline = on_damage, Timeline(self._report_damage)
        self._frames_and_gaps = self._decode_parts(view, container)

    def __iter__(self) -> Iterator[Array]:
        has_decoded_audio = False
        for frame_format, run in groupby(self._frames_and_gaps, _get_format):
            if frame_format is None:
                yield from generate_silence(sum(cast(Iterator[float], run)))
                continue
            blocks = map(self._convert_frame, _batch_frames(cast(Iterator[av.AudioFrame], run)))
            try:
                yield from convert_blocks(blocks, frame_format[0], self._source_name)
            except EdgeidError:
                if not has_decoded_audio:
                    raise
                self._report_damage()  # a corrupt frame header declares an unsupported format
            has_decoded_audio = True

    def _report_damage(self) -> None:
        self._on_damage(self._timeline.position_seconds)

    def _decode_parts(self, view: FileView, container: InputContainer) -> Iterator[_FrameOrGap]:
        """Decode each of the files that were joined into this one."""
        while next_offset := (yield from self._decode_part(view, container)):
            view = view.skip_bytes(next_offset)
            try:
                container = _open_container(view)
            except EdgeidError:
                self._report_damage()
                return

    def _decode_part(
        self, view: FileView, container: InputContainer
    ) -> Generator[_FrameOrGap, None, int | None]:
        """Return the offset of a following file that the demuxer does not continue into."""
        with container:
            for stream in container.streams:
                if stream.index != self._stream_index:
                    stream.discard = Discard.all
            if not (tracks := [s for s in container.streams.audio if s.discard != Discard.all]):
                self._report_damage()
                return None
            start_timestamp = (container.start_time or 0) / av.time_base
            self._timeline.start_part(start_timestamp, is_exact=container.format.name == "flac")
            declared_seconds = _get_declared_seconds(container, tracks[0])
            min_end = self._timeline.position_seconds + declared_seconds - _END_TOLERANCE_SECONDS
            if next_offset := (yield from self._decode_stream(container, tracks[0], view)):
                return next_offset
        riff_size = _read_riff_size(view)
        is_truncated = view.size + _RIFF_TOLERANCE_BYTES < riff_size < _RIFF_PLACEHOLDER_BYTES
        if is_truncated or self._timeline.position_seconds < min_end:
            self._report_damage()
        return riff_size if _read_riff_size(view, riff_size) else None

    def _decode_stream(
        self, container: InputContainer, stream: av.AudioStream, view: FileView
    ) -> Generator[_FrameOrGap, None, int | None]:
        """Return the offset of a chained Ogg stream with another codec or rate, if FFmpeg stops."""
        format_name = container.format.name
        is_timed = format_name not in _UNTIMED_FORMATS
        is_contiguous = "matroska" in format_name and len(container.streams) == 1
        packet_start = packet_end = 0
        try:
            for packet in container.demux(stream):
                packet_start = packet.pos or packet_start
                has_lost_data = format_name in _GAPLESS_FORMATS or (
                    is_contiguous and packet_start > packet_end + _MAX_BLOCK_HEADER_BYTES
                )
                packet_end = packet_start + packet.size
                for frame in self._decode_packet(packet):
                    timestamp, seconds = frame.time, frame.samples / frame.rate
                    if gap_seconds := self._timeline.add_frame(
                        timestamp if is_timed else None, seconds, has_lost_data
                    ):
                        yield gap_seconds
                    yield frame
        except av.FFmpegError:
            index = view.read_at(packet_start + 1, _OGG_SEARCH_BYTES).find(_OGG_FIRST_PAGE)
            if format_name == "ogg" and index >= 0:
                return packet_start + 1 + index
            self._report_damage()
        return None

    def _decode_packet(self, packet: "av.Packet[av.AudioStream]") -> list[av.AudioFrame]:
        try:
            return packet.decode()
        except av.FFmpegError:
            if (data := bytes(packet).lstrip(b"\0")) and not data.startswith(_TAG_PREFIXES):
                self._report_damage()
            return []

    def _convert_frame(self, frame: av.AudioFrame) -> Array:
        """Return (samples, channels) floats or signed integers."""
        samples: Array = frame.to_ndarray()
        samples = samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
        if samples.dtype == np.uint8:
            return (samples ^ 0x80).view(np.int8)
        if samples.dtype.kind == "f" and not (is_valid := abs(samples) < MAX_FLOAT_AMPLITUDE).all():
            self._report_damage()
            return np.where(is_valid, samples, 0)
        return samples


def _open_container(view: FileView) -> InputContainer:
    options = _OPTIONS
    if riff_size := _read_riff_size(view):  # PyAV warns of options that the demuxer does not have
        has_excess_data = riff_size < view.size - _RIFF_TOLERANCE_BYTES
        is_unfinalized = has_excess_data and not _read_riff_size(view, riff_size)
        options = options | _WAV_OPTIONS | {"ignore_length": str(int(is_unfinalized))}
    try:
        return av.open(view, "r", container_options=options)
    except av.FFmpegError:
        cause = "it is damaged, or is not an audio or video file" if view.size else "it is empty"
        raise create_decoding_error(view.source_name, cause) from None


def _read_riff_size(view: FileView, offset: int = 0) -> int:
    """Return the file size in a WAV header at `offset`, or 0. FFmpeg does not expose it."""
    header = view.read_at(offset, 12)
    is_wav = header.startswith(b"RIFF") and header.endswith(b"WAVE")
    return int.from_bytes(header[4:8], "little") + 8 if is_wav else 0


def _get_declared_seconds(container: InputContainer, stream: av.AudioStream) -> float:
    """Return the duration of `stream` that a header declares, or 0."""
    if container.duration_estimation_method != "stream":
        return 0
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0


def _get_format(item: _FrameOrGap) -> _FrameFormat | None:
    return None if isinstance(item, float) else (item.rate, item.layout.name, item.format.name)


def _batch_frames(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Join frames of about 20 ms into frames of 1 s, which makes later steps far cheaper."""
    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # otherwise the FIFO requires contiguous timestamps
        fifo.write(frame)
        while fifo.samples >= (batch_size := min(frame.rate, _MAX_BATCH_SAMPLES)):
            yield cast(av.AudioFrame, fifo.read(batch_size))
    if remainder := fifo.read():
        yield remainder
