"""Speech level and signal-to-noise ratio.

Both reuse the frames' band energies up to about 2.3 kHz, the range of voiced speech. That excludes
a microphone's DC offset, rumble and hiss.
"""

import math
from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.frames import SOURCE_COLUMNS, FrameAnalyzer, FrontEnd

_MIN_NOISE_POWER = 1e-10  # about 16-bit quantization noise; a noise gate outputs zero
_MIN_SPEECH_FRACTION = 0.1  # of the total power; the VAD detects no weaker speech
_NOISE_FLOOR_BATCHES = 16  # 5 to 15 s


class Loudness(NamedTuple):
    """Powers summed over speech frames. A full-scale square wave has a power of one."""

    total_power: float = 0
    noise_power: float = 0  # included in `total_power`
    frame_count: int = 0

    @classmethod
    def from_parts(cls, parts: Iterable["Loudness"]) -> Self:
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def level_dbfs(self) -> float:
        return 10 * math.log10(self._speech_power / self.frame_count)

    @property
    def snr_db(self) -> float:
        return 10 * math.log10(self._speech_power / self.noise_power)

    @property
    def _speech_power(self) -> float:
        return max(self.total_power - self.noise_power, _MIN_SPEECH_FRACTION * self.total_power)


class LoudnessMeter:
    """Estimates the noise floor by minimum statistics, so background speech counts as noise."""

    def __init__(self, front_end: FrontEnd) -> None:
        self._weights = _compute_power_weights(front_end)
        self._minima: deque[float] = deque(maxlen=_NOISE_FLOOR_BATCHES)

    def update_noise_floor(self, energies: Array) -> None:
        """Call with the (frames, bands) voiced `energies` of every batch, speech or not."""
        self._minima.append(min(energies.dot(self._weights).tolist(), default=_MIN_NOISE_POWER))

    def measure_loudness(self, energies: Array) -> Loudness:
        """Measure the voiced `energies` of the latest chunk's speech frames."""
        # The lower quartile, because the minimum may be a dropout.
        noise_floor = max(sorted(self._minima)[len(self._minima) // 4], _MIN_NOISE_POWER)
        powers = energies.dot(self._weights).tolist()
        return Loudness(sum(powers), noise_floor * len(powers), len(powers))


def compute_voiced_energies(frames: Array) -> Array:
    """Return the (frames, bands) energies below the frequency range of fricatives."""
    energies: Array = np.exp(frames[:, : (frames.shape[1] - SOURCE_COLUMNS) * 5 // 8])
    return energies


@lru_cache(2)
def _compute_power_weights(front_end: FrontEnd) -> Array:
    """Return (bands,) weights that map a frame's voiced energies to the power in those bands."""
    analyzer = FrameAnalyzer(front_end)
    flat_spectrum = np.ones((1, len(analyzer.hz)), np.float32)
    emphasis = compute_voiced_energies(analyzer.compute_frames(flat_spectrum))[0]
    bin_counts = np.gradient(front_end.center_frequencies_hz)[: len(emphasis)] / analyzer.hz[1]
    unit_tone = math.sqrt(2) * np.sin(
        2 * np.pi * 1000 / SAMPLE_RATE * np.arange(front_end.window_samples)
    )
    weights: Array = (bin_counts / emphasis / analyzer.compute_spectra(unit_tone).sum()).astype(
        np.float32
    )
    return weights
