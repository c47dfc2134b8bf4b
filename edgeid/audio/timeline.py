"""Places decoded frames at the times that a player shows."""

from collections.abc import Callable, Iterator

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array

_JITTER_SECONDS = 0.05  # containers round timestamps, and recorders take them from a wall clock
_MAX_OVERLAP_SECONDS = 1  # a larger step backward restarts the timestamps, as joined files do
# Silence costs as much to process as sound, and a corrupt timestamp can be years ahead.
_MAX_EXCESS_SILENCE_SECONDS = 3600


class Timeline:
    """Tracks the output position. No frame is dropped, even if its timestamp overlaps another's."""

    def __init__(self, report_damage: Callable[[], None]) -> None:
        self.position_seconds = 0.0
        self._report_damage = report_damage
        self._origin_seconds = 0.0  # the timestamp of position 0
        self._silence_budget_seconds: float = _MAX_EXCESS_SILENCE_SECONDS
        self._is_first_frame, self._jitter_seconds = True, _JITTER_SECONDS

    def start_part(self, timestamp: float, *, is_exact: bool) -> None:
        """Make `timestamp` the current position. `is_exact` means that timestamps count samples."""
        self._jitter_seconds = 1 / SAMPLE_RATE if is_exact else _JITTER_SECONDS
        self._origin_seconds, self._is_first_frame = timestamp - self.position_seconds, True

    def add_frame(self, timestamp: float | None, seconds: float, is_gap_damage: bool) -> float:
        """Return the seconds of silence that precede a frame that lasts `seconds`."""
        expected_timestamp = self._origin_seconds + self.position_seconds
        gap_seconds = 0.0 if timestamp is None else timestamp - expected_timestamp
        is_too_long = gap_seconds > self._silence_budget_seconds + self._jitter_seconds
        is_loss = gap_seconds > self._jitter_seconds and is_gap_damage and not self._is_first_frame
        if is_too_long or is_loss:
            self._report_damage()
        if is_too_long or gap_seconds < -_MAX_OVERLAP_SECONDS:
            self._origin_seconds += gap_seconds
        if is_too_long or gap_seconds <= self._jitter_seconds:
            gap_seconds = 0.0
        self.position_seconds += gap_seconds + seconds
        self._silence_budget_seconds += seconds - gap_seconds
        self._is_first_frame = False
        return gap_seconds


def generate_silence(seconds: float) -> Iterator[Array]:
    for remaining_samples in range(round(seconds * SAMPLE_RATE), 0, -SAMPLE_RATE):
        yield np.zeros(min(remaining_samples, SAMPLE_RATE), np.float32)
