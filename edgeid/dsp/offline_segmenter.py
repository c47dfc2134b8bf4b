"""Offline chunking: chooses boundaries with a whole window of audio in view."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.chunk import MIN_SPEECH_SECONDS, Chunk
from edgeid.dsp.frames import compute_frame_powers
from edgeid.dsp.vad import Vad, find_speech_runs
from edgeid.dsp.window import AnalyzedWindow

_MIN_WINDOW_SAMPLES, _MAX_WINDOW_SAMPLES = (
    round(2 * MIN_SPEECH_SECONDS * SAMPLE_RATE),
    30 * SAMPLE_RATE,
)
_MIN_RUN_SECONDS = 0.14  # of speech; about the length of a short "yeah"
_BOUNDARY_SEARCH_SECONDS = 3  # a window ends at the cheapest boundary within this of its limit


class OfflineSegmenter:
    """Segments one window of audio. A span is a range of its frame indices."""

    def __init__(self, vad: Vad, samples: Array, origin: int = 0) -> None:
        """`samples` last 2 * MIN_SPEECH_SECONDS or more, and start at sample position `origin`."""
        self._front_end = vad.front_end
        self._window = AnalyzedWindow(vad, origin)
        self._window.append_samples(samples)
        frames, log_odds, self._is_speech = self._window.classify_remaining_frames()
        self._powers = compute_frame_powers(frames)
        frame_costs = np.pad(np.log(self._powers) + np.minimum(log_odds, 2), (2, 1), "edge")
        self._boundary_costs = np.convolve(frame_costs, [1, 2, 2, 1], "valid")  # before each frame
        self.frame_count = len(frames)

    def find_speech_spans(self, max_gap_seconds: float) -> list[range]:
        max_gap_frames = self._front_end.count_frames(max_gap_seconds)
        min_frames = self._front_end.count_frames(_MIN_RUN_SECONDS)
        runs = find_speech_runs(self._is_speech[: self.frame_count], max_gap_frames)
        return [range(run[0], run[-1] + 1) for run in runs if len(run) >= min_frames]

    def split_span(self, span: range, max_seconds: float) -> list[range]:
        """Split `span` at its quietest frames, into parts of `max_seconds` / 3 to `max_seconds`."""
        if len(span) <= self._front_end.count_frames(max_seconds):
            return [span]
        margin = self._front_end.count_frames(max_seconds / 3)
        boundary = self._find_boundary(span.start + margin, span.stop - margin)
        halves = range(span.start, boundary), range(boundary, span.stop)
        return [part for half in halves for part in self.split_span(half, max_seconds)]

    def extract_chunk(self, span: range) -> Chunk:
        """Return the chunk for `span`, padded with adjacent audio if it is too short to embed."""
        padding = max(0, self._front_end.count_frames(MIN_SPEECH_SECONDS) - len(span))
        length = len(span) + padding
        start = max(0, min(span.start - padding // 2, len(self._powers) - length))
        chunk = self._window.extract_chunk(span, range(start, start + length))
        powers = self._powers[start : start + length]
        return replace(chunk, power=float(powers[chunk.is_speech].mean()))

    def trim_tail(self) -> int:
        """End the window at a quiet frame near its end, and return its new length in samples."""
        first_index = self.frame_count - self._front_end.count_frames(_BOUNDARY_SEARCH_SECONDS)
        self.frame_count = self._find_boundary(first_index, self.frame_count - 1)
        return self.frame_count * self._front_end.hop_samples

    def _find_boundary(self, first_index: int, last_index: int) -> int:
        return first_index + int(self._boundary_costs[first_index : last_index + 1].argmin())


def create_segmenters(vad: Vad, blocks: Iterable[Array]) -> Iterator[OfflineSegmenter]:
    """Yield a segmenter for each consecutive window. Windows do not depend on the block sizes."""
    pending_blocks: list[Array] = []
    origin = pending_samples = 0
    for block in blocks:
        pending_blocks.append(block)
        pending_samples += len(block)
        if pending_samples < _MAX_WINDOW_SAMPLES:
            continue
        samples = np.concatenate(pending_blocks, dtype=np.float32)
        while len(samples) >= _MAX_WINDOW_SAMPLES:
            segmenter = OfflineSegmenter(vad, samples[:_MAX_WINDOW_SAMPLES], origin)
            consumed_samples = segmenter.trim_tail()
            yield segmenter
            samples, origin = samples[consumed_samples:], origin + consumed_samples
        pending_blocks, pending_samples = [samples], len(samples)
    if pending_samples >= _MIN_WINDOW_SAMPLES:
        yield OfflineSegmenter(vad, np.concatenate(pending_blocks, dtype=np.float32), origin)
