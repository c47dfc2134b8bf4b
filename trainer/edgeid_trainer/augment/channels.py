"""A simulated channel: an acoustic scene followed by a microphone."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from edgeid.dsp.arrays import Array
from edgeid.dsp.frames import FrameAnalyzer
from edgeid_trainer.augment.acoustics import AcousticBank, AcousticScene
from edgeid_trainer.augment.microphones import Fault, apply_faults, sample_faults
from edgeid_trainer.augment.spectra import sample_equalizer_gains, shift_pitch
from edgeid_trainer.augment.waveforms import sample_crop
from edgeid_trainer.recipe import AugmentationRecipe


@dataclass(frozen=True)
class Channel:
    scene: AcousticScene
    power_gains: Array  # (bins,) the microphone's frequency response
    faults: list[Fault]
    analyzer: FrameAnalyzer
    pitch_shift_std: float  # of the log pitch ratio

    def compute_frames(self, samples: Array, rng: Generator) -> Array:
        """Return the front end's frames for `samples`, after the channel and a pitch shift."""
        power = self.analyzer.compute_spectra(
            apply_faults(self.faults, self.scene.simulate_recording(samples, rng))
        )
        log_ratio = self.pitch_shift_std * np.clip(rng.standard_normal(), -2.2, 2.2)
        power = shift_pitch(power, self.analyzer, float(np.exp(log_ratio)))
        return self.analyzer.compute_frames(power * self.power_gains)


def sample_channel(
    bank: AcousticBank, analyzer: FrameAnalyzer, recipe: AugmentationRecipe, rng: Generator
) -> Channel:
    power_gains = sample_equalizer_gains(analyzer.hz, recipe.equalisation_db, rng)
    scene, faults = bank.sample_scene(recipe, rng), sample_faults(recipe.fault_share, rng)
    return Channel(scene, power_gains, faults, analyzer, recipe.pitch_shift)


def add_interfering_speech(speech: Array, interferer: Array, rng: Generator) -> Array:
    """Mix in a random crop of `interferer`, 8 to 20 dB below `speech`."""
    crop = sample_crop(interferer, len(speech), rng)
    gain = speech.std() / (crop.std() + 1e-9) * 10 ** (-rng.uniform(8, 20) / 20)
    mixture: Array = speech + np.float32(gain) * crop
    return mixture
