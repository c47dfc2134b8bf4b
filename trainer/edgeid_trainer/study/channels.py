"""The study's two channels. Both are resampled through 8 kHz, like the papers' recordings."""

from typing import Literal

import numpy as np
import soxr
from numpy.random import Generator

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid_trainer.augment.noises import generate_stationary_noise
from edgeid_trainer.augment.spectra import sample_equalizer_gains

type Channel = Literal["microphone", "telephone"]

_NARROWBAND_RATE = 8000
_PASSBAND_HZ = (300, 3400)
_HANDSET_EQUALIZATION_DB = 4
_SNR_RANGE_DB = (15, 30)
_MU, _QUANTIZATION_LEVELS = 255, 127  # G.711


def apply_channel(channel: Channel, samples: Array, rng: Generator) -> Array:
    narrowband = soxr.resample(samples, SAMPLE_RATE, _NARROWBAND_RATE)
    if channel == "telephone":
        narrowband = _simulate_call(narrowband, rng)
    output: Array = soxr.resample(narrowband.astype(np.float32), _NARROWBAND_RATE, SAMPLE_RATE)
    return output


def _simulate_call(speech: Array, rng: Generator) -> Array:
    """Apply random noise, a random handset response, the line's passband and mu-law coding."""
    noise = generate_stationary_noise(len(speech), rng)
    noise_gain = speech.std() / noise.std() * 10 ** (-rng.uniform(*_SNR_RANGE_DB) / 20)
    noisy = speech + noise * noise_gain
    hz, (low_hz, high_hz) = np.fft.rfftfreq(len(noisy), 1 / _NARROWBAND_RATE), _PASSBAND_HZ
    line_gains = (hz / low_hz) ** 8 / (1 + (hz / low_hz) ** 8) / (1 + (hz / high_hz) ** 32)
    handset_gains = sample_equalizer_gains(hz, _HANDSET_EQUALIZATION_DB, rng)
    filtered = np.fft.irfft(np.fft.rfft(noisy) * np.sqrt(line_gains * handset_gains))
    filtered /= np.abs(filtered).max() + 1e-9
    codes = np.rint(np.log1p(_MU * np.abs(filtered)) / np.log1p(_MU) * _QUANTIZATION_LEVELS)
    decoded: Array = (
        np.sign(filtered) * np.expm1(codes / _QUANTIZATION_LEVELS * np.log1p(_MU)) / _MU
    )
    return decoded
