"""Detects microphone faults: clipping, mains hum, a noise gate and low gain."""

from typing import Literal

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.vad import Vad
from edgeid.dsp.window import AnalyzedWindow

Fault = Literal["clips", "hums", "gates", "quiet"]

FAULT_HINTS: dict[Fault, str] = {
    "clips": "it clips; lower its gain, or stand further away",
    "hums": "it hums; try another power supply or USB port, and move it away from mains cables",
    "gates": "it cuts out between words; switch off its noise gate or noise suppression",
    "quiet": "speech reaches it very faintly; raise its gain, or move it closer",
}

_MIN_SPEECH_SECONDS = 0.8
# Relative to the peak. Unclipped speech has a tenth of this fraction above that level.
_CLIPPING_LEVEL, _MAX_CLIPPED_FRACTION = 0.97, 0.004
_MIN_SPEECH_DBFS = -52  # 16-bit quantization noise is then within 45 dB
_MAX_DYNAMIC_RANGE_DB = 62  # no room's noise floor is further below speech
_HUM_WINDOW_SAMPLES = SAMPLE_RATE // 2  # 2 Hz bins, which resolve each harmonic of 50 and 60 Hz
_HUM_HARMONICS = np.arange(2, 21)  # the fundamental is below the front end's range
_MIN_HUM_PROMINENCE = 20  # 13 dB above the neighboring bins
_MIN_SPEECH_TO_HUM_DB, _DEFAULT_SPEECH_DBFS = 27, -30


def detect_microphone_faults(samples: Array, vad: Vad) -> list[Fault]:
    """Inspect 2 s or more of `samples`. Without speech, only hum and full-scale clipping show."""
    if len(samples) < 2 * SAMPLE_RATE:
        return []
    window = AnalyzedWindow(vad)
    window.append_samples(samples)
    is_speech = window.classify_remaining_frames().is_speech
    hop_samples, magnitudes = vad.front_end.hop_samples, np.abs(samples)
    powers = samples[: len(is_speech) * hop_samples].reshape(-1, hop_samples).var(axis=1)
    has_speech = is_speech.sum() >= vad.front_end.count_frames(_MIN_SPEECH_SECONDS)
    speech_db = _to_db(powers[is_speech].mean()) if has_speech else _DEFAULT_SPEECH_DBFS
    floor_db = _to_db(np.quantile(powers, 0.03))
    # Gain may have been applied after the clipping, so it can be at any level.
    clipping_level = _CLIPPING_LEVEL * (min(magnitudes.max(), 1) if has_speech else 1)
    detections: dict[Fault, bool] = {
        "clips": float(np.mean(magnitudes > clipping_level)) > _MAX_CLIPPED_FRACTION,
        "hums": _to_db(_measure_hum_power(samples)) > speech_db - _MIN_SPEECH_TO_HUM_DB,
        "gates": has_speech and floor_db < speech_db - _MAX_DYNAMIC_RANGE_DB,
        "quiet": speech_db < _MIN_SPEECH_DBFS,
    }
    return [fault for fault, is_detected in detections.items() if is_detected]


def _measure_hum_power(samples: Array) -> float:
    """Return the total power of the mains harmonics that are both prominent and stationary."""
    sample_count = len(samples) // _HUM_WINDOW_SAMPLES * _HUM_WINDOW_SAMPLES
    windows = samples[:sample_count].reshape(-1, _HUM_WINDOW_SAMPLES)
    taper = np.hanning(_HUM_WINDOW_SAMPLES)
    spectra = 2 * np.abs(np.fft.rfft(windows * taper) / taper.sum()) ** 2
    stationary = np.quantile(spectra, 0.2, axis=0)
    powers = []
    for mains_hz in (50, 60):
        bins: Array = _HUM_HARMONICS * mains_hz * _HUM_WINDOW_SAMPLES // SAMPLE_RATE
        baseline = np.median(stationary[bins[:, None] + [-5, -4, -3, 3, 4, 5]], axis=1)
        powers.append(stationary[bins] @ (stationary[bins] > _MIN_HUM_PROMINENCE * baseline))
    return float(max(powers))


def _to_db(power: float) -> float:
    return float(10 * np.log10(power + 1e-14))
