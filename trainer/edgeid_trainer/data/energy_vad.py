"""Energy-based speech detection, for labeling clean recordings."""

import numpy as np
from scipy.ndimage import binary_dilation

from edgeid.dsp.arrays import Array
from edgeid.dsp.frames import FrameAnalyzer

_SPEECH_RANGE_DB = 28  # below the 95th percentile of frame energy


def detect_speech_frames(samples: Array, analyzer: FrameAnalyzer) -> Array:
    """Return a boolean speech mask, one value per frame. `samples` must be free of noise."""
    energy_db = 10 * np.log10(analyzer.compute_spectra(samples)[:, analyzer.hz > 120].sum(axis=1))
    floor_db, peak_db = np.percentile(energy_db, (5, 95))
    is_speech: Array = binary_dilation(energy_db > max(peak_db - _SPEECH_RANGE_DB, floor_db + 6))
    return is_speech
