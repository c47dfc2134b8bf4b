"""Augmentations that are cheapest on power spectra: pitch shifts and equalization."""

import numpy as np
from numpy.random import Generator

from edgeid.dsp.arrays import Array
from edgeid.dsp.frames import FrameAnalyzer

_COSINE_ORDERS = np.arange(1, 13)


def shift_pitch(power: Array, analyzer: FrameAnalyzer, ratio: float) -> Array:
    """Scale harmonic frequencies by `ratio` and preserve the formants, as a change of mood does."""
    compressed = np.sqrt(np.sqrt(power))
    envelope = analyzer.compute_envelope(compressed)
    bin_count = power.shape[1]
    source_bins = np.minimum(np.rint(np.arange(bin_count) / ratio), bin_count - 1).astype(int)
    excitation = (compressed / envelope).take(source_bins, axis=1)
    shifted: Array = np.square(np.square(excitation * envelope))
    return shifted


def sample_equalizer_gains(hz: Array, scale_db: float, rng: Generator) -> Array:
    """Sample power gains at `hz`: a cosine series on the mel scale, with decaying coefficients."""
    mel = np.log1p(hz / 700) / np.log1p(hz[-1] / 700)
    coefficients = rng.standard_normal(len(_COSINE_ORDERS)) / _COSINE_ORDERS**0.7
    coefficients_db = coefficients * scale_db * rng.uniform(0, 1.4)
    gains: Array = 10 ** (np.cos(np.pi * np.outer(mel, _COSINE_ORDERS)) @ coefficients_db / 10)
    return gains.astype(np.float32)
