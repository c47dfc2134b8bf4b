"""Turns clean crops into the frames that a microphone in a home would give."""

import numpy as np
import torch
from torch import Tensor

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.frames import POWER_FLOOR
from edgeid_trainer.augment.acoustics import AcousticBank
from edgeid_trainer.augment.batched.faults import SPECTRUM_FAULTS, WAVEFORM_FAULTS
from edgeid_trainer.augment.batched.front_end import BatchAnalyzer
from edgeid_trainer.augment.batched.sampling import (
    build_interpolation_basis,
    normalize_power,
    sample_amplitudes,
    sample_uniform,
    split_rows,
    transform_rows,
)
from edgeid_trainer.recipe import Recipe

_NOISE_SAMPLES = 8 * SAMPLE_RATE
_NEAR_FIELD_GAIN_DB = 7  # in SNR, for a speaker who is close enough to have no reverberation
_QUANTIZATION_NOISE = 3e-4  # of 16-bit audio at a usual level; it fills a filter's stop band
_PITCH_SHIFT_PROBABILITY = 0.3


class BatchAugmenter:
    """It draws from PyTorch's global generator, so `torch.manual_seed` determines a batch."""

    def __init__(self, bank: AcousticBank, recipe: Recipe, device: torch.device) -> None:
        self._recipe, self._analyzer = recipe.augmentation, BatchAnalyzer(recipe.frames, device)
        rirs = [np.pad(rir, (0, SAMPLE_RATE - len(rir))) for rir in bank.rirs]
        noises = [np.resize(noise, max(len(noise), _NOISE_SAMPLES)) for noise in bank.noises]
        self._rirs = torch.tensor(np.array(rirs), dtype=torch.float32, device=device)
        self._noise = torch.tensor(np.concatenate(noises), dtype=torch.float32, device=device)
        mels = torch.log1p(self._analyzer.hz / 400)
        coarse, fine = (build_interpolation_basis(count, mels / mels[-1]) for count in (5, 16))
        self._equalizer_basis = torch.cat((coarse, 0.6 * fine))

    def __call__(self, crops: Tensor) -> Tensor:
        """Map (batch, samples) `crops` to (batch, frames, columns) frames."""
        waveforms = self._add_scene(normalize_power(crops.float()))
        # Independent faults, with `fault_share` as the probability of at least one.
        fault_count = len(WAVEFORM_FAULTS) + len(SPECTRUM_FAULTS)
        probability = 1 - (1 - self._recipe.fault_share) ** (1 / fault_count)
        for fault in WAVEFORM_FAULTS:
            transform_rows(waveforms, split_rows(waveforms, probability)[0], fault)
        waveforms.add_(torch.randn_like(waveforms[0]), alpha=_QUANTIZATION_NOISE)

        spectra = self._analyzer.compute_spectra(waveforms)
        transform_rows(spectra, split_rows(spectra, _PITCH_SHIFT_PROBABILITY)[0], self._shift_pitch)
        spectra *= self._sample_equalizer_gains(spectra)
        for spectrum_fault in SPECTRUM_FAULTS:
            transform_rows(spectra, split_rows(spectra, probability)[0], spectrum_fault)
        return self._analyzer.compute_frames(spectra.add_(POWER_FLOOR))

    def _add_scene(self, speech: Tensor) -> Tensor:
        def add_interferer(rows: Tensor) -> Tensor:
            interferers = speech[torch.randint(len(speech), (len(rows),), device=speech.device)]
            return rows.addcmul(interferers, sample_amplitudes(rows, -22, -8))

        recipe = self._recipe
        transform_rows(speech, split_rows(speech, recipe.talk_share)[0], add_interferer)
        far_indices, near_indices = split_rows(speech, recipe.room_share)
        transform_rows(speech, far_indices, lambda rows: self._add_noise(self._add_room(rows), 0))
        noisy_indices = near_indices[split_rows(near_indices, recipe.noise_share)[0]]
        transform_rows(
            speech, noisy_indices, lambda rows: self._add_noise(rows, _NEAR_FIELD_GAIN_DB)
        )
        return speech

    def _add_room(self, speech: Tensor) -> Tensor:
        """The convolution is circular, so a crop begins in the reverberation of earlier speech."""
        rirs = self._rirs[torch.randint(len(self._rirs), (len(speech),), device=speech.device)]
        responses = torch.fft.rfft(rirs, speech.shape[1])
        return normalize_power(torch.fft.irfft(torch.fft.rfft(speech).mul_(responses)))

    def _add_noise(self, speech: Tensor, snr_gain_db: float) -> Tensor:
        windows = self._noise.unfold(0, speech.shape[1], 1)
        noise = windows[torch.randint(len(windows), (len(speech),), device=speech.device)]
        gains = sample_amplitudes(speech, *sorted(-db - snr_gain_db for db in self._recipe.snr_db))
        return speech.addcmul_(normalize_power(noise), gains)

    def _shift_pitch(self, spectra: Tensor) -> Tensor:
        """Scale the harmonic frequencies and preserve the formants, as a change of mood does."""
        compressed = spectra.sqrt().sqrt_()
        envelope = self._analyzer.compute_envelope(compressed)
        log_ratios = self._recipe.pitch_shift * torch.randn_like(spectra[:, :1, :1])
        bins = torch.arange(spectra.shape[2], device=spectra.device)
        source_bins = (bins * log_ratios.exp()).round().long().clamp(max=len(bins) - 1)
        excitation = compressed.div_(envelope).gather(2, source_bins.expand_as(spectra))
        return excitation.mul_(envelope).square_().square_()

    def _sample_equalizer_gains(self, spectra: Tensor) -> Tensor:
        knots = torch.randn(len(spectra), 1, len(self._equalizer_basis), device=spectra.device)
        scales_db = self._recipe.equalisation_db * sample_uniform(spectra, 0, 1.3)
        return torch.pow(10, scales_db / 10 * (knots @ self._equalizer_basis))
