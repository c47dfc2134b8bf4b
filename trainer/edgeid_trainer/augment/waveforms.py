"""Basic waveform operations: random cropping, speed perturbation and level normalization."""

import numpy as np
import soxr
from numpy.random import Generator

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array

TARGET_STD = 0.05


def sample_crop(samples: Array, sample_count: int, rng: Generator) -> Array:
    """Return `sample_count` samples from a random offset. A shorter input is looped."""
    start = rng.integers(max(1, len(samples) - sample_count))
    return np.resize(samples[start : start + sample_count], sample_count)


def change_speed(samples: Array, speed: float) -> Array:
    """Resample `samples`, which scales both tempo and pitch by `speed`."""
    return samples if speed == 1 else soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE, "MQ")


def normalize_level(samples: Array) -> Array:
    """Scale `samples` to a standard deviation of `TARGET_STD`."""
    normalized: Array = samples * (TARGET_STD / (samples.std() + 1e-6))
    return normalized
