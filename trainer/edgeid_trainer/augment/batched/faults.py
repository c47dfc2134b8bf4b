"""Microphone faults, with new parameters for each row. They assume rows of about unit power."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from edgeid.dsp import SAMPLE_RATE
from edgeid_trainer.augment.batched.sampling import sample_amplitudes, sample_uniform

_TONE_COUNT = 3
_SMOOTHING_FRAMES = 5


def add_tones(waveforms: Tensor) -> Tensor:
    """Add steady tones, from mains hum to the whine of a power supply."""
    phases = torch.arange(waveforms.shape[1], device=waveforms.device)
    for _ in range(_TONE_COUNT):
        radians_per_sample = sample_uniform(waveforms, -4, 1).exp()  # 47 Hz to 6.9 kHz
        tone = torch.sin(phases * radians_per_sample)
        waveforms = waveforms.addcmul(tone, sample_amplitudes(waveforms, -40, -12))
    return waveforms


def apply_high_pass(waveforms: Tensor) -> Tensor:
    cutoff_hz, exponent = sample_uniform(waveforms, 80, 550), sample_uniform(waveforms, 2, 6)
    return _apply_filter(waveforms, lambda hz: (1 + (cutoff_hz / hz) ** exponent).rsqrt())


def apply_low_pass(waveforms: Tensor) -> Tensor:
    """The steepest slopes are those of a resampler or a telephone."""
    cutoff_hz = sample_uniform(waveforms, 2500, 7500)
    exponent = sample_uniform(waveforms, 0.7, 4.2).exp()
    return _apply_filter(waveforms, lambda hz: (1 + (hz / cutoff_hz) ** exponent).rsqrt())


def add_reflection(waveforms: Tensor) -> Tensor:
    """Add the comb filter of a nearby wall or table."""
    depth, seconds = sample_uniform(waveforms, 0.2, 0.7), sample_uniform(waveforms, 3e-4, 6e-3)
    return _apply_filter(waveforms, lambda hz: 1 + depth * torch.cos(2 * torch.pi * seconds * hz))


def apply_clipping(waveforms: Tensor) -> Tensor:
    limit, softness = sample_uniform(waveforms, 0, 1.5).exp(), sample_uniform(waveforms, -1, 1)
    relative = waveforms / limit
    return limit * relative.clamp(-1, 1).lerp(relative.tanh(), softness.clamp(0))


def apply_denoiser(spectra: Tensor) -> Tensor:
    """Subtract a multiple of each bin's minimum, plus a fixed floor."""
    smoothed = spectra.unfold(1, _SMOOTHING_FRAMES, _SMOOTHING_FRAMES).mean(3)
    noise = smoothed.amin(1, keepdim=True) * sample_uniform(spectra, 1, 6)
    noise += spectra.mean((1, 2), keepdim=True) * sample_amplitudes(spectra, -40, -15).square()
    gains = torch.maximum(1 - noise / spectra, sample_amplitudes(spectra, -30, -8))
    return spectra * gains.square()


def apply_noise_gate(spectra: Tensor) -> Tensor:
    levels = _compute_levels(spectra) / sample_amplitudes(spectra, -20, -3).square()
    gains = levels.clamp(max=1) ** sample_uniform(spectra, 1, 6)
    return spectra * torch.maximum(gains, sample_amplitudes(spectra, -60, -15).square())


def apply_gain_control(spectra: Tensor) -> Tensor:
    levels = _compute_levels(spectra).transpose(1, 2)
    smoothed = avg_pool1d(levels, _SMOOTHING_FRAMES, 1, _SMOOTHING_FRAMES // 2).transpose(1, 2)
    floored = torch.maximum(smoothed, sample_amplitudes(spectra, -30, -10).square())
    return spectra * floored ** -sample_uniform(spectra, 0.3, 1)


# In signal chain order: first on (batch, samples), then on (batch, frames, bins) power spectra.
WAVEFORM_FAULTS = add_reflection, add_tones, apply_high_pass, apply_clipping, apply_low_pass
SPECTRUM_FAULTS = apply_denoiser, apply_noise_gate, apply_gain_control


def _apply_filter(waveforms: Tensor, compute_gains: Callable[[Tensor], Tensor]) -> Tensor:
    hz = torch.fft.rfftfreq(waveforms.shape[1], 1 / SAMPLE_RATE, device=waveforms.device)
    filtered: Tensor = torch.fft.irfft(torch.fft.rfft(waveforms) * compute_gains(hz + 1))
    return filtered


def _compute_levels(spectra: Tensor) -> Tensor:
    """Return the (batch, frames, 1) power of each frame, relative to its row's mean."""
    levels = spectra.mean(2, keepdim=True)
    return levels / levels.mean(1, keepdim=True)
