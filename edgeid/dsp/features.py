"""Gain-invariant MFCC features, computed from a chunk's frames."""

from functools import cache
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from edgeid.dsp.arrays import Array
from edgeid.dsp.frames import SOURCE_COLUMNS

Count = Annotated[int, Meta(ge=0, le=64)]
_MAX_PITCH_DELTA = 0.2  # log pitch per frame; a larger jump is an octave error


class FeatureSettings(Struct, frozen=True):
    cepstra: Annotated[int, Meta(ge=4, le=64)] = 30
    deltas: Count = 24
    accelerations: Count = 12
    # Frames are aligned to Gaussians by this many cepstra and deltas. Low-order ones track the
    # phonetic content, which leaves the speaker information in the statistics.
    aligning_cepstra: Annotated[int, Meta(ge=2, le=64)] = 10
    voice_source: bool = True  # adds pitch and harmonicity
    # The fraction of the cepstral mean to subtract, since it holds both channel and speaker.
    mean_removal: Annotated[float, Meta(ge=0, le=1)] = 0.4
    floor_db: Annotated[float, Meta(ge=10, le=100)] = 46.0

    def __post_init__(self) -> None:
        if not max(self.aligning_cepstra, self.accelerations) <= self.deltas <= self.cepstra:
            raise ValueError(
                "expected aligning_cepstra and accelerations <= deltas <= cepstra, got "
                f"aligning_cepstra={self.aligning_cepstra}, accelerations={self.accelerations}, "
                f"deltas={self.deltas}, cepstra={self.cepstra}"
            )

    @property
    def aligning_size(self) -> int:
        return 2 * self.aligning_cepstra + 2 * self.voice_source

    @property
    def size(self) -> int:
        source_size = (SOURCE_COLUMNS + 2) * self.voice_source
        return self.cepstra + self.deltas + self.accelerations + source_size


def compute_cepstra(frames: Array, is_speech: Array, settings: FeatureSettings) -> Array:
    """Return the (frames, cepstra) MFCCs of consecutive `frames`."""
    frame_weights = is_speech / np.float32(np.count_nonzero(is_speech))
    energies = np.exp(frames[:, :-SOURCE_COLUMNS])
    band_count = energies.shape[1]
    # The floor masks components far below the speech level: hiss, gating and reverberant tails.
    energies += (frame_weights @ energies).sum() / band_count * 10 ** (-settings.floor_db / 10)
    cepstra: Array = np.log(energies) @ _build_dct_matrix(band_count, settings.cepstra)
    mean = frame_weights @ cepstra
    mean[1:] *= settings.mean_removal  # the mean of c0, the gain, is always removed in full
    cepstra -= mean
    return cepstra


def compute_features(frames: Array, is_speech: Array, settings: FeatureSettings) -> Array:
    """Return (speech frames, size) features of consecutive `frames`, alignment columns first."""
    cepstra = compute_cepstra(frames, is_speech, settings)
    deltas = _compute_deltas(cepstra[:, : settings.deltas])
    accelerations = _compute_deltas(deltas[:, : settings.accelerations])

    order = settings.aligning_cepstra
    alignment_columns = [cepstra[:, :order], deltas[:, :order]]
    other_columns = [cepstra[:, order:], deltas[:, order:], accelerations]
    if settings.voice_source:
        source = frames[:, -SOURCE_COLUMNS:]
        pitch_deltas = np.zeros((len(frames), 1), np.float32)
        differences = source[2:, :1] - source[:-2, :1]
        pitch_deltas[1:-1] = differences.clip(-_MAX_PITCH_DELTA, _MAX_PITCH_DELTA)
        alignment_columns.append(source[:, :2])
        other_columns += [source[:, 2:], pitch_deltas, np.abs(pitch_deltas)]
    speech_features: Array = np.concatenate(alignment_columns + other_columns, axis=1)[is_speech]
    return speech_features


def _compute_deltas(values: Array) -> Array:
    """Return the regression slope of `values` over two frames each side, with edge padding."""
    padded = values.take(np.arange(-2, len(values) + 2), axis=0, mode="clip")
    deltas: Array = 0.1 * (padded[3:-1] - padded[1:-3]) + 0.2 * (padded[4:] - padded[:-4])
    return deltas


@cache
def _build_dct_matrix(band_count: int, cepstrum_count: int) -> Array:
    angles = np.pi / band_count * np.outer(np.arange(band_count) + 0.5, np.arange(cepstrum_count))
    basis: Array = (np.cos(angles) * np.sqrt(2 / band_count)).astype(np.float32)
    return basis
