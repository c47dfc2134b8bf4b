"""The inputs that `train` and `calibrate` have in common."""

from argparse import Namespace
from typing import NamedTuple, Self

import numpy as np

from edgeid.config.yaml_file import read_yaml
from edgeid.dsp.vad import Vad
from edgeid.embedding.onnx_import import import_pretrained_embedder
from edgeid.embedding.pretrained import PretrainedEmbedder
from edgeid.scoring.system import System
from edgeid_trainer.augment.acoustics import AugmentationSources
from edgeid_trainer.calibration import fitting
from edgeid_trainer.data.corpus import (
    Speaker,
    find_speakers,
    find_unlabeled_speakers,
    validate_speaker_count,
)
from edgeid_trainer.data.examples import make_shards
from edgeid_trainer.evaluation.households import (
    SimulatedHousehold,
    simulate_households,
    simulate_large_groups,
)
from edgeid_trainer.evaluation.trials import TrialConfig, extract_embeddings
from edgeid_trainer.execution.workers import console
from edgeid_trainer.pipeline.plda_projection import fit_plda_projections
from edgeid_trainer.recipe import Recipe

_MIN_HELD_OUT_SPEAKERS = fitting.MIN_SPEAKERS + 5  # some may have no readable speech


class TrainingInputs(NamedTuple):
    recipe: Recipe
    speakers: list[Speaker]
    held_out_populations: list[list[Speaker]]  # each simulated household is sampled from one
    augmentation_sources: AugmentationSources

    @classmethod
    def from_arguments(cls, arguments: Namespace) -> Self:
        recipe = read_yaml(arguments.recipe, Recipe) if arguments.recipe else Recipe()
        speakers = [speaker for corpus in arguments.corpus for speaker in find_speakers(corpus)]
        speakers.sort(key=lambda speaker: speaker.name)
        validate_speaker_count(speakers)
        sources = AugmentationSources.from_directories(arguments.rooms, arguments.noises)
        populations = [
            select_calibration_speakers(find_speakers(corpus)) for corpus in arguments.calibrate_on
        ]
        if not populations:
            held_out_count = max(_MIN_HELD_OUT_SPEAKERS, len(speakers) // 10)
            populations = [select_calibration_speakers(speakers, held_out_count)]
        # Training speakers score higher than unseen ones, and would bias the calibration.
        speakers = [s for s in speakers if not any(s in population for population in populations)]
        speakers += find_unlabeled_speakers(arguments.unlabelled) if arguments.unlabelled else []
        return cls(recipe, speakers, populations, sources)

    def build_households(self, vad: Vad, systems: list[System]) -> list[list[SimulatedHousehold]]:
        """Return the same households for each of `systems`.

        Only the first population is also passed through simulated rooms and microphone faults.
        """
        households_by_system: list[list[SimulatedHousehold]] = [[] for _ in systems]
        embedders = [system.embedder for system in systems]
        channel_count = self.recipe.calibration.channels
        for index, population in enumerate(self.held_out_populations):
            sources = self.augmentation_sources if index == 0 else None
            config = TrialConfig(vad, embedders, fitting.TEST_SECONDS, sources, channel_count)
            by_system = extract_embeddings("Calibration", population, config)
            for households, utterances in zip(households_by_system, by_system, strict=True):
                households += simulate_households(f"corpus {index + 1}", utterances)
                households += simulate_large_groups(f"corpus {index + 1}", utterances)
        return households_by_system

    def calibrate_systems(self, vad: Vad, systems: list[System]) -> list[System]:
        shards = make_shards(self.speakers, self.recipe, self.augmentation_sources)
        systems = fit_plda_projections(systems, vad, shards)
        return [
            fitting.calibrate_system(system, households, self.recipe.calibration)
            for system, households in zip(systems, self.build_households(vad, systems), strict=True)
        ]


def import_speaker_model(name: str, onnx: bytes) -> PretrainedEmbedder:
    """Import and run `onnx`, to reject a file that is no speaker model before any work."""
    embedder = import_pretrained_embedder(name, onnx)
    embedder.compute_fingerprint()
    return embedder


def select_calibration_speakers(
    speakers: list[Speaker], max_count: int = fitting.MAX_SPEAKERS
) -> list[Speaker]:
    """Sample up to `max_count` of `speakers`, from those with several sessions if enough have."""
    shuffled = [speakers[index] for index in np.random.default_rng(0).permutation(len(speakers))]
    candidates = [speaker for speaker in shuffled if len(speaker.sessions) > 1]
    if len(candidates) < _MIN_HELD_OUT_SPEAKERS:
        console.print(
            f"warning: expected at least {_MIN_HELD_OUT_SPEAKERS} speakers with two sessions, "
            f"got {len(candidates)}; confidence is calibrated within one session, and will be "
            "too low on other days"
        )
        candidates = shuffled
    return candidates[: min(max_count, fitting.MAX_SPEAKERS)]
