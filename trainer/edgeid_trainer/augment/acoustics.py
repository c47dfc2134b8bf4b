"""Reverberation and additive noise, and the banks of RIRs and noises that they sample from."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.random import Generator
from scipy.signal import fftconvolve

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid_trainer.augment.files import require_audio_files, stream_prefix
from edgeid_trainer.augment.noises import build_noise_bank
from edgeid_trainer.augment.rirs import simulate_rirs, stretch_rirs
from edgeid_trainer.augment.waveforms import sample_crop
from edgeid_trainer.recipe import AugmentationRecipe

# Every worker holds the banks in memory, so a large collection is subsampled.
_MAX_RIR_FILES, _MAX_NOISE_FILES = 240, 200
_MAX_RIR_SECONDS = 2
_TOTAL_NOISE_SECONDS = 1000


class AugmentationSources(Struct, frozen=True):
    """Paths of measured RIRs and recorded noises. Either may be empty."""

    rirs: tuple[str, ...] = ()
    noises: tuple[str, ...] = ()

    @classmethod
    def from_directories(cls, rir_directories: list[Path], noise_directories: list[Path]) -> Self:
        return cls(
            _subsample_files(rir_directories, _MAX_RIR_FILES),
            _subsample_files(noise_directories, _MAX_NOISE_FILES),
        )


def _subsample_files(directories: list[Path], max_files: int) -> tuple[str, ...]:
    paths = [path for directory in directories for path in require_audio_files(directory)]
    paths.sort(key=lambda path: path.name)
    stride = max(1, -(-len(paths) // max_files))
    return tuple(str(path.absolute()) for path in paths[::stride])


@dataclass(frozen=True)
class AcousticScene:
    rir: Array | None = None
    noise: Array | None = None  # unit power
    snr_db: float = 0

    def simulate_recording(self, speech: Array, rng: Generator) -> Array:
        """Convolve `speech` with the RIR, then add a random crop of the noise at `snr_db`."""
        mixture = speech
        if self.rir is not None:
            mixture = fftconvolve(speech, self.rir)[: len(speech)]
        if self.noise is not None:
            gain = np.float32(mixture.std() * 10 ** (-self.snr_db / 20))
            mixture = mixture + gain * sample_crop(self.noise, len(speech), rng)
        return mixture


@dataclass(frozen=True)
class AcousticBank:
    simulated_rirs: list[Array]
    measured_rirs: list[Array]
    noises: list[Array]

    @property
    def rirs(self) -> list[Array]:
        return self.simulated_rirs + self.measured_rirs

    def sample_rir(self, rng: Generator) -> Array:
        return self.rirs[rng.integers(len(self.rirs))]

    def sample_noise(self, rng: Generator) -> Array:
        return self.noises[rng.integers(len(self.noises))]

    def sample_far_field_scene(self, snr_db: tuple[float, float], rng: Generator) -> AcousticScene:
        return AcousticScene(self.sample_rir(rng), self.sample_noise(rng), rng.uniform(*snr_db))

    def sample_scene(self, recipe: AugmentationRecipe, rng: Generator) -> AcousticScene:
        """Sample a far-field, noise-only or clean scene, with the probabilities of `recipe`."""
        if rng.random() < recipe.room_share:
            return self.sample_far_field_scene(recipe.snr_db, rng)
        if rng.random() < recipe.noise_share:
            near_field_gain_db = rng.uniform(3, 10)
            noise = self.sample_noise(rng)
            return AcousticScene(None, noise, rng.uniform(*recipe.snr_db) + near_field_gain_db)
        return AcousticScene()


@lru_cache(maxsize=1)
def load_acoustic_bank(sources: AugmentationSources, seed: int) -> AcousticBank:
    rng = np.random.default_rng(seed)
    seconds_per_noise = _TOTAL_NOISE_SECONDS / max(1, len(sources.noises))
    rirs = [_read_prefix(file, _MAX_RIR_SECONDS) for file in sources.rirs]
    noises = [_read_prefix(file, seconds_per_noise) for file in sources.noises]
    nonzero_rirs = [rir for rir in rirs if rir.any()]
    return AcousticBank(
        simulate_rirs(rng), stretch_rirs(nonzero_rirs, rng), build_noise_bank(noises, rng)
    )


def _read_prefix(file: str, max_seconds: float) -> Array:
    return np.concatenate(list(stream_prefix(Path(file), round(max_seconds * SAMPLE_RATE))))
