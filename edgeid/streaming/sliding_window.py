"""Each speaker's posterior over a sliding window of the last two seconds of audio."""

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.offline_segmenter import OfflineSegmenter
from edgeid.dsp.segmenter import CHUNK_SECONDS, GAP_SECONDS, PAUSE_SECONDS
from edgeid.dsp.vad import Vad
from edgeid.scoring.decision import MIN_DECISION_SECONDS, compute_posteriors
from edgeid.scoring.scorer import Scorer

_WINDOW_SAMPLES = round(CHUNK_SECONDS * SAMPLE_RATE)
_STEP_SAMPLES, _NEURAL_STEP_SAMPLES = SAMPLE_RATE // 4, SAMPLE_RATE // 2


class SlidingWindowScorer:
    """Scores at fixed steps, so its output does not depend on the block sizes."""

    def __init__(self) -> None:
        self._window = np.zeros(_WINDOW_SAMPLES, np.float32)  # ends at the last step
        self._pending_blocks: list[Array] = []
        self._pending_samples = 0
        self._probabilities: dict[str, float] = {}

    def feed_samples(self, vad: Vad, scorer: Scorer, samples: Array) -> dict[str, float]:
        step_samples = _NEURAL_STEP_SAMPLES if scorer.system.role == "neural" else _STEP_SAMPLES
        self._pending_blocks.append(samples)
        self._pending_samples += len(samples)
        if self._pending_samples >= step_samples:
            buffer = np.concatenate((self._window, *self._pending_blocks))
            self._pending_samples %= step_samples
            end = len(buffer) - self._pending_samples
            self._window, self._pending_blocks = buffer[end - _WINDOW_SAMPLES : end], [buffer[end:]]
            self._probabilities = self._score_window(vad, scorer) if scorer.names else {}
        return {name: self._probabilities.get(name, 0.0) for name in scorer.names}

    def _score_window(self, vad: Vad, scorer: Scorer) -> dict[str, float]:
        segmenter = OfflineSegmenter(vad, self._window)
        spans = segmenter.find_speech_spans(GAP_SECONDS)
        pause_frames = vad.front_end.count_frames(PAUSE_SECONDS)
        if not spans or segmenter.frame_count - spans[-1].stop > pause_frames:
            return {}
        chunk = segmenter.extract_chunk(spans[-1])
        if chunk.seconds < MIN_DECISION_SECONDS:
            return self._probabilities  # too short to override the result from before the gap
        if chunk.is_narrowband:
            return {}
        probabilities = compute_posteriors(
            scorer.identify_speaker(scorer.system.embed_chunk(chunk)).llrs
        )
        truncated = np.minimum(np.floor(1000 * probabilities.astype(float)), 999) / 1000
        return dict(zip(scorer.names, truncated.tolist(), strict=True))
