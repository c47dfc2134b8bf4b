"""Simulated microphone channels."""

import numpy as np
from scipy.signal import butter, sosfilt

from tests.support.corpus import RATE


def scale_to_dbfs(samples, dbfs=-26):
    return (samples * 10 ** (dbfs / 20) / samples.std()).astype("f4")


def apply_lowpass(samples):
    return sosfilt(butter(2, 2500, fs=RATE, output="sos"), samples).astype("f4")


def add_mains_buzz(samples):
    square_wave = np.sign(np.sin(np.arange(len(samples)) * 2 * np.pi * 120 / RATE))
    return samples + 0.012 * square_wave.astype("f4")
