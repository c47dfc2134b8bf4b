"""Detects band-limited speech, such as that from a telephone or a headset.

A narrowband channel raises nontarget scores, so its speech is never identified. Neither is speech
with a reduced band, as in a low-bit-rate MP3, although that can still be enrolled.
"""

from typing import Literal

import numpy as np

from edgeid.dsp.arrays import Array, l2_normalize
from edgeid.dsp.frames import FrontEnd

Band = Literal["wide", "reduced", "narrow"]

# A good resampler leaves a sharp cutoff at the source's Nyquist frequency, for rates of 6-12 kHz.
_CUTOFF_RANGE_HZ = (2900, 5700)
_MAX_NARROWBAND_CUTOFF_HZ = 5500  # the Nyquist frequency at 11,025 Hz
_TRANSITION_WIDTH_HZ = 450
_MIN_ATTENUATION = 5.3  # log power (23 dB); natural speech rarely has such a stopband
_SHORT_SECONDS, _MIN_SHORT_ATTENUATION = 1.5, 6.7  # 29 dB, because a few isolated vowels may
# A crude resampler leaves a spectral image of the band below 4 kHz instead.
_IMAGING_RATE_HZ = 8000
_IMAGE_FREQUENCIES_HZ = (5900, 6800)
_MIN_IMAGE_CORRELATION = 0.97  # natural speech rarely exceeds 0.8


class BandwidthEstimator:
    """Inspects only the bands of `front_end`, so a telephone model classes all speech as wide."""

    def __init__(self, front_end: FrontEnd) -> None:
        self._band_count, hz = front_end.bands, front_end.center_frequencies_hz
        self._short_frame_count = front_end.count_frames(_SHORT_SECONDS)
        low_hz, high_hz = _CUTOFF_RANGE_HZ
        is_candidate = (hz > low_hz) & (hz < high_hz) & (hz + _TRANSITION_WIDTH_HZ < hz[-1])
        is_wideband_model = front_end.high_hz > _IMAGING_RATE_HZ / 2
        self._cutoff_indices = np.flatnonzero(is_candidate & is_wideband_model)
        cutoffs_hz = hz[self._cutoff_indices]
        self._is_high_cutoff = cutoffs_hz > _MAX_NARROWBAND_CUTOFF_HZ
        self._stopband_indices = np.searchsorted(hz, cutoffs_hz + _TRANSITION_WIDTH_HZ)

        image_indices = [
            np.abs(hz - image_hz).argmin()
            for image_hz in _IMAGE_FREQUENCIES_HZ
            if image_hz < hz[-1]
        ]
        images = np.eye(len(hz))[image_indices]
        sources = [np.interp(_IMAGING_RATE_HZ - hz, hz, image) for image in images]
        self._image_filters = np.array([*images, *sources], np.float32).reshape(-1, len(hz))

    def estimate_band(self, speech_frames: Array) -> Band:
        log_energies = speech_frames[:, : self._band_count]
        energies, frame_count = np.exp(log_energies), len(log_energies)
        # The mean energy is robust to hiss, and the mean log energy is robust to clipping.
        mean_weights = np.full(frame_count, 1 / frame_count, np.float32)
        spectra = np.array((np.log(mean_weights.dot(energies)), mean_weights.dot(log_energies))).T
        suffix_maxima = np.maximum.accumulate(spectra[::-1])[::-1]
        attenuations = spectra[self._cutoff_indices] - suffix_maxima[self._stopband_indices]
        is_short = frame_count < self._short_frame_count
        thresholds = _MIN_SHORT_ATTENUATION if is_short else _MIN_ATTENUATION, _MIN_ATTENUATION
        margins = (attenuations - thresholds).max(axis=1)
        has_cutoff = bool(margins.max(initial=0) > 0)
        has_low_cutoff = has_cutoff and not self._is_high_cutoff[margins.argmax()]
        if has_low_cutoff or self._has_spectral_image(energies, mean_weights):
            return "narrow"
        return "reduced" if has_cutoff else "wide"

    def _has_spectral_image(self, energies: Array, mean_weights: Array) -> bool:
        if not len(self._image_filters):
            return False
        levels = np.log(self._image_filters.dot(energies.T))
        images, sources = l2_normalize(levels - levels.dot(mean_weights)[:, None]).reshape(2, -1)
        return bool(images.dot(sources) > _MIN_IMAGE_CORRELATION * len(self._image_filters) / 2)
