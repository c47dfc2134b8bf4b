"""The microphone check of `doctor` and `setup`. It returns a summary, or raises."""

from collections.abc import Iterable

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.faults import FAULT_HINTS, detect_microphone_faults
from edgeid.dsp.vad import Vad
from edgeid.errors import EdgeidError

LISTEN_SECONDS = 4
_MIN_LEVEL_DBFS = -85  # below the noise floor of any working microphone


class UnusableAudioError(EdgeidError):
    """The microphone opens, so its settings may be right, but its signal is unusable."""


def check_microphone(blocks: Iterable[Array], vad: Vad, *, is_strict: bool) -> str:
    """Unless `is_strict`, a fault that leaves the signal usable is reported but does not raise."""
    samples = np.empty(0, np.float32)
    for block in blocks:
        samples = np.concatenate((samples, block))
        if len(samples) >= LISTEN_SECONDS * SAMPLE_RATE:
            break
    level_dbfs = 20 * np.log10(samples.std() + 1e-6)
    if level_dbfs < _MIN_LEVEL_DBFS:
        raise UnusableAudioError(
            f"the input is silent: {level_dbfs:.0f} dBFS, expected at least {_MIN_LEVEL_DBFS}",
            hint="unmute it in alsamixer, or try another microphone.channel",
            code="microphone_silent",
        )
    faults = detect_microphone_faults(samples, vad)
    advice = ". Also, ".join(FAULT_HINTS[fault] for fault in faults)
    if "clips" in faults or (faults and is_strict):
        raise UnusableAudioError(advice, hint="then test it again", code="microphone_fault")
    return f"its level is {level_dbfs:.0f} dBFS" + (f", but {advice}" if faults else "")
