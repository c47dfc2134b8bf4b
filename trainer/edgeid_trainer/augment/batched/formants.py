"""Formant warping, which turns a voice into that of another, plausible speaker."""

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import pad

from edgeid_trainer.augment.batched.sampling import build_interpolation_basis

_HOP_SAMPLES = 256
_ENVELOPE_KNOTS = 33  # 250 Hz apart: wider than the harmonic spacing of most voices
_WARP_KNOTS = 5
_LOG_WARP_STD = 0.04  # of the whole spectrum, and again of each knot
_MAX_LOG_GAIN = 2


def warp_formants(waveforms: Tensor, rng: Generator) -> Tensor:
    """Warp the spectral envelope of (voices, crops, samples) `waveforms`, alike for each voice."""
    window = torch.sin(torch.pi * (torch.arange(2 * _HOP_SAMPLES) + 0.5) / (2 * _HOP_SAMPLES))
    padded = pad(waveforms, (_HOP_SAMPLES, 2 * _HOP_SAMPLES))
    spectra = torch.fft.rfft(padded.unfold(2, 2 * _HOP_SAMPLES, _HOP_SAMPLES) * window)

    positions = torch.linspace(0, 1, _HOP_SAMPLES + 1)
    basis = build_interpolation_basis(_ENVELOPE_KNOTS, positions)
    log_knots = (spectra.abs() @ (basis / basis.sum(1, keepdim=True)).T + 1e-5).log()
    shifts = rng.normal(0, _LOG_WARP_STD, (len(waveforms), 1 + _WARP_KNOTS))
    log_warps = torch.tensor(shifts[:, :1] + shifts[:, 1:], dtype=torch.float32)
    warps = (log_warps @ build_interpolation_basis(_WARP_KNOTS, positions)).exp()
    source_positions = (positions * warps).clamp(max=1)[:, None, None]
    log_gains = log_knots @ (build_interpolation_basis(_ENVELOPE_KNOTS, source_positions) - basis)

    gains = log_gains.clamp_(-_MAX_LOG_GAIN, _MAX_LOG_GAIN).exp_()
    frames: Tensor = torch.fft.irfft(spectra * gains) * window
    overlapped = frames[:, :, :-1, _HOP_SAMPLES:] + frames[:, :, 1:, :_HOP_SAMPLES]
    return overlapped.flatten(2)[..., : waveforms.shape[2]]
