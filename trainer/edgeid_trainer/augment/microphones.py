"""Distortions introduced by low-cost microphones and their drivers.

Each sampler draws the parameters of one fault. They then stay fixed, as on a real device. Levels
are relative to the input's, so every fault is invariant to gain.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.random import Generator
from scipy.fft import irfft, rfft
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal import butter, lfilter, sosfilt

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid_trainer.augment.noises import generate_mains_hum

type Fault = Callable[[Array], Array]

_ENVELOPE_HOP = SAMPLE_RATE // 200
_STFT_HOP = 256
_STFT_WINDOW = np.sin(np.pi * (np.arange(2 * _STFT_HOP) + 0.5) / (2 * _STFT_HOP)).astype("f4")


def sample_clipping(rng: Generator) -> Fault:
    headroom, is_soft = np.exp(rng.uniform(0, 1.5)), rng.random() < 0.3

    def clip_samples(samples: Array) -> Array:
        limit = np.float32(headroom * samples.std() + 1e-9)
        return limit * np.tanh(samples / limit) if is_soft else samples.clip(-limit, limit)

    return clip_samples


def sample_noise_gate(rng: Generator) -> Fault:
    threshold, ratio = 10 ** (rng.uniform(-20, 0) / 20), rng.uniform(1, 8)
    min_gain, hold_hops = 10 ** (rng.uniform(-60, -15) / 20), int(rng.integers(2, 24))

    def compute_gains(envelope: Array) -> Array:
        peaks = maximum_filter1d(envelope, hold_hops, origin=(hold_hops - 1) // 2)
        gains: Array = np.maximum(np.minimum(peaks / threshold, 1) ** ratio, min_gain)
        return gains

    return lambda samples: _apply_dynamic_gain(samples, compute_gains)


def sample_gain_control(rng: Generator) -> Fault:
    exponent, max_gain = rng.uniform(0.4, 1), 10 ** (rng.uniform(10, 30) / 20)
    window_hops = int(np.exp(rng.uniform(np.log(3), np.log(120))))

    def compute_gains(envelope: Array) -> Array:
        peaks = uniform_filter1d(maximum_filter1d(envelope, window_hops), window_hops)
        gains: Array = np.maximum(peaks, 1 / max_gain) ** -exponent
        return gains

    return lambda samples: _apply_dynamic_gain(samples, compute_gains)


def sample_hum(rng: Generator) -> Fault:
    hum, gain = generate_mains_hum(SAMPLE_RATE, rng), np.float32(10 ** (-rng.uniform(10, 35) / 20))
    return lambda samples: samples + gain * samples.std() * np.resize(hum, len(samples))


def sample_low_pass(rng: Generator) -> Fault:
    order, cutoff_hz = rng.integers(1, 5), rng.uniform(2200, 7000)
    return _make_filter(butter(order, cutoff_hz, output="sos", fs=SAMPLE_RATE))


def sample_high_pass(rng: Generator) -> Fault:
    cutoff_hz, order = rng.uniform(100, 500), rng.integers(1, 4)
    return _make_filter(butter(order, cutoff_hz, "highpass", output="sos", fs=SAMPLE_RATE))


def sample_denoiser(rng: Generator) -> Fault:
    """Sample a spectral subtraction of the estimated noise plus a fixed noise floor."""
    oversubtraction, min_gain = rng.uniform(1, 6), 10 ** (-rng.uniform(8, 30) / 20)
    noise_floor, smoothing = 10 ** (-rng.uniform(12, 40) / 10), rng.uniform(0, 0.7)

    def subtract_noise(spectra: Array) -> Array:
        power = lfilter([1 - smoothing], [1, -smoothing], np.abs(spectra) ** 2, axis=0) + 1e-20
        noise = oversubtraction * np.quantile(power[::4], 0.1, axis=0) + noise_floor * power.mean()
        denoised: Array = spectra * np.maximum(1 - noise / power, min_gain).astype("f4")
        return denoised

    return lambda samples: _transform_spectra(samples, subtract_noise)


def sample_codec(rng: Generator) -> Fault:
    """Sample a low-bitrate transform codec, whose coarse quantization leaves spectral holes."""
    relative_step, band_bins = rng.uniform(0.4, 1.5), int(rng.integers(8, 32))

    def quantize_spectra(spectra: Array) -> Array:
        magnitudes = np.abs(spectra)
        band_levels = uniform_filter1d(magnitudes, band_bins) + 0.05 * magnitudes.mean()
        step = relative_step * band_levels + 1e-12
        quantized: Array = np.round(spectra / step) * step
        return quantized

    return lambda samples: _transform_spectra(samples, quantize_spectra)


# In signal chain order.
FAULT_SAMPLERS = (
    sample_hum,
    sample_high_pass,
    sample_low_pass,
    sample_clipping,
    sample_denoiser,
    sample_noise_gate,
    sample_gain_control,
    sample_codec,
)


def sample_faults(probability: float, rng: Generator) -> list[Fault]:
    """Sample one microphone's faults: at least one with `probability`, two in a third of those."""
    fault_count = (rng.random() < probability) * (1 + (rng.random() < 1 / 3))
    indices = sorted(rng.choice(len(FAULT_SAMPLERS), fault_count, replace=False))
    return [FAULT_SAMPLERS[index](rng) for index in indices]


def apply_faults(faults: Iterable[Fault], samples: Array) -> Array:
    for fault in faults:
        samples = fault(samples)
    return samples


def _make_filter(sections: Array) -> Fault:
    return lambda samples: sosfilt(sections, samples).astype(np.float32)


def _apply_dynamic_gain(samples: Array, compute_gains: Callable[[Array], Array]) -> Array:
    """Scale `samples` by `compute_gains(envelope)`. The envelope is relative to the overall RMS."""
    blocks = np.pad(samples, (0, -len(samples) % _ENVELOPE_HOP)).reshape(-1, _ENVELOPE_HOP)
    power = uniform_filter1d(np.square(blocks).mean(axis=1), 3).clip(0)
    gains = compute_gains(np.sqrt(power / (power.mean() + 1e-20))).astype(np.float32)
    ramp = np.arange(_ENVELOPE_HOP, dtype=np.float32) / _ENVELOPE_HOP
    interpolated_gains = gains[:, None] + np.diff(gains, append=gains[-1])[:, None] * ramp
    scaled: Array = (blocks * interpolated_gains).ravel()[: len(samples)]
    return scaled


def _transform_spectra(samples: Array, transform: Callable[[Array], Array]) -> Array:
    """Apply `transform` to the STFT of `samples`, and resynthesize by overlap-add."""
    padding = _STFT_HOP, _STFT_HOP + -len(samples) % _STFT_HOP
    hops = np.pad(samples, padding).reshape(-1, _STFT_HOP)
    frames = irfft(transform(rfft(np.hstack((hops[:-1], hops[1:])) * _STFT_WINDOW))) * _STFT_WINDOW
    output: Array = frames[:-1, _STFT_HOP:] + frames[1:, :_STFT_HOP]
    return output.ravel()[: len(samples)].astype(np.float32)
