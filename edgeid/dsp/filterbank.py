"""Kaldi's log mel filter bank features (fbank), the input of pretrained speaker networks."""

from functools import cache
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.frames import build_mel_filters

_BAND_COUNT = 80
_PRE_EMPHASIS = 0.97

Window = Literal["povey", "hamming"]


class FbankOptions(Struct, frozen=True):
    rate: int  # the network's sample rate in Hz
    sample_scale: int  # 32768 for a network that was trained on the int16 range
    removes_mean: bool
    window: Window
    high_hz: int
    snip_edges: bool  # as in Kaldi: if true, only complete windows; if false, reflect the ends


def compute_fbank(samples: Array, options: FbankOptions) -> Array:
    """Return the (frames, 80) features of `samples`, which are at SAMPLE_RATE."""
    if options.rate != SAMPLE_RATE:
        import soxr

        samples = soxr.resample(samples, SAMPLE_RATE, options.rate)
    taper, filters = _build_taper_and_filters(options)
    hop_samples, window_samples, frame_count = options.rate // 100, len(taper), None
    if not options.snip_edges:
        frame_count = (len(samples) + hop_samples // 2) // hop_samples
        padding = (window_samples - hop_samples) // 2, window_samples
        samples = np.pad(samples, padding, "symmetric")
    frames = sliding_window_view(samples, window_samples)[::hop_samples][:frame_count]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames -= _PRE_EMPHASIS * np.concatenate((frames[:, :1], frames[:, :-1]), axis=1)
    spectra = np.fft.rfft(frames * taper, 2 * (len(filters) - 1), norm="ortho")
    energies = (spectra.real**2 + spectra.imag**2) @ filters
    log_energies: Array = np.log(energies.clip(np.finfo(np.float32).eps))
    return log_energies - log_energies.mean(axis=0) if options.removes_mean else log_energies


@cache
def _build_taper_and_filters(options: FbankOptions) -> tuple[Array, Array]:
    """Return the scaled 25 ms window, and (bins, 80) filters that undo the FFT's scaling."""
    length = options.rate // 40
    fft_size = 1 << length.bit_length()
    taper = np.hamming(length) if options.window == "hamming" else np.hanning(length) ** 0.85
    hz = np.fft.rfftfreq(fft_size, 1 / options.rate)
    filters = build_mel_filters(hz, _BAND_COUNT, 20, options.high_hz, 700)
    return (options.sample_scale * taper).astype(np.float32), fft_size * filters
