"""Online chunking: emits the chunks of a stream as its samples arrive.

Batch sizes depend on the audio alone, never on the sizes of the input blocks, so results are
exactly reproducible. Each batch is as large as `Segmenter` allows, which keeps numpy's
per-call overhead small.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgeid.dsp.arrays import Array
from edgeid.dsp.chunk import MIN_SPEECH_SECONDS, Chunk
from edgeid.dsp.loudness import LoudnessMeter, compute_voiced_energies
from edgeid.dsp.segmenter import FrameSegment, Segmenter, SegmentKind
from edgeid.dsp.vad import Vad
from edgeid.dsp.window import AnalyzedWindow, FrameBatch

_MIN_BATCH_FRAMES = 8


class ChunkerEvent(NamedTuple):
    kind: SegmentKind
    chunk: Chunk | None  # None for a pause
    at: int  # the stream's sample position when it was emitted


class Chunker:
    def __init__(self, vad: Vad, *, conversation: bool, origin: int = 0) -> None:
        """`origin` is the sample position of the first sample. See `Segmenter` for the rest."""
        self._window = AnalyzedWindow(vad, origin)
        self._segmenter = Segmenter(vad.front_end, conversation=conversation)
        self._loudness_meter = LoudnessMeter(vad.front_end)
        self._preview: Chunk | None = None

    @property
    def position(self) -> int:
        return self._window.origin + self._window.sample_count

    def discard_preview(self) -> None:
        """Call this when the embedders change, which invalidates the preview's statistics."""
        self._preview = None

    def feed_samples(self, samples: Array) -> list[ChunkerEvent]:
        window = self._window
        window.append_samples(samples)
        events: list[ChunkerEvent] = []
        while True:
            frame_count = max(self._segmenter.count_frames_until_event(), _MIN_BATCH_FRAMES)
            required_samples = window.count_required_samples(frame_count)
            if required_samples > window.sample_count:
                return events
            segments = self._segment_batch(window.classify_frames(frame_count))
            events += self._emit_events(segments, window.origin + required_samples)

    def finish_stream(self) -> list[ChunkerEvent]:
        if not self._window.has_frames:
            return []
        segments = self._segment_batch(self._window.classify_remaining_frames())
        return self._emit_events(segments + self._segmenter.finish_stream(), self.position)

    def _segment_batch(self, batch: FrameBatch) -> list[FrameSegment]:
        energies = compute_voiced_energies(batch.frames)
        self._loudness_meter.update_noise_floor(energies)
        levels_db = 10 * np.log10(energies.sum(axis=1))
        return self._segmenter.feed_frames(batch.is_speech.tolist(), levels_db.tolist())

    def _emit_events(self, segments: list[FrameSegment], at: int) -> list[ChunkerEvent]:
        events = []
        for segment in segments:
            chunk = None if segment.kind is SegmentKind.PAUSE else self._extract_chunk(segment)
            self._preview = chunk if segment.kind is SegmentKind.PREVIEW else None
            events.append(ChunkerEvent(segment.kind, chunk, at))
        self._window.discard_frames(self._segmenter.first_required_index)
        return events

    def _extract_chunk(self, segment: FrameSegment) -> Chunk:
        chunk = self._window.extract_chunk(range(segment.start, segment.end))
        energies = compute_voiced_energies(chunk.frames[chunk.is_speech])
        return replace(
            chunk,
            power=float(energies.sum()) / len(energies),
            preview=self._preview,
            loudness=self._loudness_meter.measure_loudness(energies),
        )


def select_speech_chunks(events: list[ChunkerEvent]) -> list[Chunk]:
    """Return the chunks of `events`, without previews and fragments."""
    chunks = (chunk for kind, chunk, _ in events if chunk and kind is SegmentKind.CHUNK)
    return [chunk for chunk in chunks if chunk.seconds >= MIN_SPEECH_SECONDS]


def extract_chunks(
    vad: Vad, blocks: Iterable[Array], *, conversation: bool = False
) -> Iterator[Chunk]:
    """Yield the chunks of `blocks`, which hold one speaker unless `conversation` is true."""
    chunker = Chunker(vad, conversation=conversation)
    for block in blocks:
        yield from select_speech_chunks(chunker.feed_samples(block))
    yield from select_speech_chunks(chunker.finish_stream())
