"""Frame analysis: band energies, pitch and harmonicity.

A frame depends only on its own samples. The VAD and the features both read frames with the
columns [log band energies | log pitch, voicing | harmonicity of each wide band].
"""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array, l2_normalize

HARMONICITY_BANDS = 8
SOURCE_COLUMNS = 2 + HARMONICITY_BANDS

_PITCH_CANDIDATES_HZ = np.geomspace(65, 420, 64)  # from a low male voice to a small child's
_REFERENCE_PITCH_HZ = 165
_PITCH_SEARCH_BAND_HZ = (50, 1650)  # higher harmonics smear as the pitch changes
_ENVELOPE_STEP_HZ = 250  # wider than the harmonic spacing of most voices
POWER_FLOOR = 1e-12  # far below 16-bit quantization noise, so it affects only digital silence
RIPPLE_FLOOR = 1e-3


class FrontEnd(Struct, frozen=True):
    # Longer than the usual 25 and 10 ms: resolves pitch and halves the cost, at equal accuracy.
    window_ms: Annotated[int, Meta(ge=20, le=64)] = 40
    hop_ms: Annotated[int, Meta(ge=5, le=20)] = 20
    bands: Annotated[int, Meta(ge=16, le=128)] = 64
    low_hz: Annotated[int, Meta(ge=0, le=500)] = 100
    high_hz: Annotated[int, Meta(ge=3000, le=8000)] = 7400
    mel_corner_hz: Annotated[int, Meta(ge=100, le=5000)] = 400

    @property
    def window_samples(self) -> int:
        return self.window_ms * SAMPLE_RATE // 1000

    @property
    def hop_samples(self) -> int:
        return self.hop_ms * SAMPLE_RATE // 1000

    @property
    def center_frequencies_hz(self) -> Array:
        corner_hz = self.mel_corner_hz
        edges = np.geomspace(self.low_hz + corner_hz, self.high_hz + corner_hz, self.bands + 2)
        return edges[1:-1] - corner_hz

    def count_frames(self, seconds: float) -> int:
        return round(1000 * seconds / self.hop_ms)


def build_mel_filters(
    hz: Array, filter_count: int, low_hz: float, high_hz: float, corner_hz: float
) -> Array:
    """Return (bins, filter_count) triangles: linear below `corner_hz`, logarithmic above it."""
    mels = np.log1p(hz / corner_hz)[:, None]
    low_mel, high_mel = np.log1p(low_hz / corner_hz), np.log1p(high_hz / corner_hz)
    edges = np.linspace(low_mel, high_mel, filter_count + 2)
    gains: Array = 1 - np.abs(mels - edges[1:-1]) / (edges[1] - edges[0])
    return gains.clip(0).astype(np.float32)


class FrameAnalyzer:
    def __init__(self, settings: FrontEnd) -> None:
        self.settings = settings
        self.hz = hz = np.fft.rfftfreq(settings.window_samples, 1 / SAMPLE_RATE)
        self.taper = (np.hanning(settings.window_samples + 2)[1:-1] ** 0.85).astype(np.float32)
        self._mean_weights = np.full_like(self.taper, 1 / settings.window_samples)

        range_hz = settings.low_hz, settings.high_hz
        filters = build_mel_filters(hz, settings.bands, *range_hz, settings.mel_corner_hz)
        # Pre-emphasis flattens the speech spectrum, so that one floor suits every band.
        pre_emphasis = (1 + hz[:, None] / 300) ** 1.5
        self.mel_filters = (_normalize_filters(filters) * pre_emphasis).astype(np.float32)
        wide_filters = build_mel_filters(hz, HARMONICITY_BANDS, *range_hz, 1200)
        self.harmonicity_filters = _normalize_filters(wide_filters)

        knots = np.arange(0, SAMPLE_RATE // 2 + 1, _ENVELOPE_STEP_HZ)
        basis = np.maximum(0, 1 - np.abs(hz[:, None] - knots) / _ENVELOPE_STEP_HZ, dtype=np.float32)
        self.to_knots, self.from_knots = _normalize_filters(basis), basis.T.copy()

        self.pitch_bins = slice(*np.searchsorted(hz, _PITCH_SEARCH_BAND_HZ))
        self.combs = _build_harmonic_combs(hz[self.pitch_bins])
        self.log_pitches = np.log(_PITCH_CANDIDATES_HZ / _REFERENCE_PITCH_HZ).astype(np.float32)

    def __call__(self, samples: Array) -> Array:
        return self.compute_frames(self.compute_spectra(samples))

    def compute_spectra(self, samples: Array) -> Array:
        """Return the (frames, bins) power spectra of every complete window in `samples`."""
        window_samples, hop_samples = self.settings.window_samples, self.settings.hop_samples
        shape = max(0, (len(samples) - window_samples) // hop_samples + 1), window_samples
        strides = hop_samples * samples.itemsize, samples.itemsize
        # Not as_strided, which keeps growing the interpreter's table of interned strings.
        buffer = np.ascontiguousarray(samples)
        windows: Array = np.ndarray(shape, samples.dtype, buffer, strides=strides)
        windows = windows.copy()
        windows -= (windows @ self._mean_weights)[:, None]  # removes DC
        windows *= self.taper
        components = np.fft.rfft(windows, norm="ortho").view(windows.dtype)  # real, imaginary...
        components *= components
        powers: Array = components[:, ::2] + components[:, 1::2]
        powers += POWER_FLOOR
        return powers

    def compute_envelope(self, spectra: Array) -> Array:
        """Return `spectra` with the harmonic ripple smoothed out."""
        smoothed: Array = spectra @ self.to_knots @ self.from_knots
        return smoothed

    def compute_frames(self, power_spectra: Array) -> Array:
        """Return (frames, bands + SOURCE_COLUMNS) frames from (frames, bins) `power_spectra`."""
        # The fourth root keeps one strong harmonic from masking the others.
        compressed = np.sqrt(power_spectra)
        np.sqrt(compressed, out=compressed)
        salience = l2_normalize(compressed[:, self.pitch_bins]) @ self.combs
        ripple = self.compute_envelope(compressed)
        np.divide(compressed, ripple, out=ripple)
        ripple -= 1
        ripple *= ripple
        pitch_indices = salience.argmax(axis=1)
        columns = (
            np.log(power_spectra @ self.mel_filters + POWER_FLOOR),
            self.log_pitches[pitch_indices, None],
            salience[np.arange(len(salience)), pitch_indices, None],
            np.log(ripple @ self.harmonicity_filters + RIPPLE_FLOOR),
        )
        return np.concatenate(columns, axis=1)


def compute_frame_powers(frames: Array) -> Array:
    """Return (frames,) the sum of each frame's band energies."""
    powers: Array = np.exp(frames[:, :-SOURCE_COLUMNS]).sum(axis=1)
    return powers


def estimate_pitch_hz(speech_frames: Array) -> float:
    """Return the median pitch of the more voiced half of the louder half of `speech_frames`.

    Hum dominates the quieter frames.
    """
    powers = compute_frame_powers(speech_frames)
    log_pitches, voicing = speech_frames[powers >= np.median(powers), -SOURCE_COLUMNS:].T[:2]
    median_log_pitch = np.median(log_pitches[voicing >= np.median(voicing)])
    return float(_REFERENCE_PITCH_HZ * np.exp(median_log_pitch))


def _normalize_filters(filters: Array) -> Array:
    """Scale each column of `filters` to sum to one."""
    normalized: Array = filters / np.maximum(filters.sum(axis=0), 1e-6)
    return normalized


def _build_harmonic_combs(hz: Array) -> Array:
    """Return (bins, pitches) templates that peak at each pitch candidate's harmonics."""
    multiples = hz[:, None] / _PITCH_CANDIDATES_HZ
    combs = np.cos(2 * np.pi * multiples) * (multiples > 0.3) / np.sqrt(hz[:, None] + 100)
    return l2_normalize((combs - combs.mean(axis=0)).T).T.astype(np.float32)
