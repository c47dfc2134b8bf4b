"""`edgeid.dsp.frames.FrameAnalyzer` for batches, with the same filters."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from edgeid.dsp.frames import POWER_FLOOR, RIPPLE_FLOOR, FrameAnalyzer, FrontEnd


class BatchAnalyzer:
    def __init__(self, settings: FrontEnd, device: torch.device) -> None:
        analyzer = FrameAnalyzer(settings)
        to_tensor = partial(torch.tensor, dtype=torch.float32, device=device)
        self.hz = to_tensor(analyzer.hz)
        self._settings, self._pitch_bins = settings, analyzer.pitch_bins
        self._taper = to_tensor(analyzer.taper / settings.window_samples**0.5)
        self._mel_filters = to_tensor(analyzer.mel_filters)
        self._harmonicity_filters = to_tensor(analyzer.harmonicity_filters)
        self._to_knots = to_tensor(analyzer.to_knots)
        self._from_knots = to_tensor(analyzer.from_knots)
        self._combs, self._log_pitches = to_tensor(analyzer.combs), to_tensor(analyzer.log_pitches)

    def compute_spectra(self, waveforms: Tensor) -> Tensor:
        """Return the (batch, frames, bins) power spectra of (batch, samples) `waveforms`."""
        windows = waveforms.unfold(1, self._settings.window_samples, self._settings.hop_samples)
        tapered = (windows - windows.mean(2, keepdim=True)).mul_(self._taper)
        spectra: Tensor = torch.fft.rfft(tapered)
        return spectra.real.square().addcmul_(spectra.imag, spectra.imag).add_(POWER_FLOOR)

    def compute_envelope(self, spectra: Tensor) -> Tensor:
        return spectra @ self._to_knots @ self._from_knots

    def compute_frames(self, power_spectra: Tensor) -> Tensor:
        compressed = power_spectra.sqrt().sqrt_()
        salience = normalize(compressed[..., self._pitch_bins], dim=2) @ self._combs
        voicing, pitch_indices = salience.max(2, keepdim=True)
        ripple = compressed.div_(self.compute_envelope(compressed)).sub_(1)
        columns = (
            (power_spectra @ self._mel_filters + POWER_FLOOR).log(),
            self._log_pitches[pitch_indices],
            voicing,
            (ripple.square_() @ self._harmonicity_filters + RIPPLE_FLOOR).log(),
        )
        return torch.cat(columns, dim=2)
