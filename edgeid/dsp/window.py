"""The one path from samples to frames, VAD decisions, bandwidth and chunks.

`chunker` drives it in small batches as a stream arrives, and `offline_segmenter` in one batch.
They choose the chunk boundaries.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.bandwidth import BandwidthEstimator
from edgeid.dsp.chunk import MIN_SPEECH_SECONDS, Chunk
from edgeid.dsp.frames import SOURCE_COLUMNS, FrameAnalyzer, FrontEnd
from edgeid.dsp.vad import FRAMES_AFTER, FRAMES_BEFORE, Vad


class FrameBatch(NamedTuple):
    """Consecutive frames and the VAD's output for them."""

    frames: Array  # (frames, columns)
    log_odds: Array  # (frames,)
    is_speech: Array  # (frames,) bool


class AnalyzedWindow:
    """A sliding window over a stream. Frame indices count from the stream's first sample."""

    def __init__(self, vad: Vad, origin: int = 0) -> None:
        """`origin` is the sample position of the stream's first sample."""
        self._vad, self.origin = vad, origin
        self._analyzer, self._bandwidth_estimator = _get_analyzers(vad.front_end)
        self._hop_samples, self._window_samples = (
            vad.front_end.hop_samples,
            vad.front_end.window_samples,
        )

        self.sample_count = 0
        self._pending_blocks: list[Array] = []  # not yet concatenated to `_samples`
        self._analyzed_count = self._classified_count = 0  # frames
        # The three buffers start at frame `_first_index`. Negative frames repeat frame 0.
        self._first_index = -FRAMES_BEFORE
        self._samples = np.zeros(FRAMES_BEFORE * self._hop_samples, np.float32)
        self._frames = np.empty((0, vad.front_end.bands + SOURCE_COLUMNS), np.float32)
        self._is_speech = np.zeros(FRAMES_BEFORE, bool)

    @property
    def has_frames(self) -> bool:
        return self.sample_count >= self._window_samples

    def append_samples(self, samples: Array) -> None:
        self._pending_blocks.append(samples)
        self.sample_count += len(samples)

    def count_required_samples(self, frame_count: int) -> int:
        """Return the `sample_count` at which `frame_count` more frames can be classified."""
        last_index = self._classified_count + frame_count + FRAMES_AFTER - 1
        return last_index * self._hop_samples + self._window_samples

    def classify_frames(self, frame_count: int) -> FrameBatch:
        """Classify the next `frame_count` frames. See `count_required_samples`."""
        self._analyze_until(self._classified_count + frame_count + FRAMES_AFTER)
        return self._run_vad()

    def classify_remaining_frames(self) -> FrameBatch:
        """End the stream, repeating its last frame as the VAD's context. Requires `has_frames`."""
        self._analyze_until((self.sample_count - self._window_samples) // self._hop_samples + 1)
        self._frames = np.concatenate((self._frames, self._frames[[-1] * FRAMES_AFTER]))
        return self._run_vad()

    def extract_chunk(self, span: range, padded_span: range | None = None) -> Chunk:
        """Return the chunk for the frames in `span`, without its power or loudness.

        Its audio comes from `padded_span` if that is given, and it is then never a fragment.
        """
        audio_span, hop_samples = padded_span or span, self._hop_samples
        start, stop = audio_span.start - self._first_index, audio_span.stop - self._first_index
        frames, is_speech = self._frames[start:stop], self._is_speech[start:stop]
        if not is_speech.any():  # an offline split can isolate a gap, which is still embedded
            is_speech = ~is_speech
        seconds = int(np.count_nonzero(is_speech)) * hop_samples / SAMPLE_RATE
        is_fragment = padded_span is None and seconds < MIN_SPEECH_SECONDS
        return Chunk(
            self._samples[start * hop_samples : stop * hop_samples],
            frames,
            is_speech,
            seconds,
            self.origin + span.start * hop_samples,
            self.origin + span.stop * hop_samples,
            "wide" if is_fragment else self._bandwidth_estimator.estimate_band(frames[is_speech]),
        )

    def discard_frames(self, stop_index: int) -> None:
        """Free the frames before `stop_index`, except those that the VAD needs as context."""
        stop_index = min(stop_index, self._classified_count - FRAMES_BEFORE)
        frame_count, self._first_index = stop_index - self._first_index, stop_index
        self._samples = self._samples[frame_count * self._hop_samples :]
        self._frames, self._is_speech = self._frames[frame_count:], self._is_speech[frame_count:]

    def _analyze_until(self, stop_index: int) -> None:
        if self._pending_blocks:
            self._samples = np.concatenate((self._samples, *self._pending_blocks), dtype=np.float32)
            self._pending_blocks.clear()
        start = (self._analyzed_count - self._first_index) * self._hop_samples
        end = (stop_index - 1 - self._first_index) * self._hop_samples + self._window_samples
        frames = self._analyzer(self._samples[start:end])
        previous_frames = self._frames if self._analyzed_count else frames[[0] * FRAMES_BEFORE]
        self._frames = np.concatenate((previous_frames, frames))
        self._analyzed_count = stop_index

    def _run_vad(self) -> FrameBatch:
        context = self._frames[self._classified_count - FRAMES_BEFORE - self._first_index :]
        log_odds = self._vad.compute_log_odds(context)
        is_speech = log_odds > 0
        self._is_speech = np.concatenate((self._is_speech, is_speech))
        self._classified_count += len(is_speech)
        return FrameBatch(context[FRAMES_BEFORE:-FRAMES_AFTER], log_odds, is_speech)


@lru_cache(2)
def _get_analyzers(front_end: FrontEnd) -> tuple[FrameAnalyzer, BandwidthEstimator]:
    """Cached, because constructing them takes longer than analyzing a short clip."""
    return FrameAnalyzer(front_end), BandwidthEstimator(front_end)
