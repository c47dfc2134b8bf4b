"""The steps that fit an i-vector extractor from a recipe.

`pipeline.ivector_stages` runs them over cached shards on workers. `fit_ivector_extractor` runs
them in one process, on features that fit in memory.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from edgeid.dsp.arrays import Array
from edgeid.embedding.ivector import SubspaceKind, TotalVariabilityModel, UbmModel
from edgeid_trainer.data.corpus import Sex
from edgeid_trainer.estimators.ubm import fit_ubm
from edgeid_trainer.estimators.variability import (
    BaumWelchAccumulator,
    Expectations,
    WhitenedStatistics,
    estimate_ivectors,
    initialize_matrix,
    rebatch_statistics,
    run_e_step,
    run_m_step,
)
from edgeid_trainer.recipe import Recipe, VariabilityRecipe

# The UBM and the initial T are fitted on subsamples, which bounds their memory.
MAX_UBM_FRAMES = 600_000
_MAX_INITIALIZATION_VALUES = 40_000_000
_MIN_GROUPS_PER_RANK = 15


class SpeakerFeatures(NamedTuple):
    segments: list[Array]  # each (frames, D)
    sex: Sex


class IvectorExtractor(NamedTuple):
    ubm_model: UbmModel
    subspaces: list[TotalVariabilityModel]

    def extract_ivectors(self, speakers: Iterable[SpeakerFeatures]) -> Array:
        """Return (segments, subspaces * R) i-vectors, in the order of `speakers`."""
        statistics = accumulate_statistics(self.ubm_model, (s.segments for s in speakers))
        return concatenate_ivectors(list(statistics), self.subspaces)


def fit_ivector_extractor(
    speakers: Sequence[SpeakerFeatures], recipe: Recipe, max_ubm_frames: int = MAX_UBM_FRAMES
) -> IvectorExtractor:
    """Fit the UBM and every total variability subspace of `recipe`, in memory."""
    speaker_frames = [np.vstack(speaker.segments) for speaker in speakers]
    stride = -(-sum(map(len, speaker_frames)) // max_ubm_frames)
    sampled_frames = [frames[::stride] for frames in speaker_frames]
    sexes = np.repeat([speaker.sex for speaker in speakers], list(map(len, sampled_frames)))
    ubm_model = fit_ubm_model(np.vstack(sampled_frames), sexes, recipe)

    statistics = list(accumulate_statistics(ubm_model, (s.segments for s in speakers)))
    group_size = choose_group_size(sum(len(s.segments) for s in speakers), recipe.variability)
    subspaces = []
    for kind in recipe.variability.spaces:
        subspace = initialize_subspace(kind, statistics, group_size, recipe)
        for _ in range(recipe.variability.em_passes):
            expectations = compute_expectations(statistics, subspace, group_size)
            subspace = run_m_step(expectations, kind)
        subspaces.append(subspace)
    return IvectorExtractor(ubm_model, subspaces)


def fit_ubm_model(frames: Array, sexes: Array, recipe: Recipe) -> UbmModel:
    rng = np.random.default_rng(recipe.seed)
    return fit_ubm(frames, sexes, recipe.features, recipe.ubm, rng)


def accumulate_statistics(
    ubm_model: UbmModel, speaker_segments: Iterable[Iterable[Array]]
) -> Iterator[WhitenedStatistics]:
    """Yield the Baum-Welch statistics of each speaker's segments."""
    return map(BaumWelchAccumulator(ubm_model), speaker_segments)


def choose_group_size(example_count: int, recipe: VariabilityRecipe) -> int:
    """Return `recipe.joined`, reduced if it leaves too few groups to estimate T at its rank."""
    return max(1, min(recipe.joined, example_count // (_MIN_GROUPS_PER_RANK * recipe.rank)))


def initialize_subspace(
    kind: SubspaceKind, statistics: Iterable[WhitenedStatistics], group_size: int, recipe: Recipe
) -> TotalVariabilityModel:
    """Initialize T from the leading `statistics`, which has one item per speaker."""
    rank = recipe.variability.rank
    sample_size = max(2 * rank, _MAX_INITIALIZATION_VALUES // recipe.supervector_size)
    groups = (speaker.sum_groups(group_size) for speaker in statistics)
    sample = next(rebatch_statistics(groups, sample_size))
    # N examples span at most N dimensions, and EM would shrink any others to zero.
    capped_recipe = replace(recipe.variability, rank=min(rank, len(sample.counts)))
    return TotalVariabilityModel(kind, initialize_matrix(sample, capped_recipe, recipe.seed))


def compute_expectations(
    statistics: Iterable[WhitenedStatistics], subspace: TotalVariabilityModel, group_size: int
) -> Expectations:
    """Run the E-step on groups of `group_size` examples. `statistics` has one item per speaker."""
    return run_e_step((speaker.sum_groups(group_size) for speaker in statistics), subspace)


def concatenate_ivectors(
    statistics: Iterable[WhitenedStatistics], subspaces: Iterable[TotalVariabilityModel]
) -> Array:
    """Return (examples, subspaces * R) i-vectors. `statistics` is iterated once per subspace."""
    return np.hstack([estimate_ivectors(statistics, subspace) for subspace in subspaces])
