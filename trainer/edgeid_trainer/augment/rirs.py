"""Room impulse responses (RIRs): time-stretched measurements and simulations."""

from itertools import cycle, islice

import numpy as np
import soxr
from numpy.random import Generator

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array, l2_normalize

_RIRS_PER_KIND = 240
# Air and furnishings absorb high frequencies faster: (low Hz, high Hz, min and max relative T60).
_DECAY_BANDS = ((0, 400, 0.7, 1.3), (400, 1500, 1, 1), (1500, 4000, 0.7, 1), (4000, 8001, 0.4, 0.9))


def simulate_rirs(rng: Generator) -> list[Array]:
    return [l2_normalize(_simulate_rir(rng)).astype(np.float32) for _ in range(_RIRS_PER_KIND)]


def stretch_rirs(measured_rirs: list[Array], rng: Generator) -> list[Array]:
    """Time-stretch `measured_rirs` by random factors, which is equivalent to scaling the room."""
    rirs = []
    for rir in islice(cycle(measured_rirs), _RIRS_PER_KIND):
        onset = max(0, int(np.abs(rir).argmax()) - 20)
        stretched = soxr.resample(rir[onset:], SAMPLE_RATE, SAMPLE_RATE * rng.uniform(0.75, 1.3))
        rirs.append(l2_normalize(stretched[:SAMPLE_RATE]))
    return rirs


def _simulate_rir(rng: Generator) -> Array:
    """Simulate a direct path followed by one second of exponentially decaying noise."""
    seconds, t60 = np.arange(SAMPLE_RATE) / SAMPLE_RATE, rng.uniform(0.15, 0.9)
    spectrum, hz = np.fft.rfft(rng.standard_normal(SAMPLE_RATE)), np.arange(SAMPLE_RATE // 2 + 1)
    tail = np.zeros(SAMPLE_RATE)
    for low_hz, high_hz, min_factor, max_factor in _DECAY_BANDS:
        band = np.fft.irfft(spectrum * ((hz >= low_hz) & (hz < high_hz)))
        tail += band * 10 ** (-3 * seconds / (t60 * rng.uniform(min_factor, max_factor)))
    tail[: rng.integers(20, 120)] = 0  # the first reflection arrives after a few milliseconds
    rir = l2_normalize(tail)
    rir[0] = 10 ** (rng.uniform(-10, 8) / 20)
    return rir
