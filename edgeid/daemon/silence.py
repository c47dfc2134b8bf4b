"""Detects lasting digital silence, as from a microphone that is muted in its mixer or dead."""

import logging

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array

log = logging.getLogger(__name__)

MIN_SILENCE_SECONDS = 15  # a noise gate sends zeros between words and sentences
_MAX_PEAK_TO_PEAK = 0.5 / 2**15  # half a 16-bit step: constant input, after resampling
_SILENCE_MESSAGE = (
    f"the input has been digital silence for over {MIN_SILENCE_SECONDS} s; "
    "unmute the microphone in alsamixer, or switch off its noise gate"
)


class SilenceDetector:
    """It only observes the audio, so speech after a silence is processed in full."""

    def __init__(self) -> None:
        self._silent_samples, self._has_warned = 0, False

    @property
    def error_message(self) -> str | None:
        is_silent = self._silent_samples >= MIN_SILENCE_SECONDS * SAMPLE_RATE
        return _SILENCE_MESSAGE if is_silent else None

    def add_block(self, block: Array | None) -> None:
        """None marks a gap in the audio, which restarts the count."""
        if block is None or (len(block) and _has_signal(block)):
            self._silent_samples = 0
            return
        self._silent_samples += len(block)
        # Only once, because a gated microphone is silent whenever its room is.
        if self.error_message and not self._has_warned:
            self._has_warned = True
            log.warning(_SILENCE_MESSAGE)


def _has_signal(block: Array) -> bool:
    """Two samples nearly always decide it, which saves a pass over the block."""
    return bool(abs(block[0] - block[-1]) > _MAX_PEAK_TO_PEAK or np.ptp(block) > _MAX_PEAK_TO_PEAK)
