"""Builds a model's uncalibrated systems from trained embedders."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from edgeid.bundle.shapes import MAX_COHORT_SIZE
from edgeid.dsp.arrays import Array
from edgeid.embedding.embedder import Embedder, JoinedEmbedder
from edgeid.scoring.system import System
from edgeid_trainer.calibration.fitting import build_uncalibrated_system
from edgeid_trainer.estimators.compensation import build_backend, fit_projection, fuse_projections
from edgeid_trainer.pipeline.embeddings import EmbeddingStatistics
from edgeid_trainer.recipe import Recipe

# A mean i-vector is noisy unless its speaker has much speech, so that cohort is larger too.
_IVECTOR_LEADING_FRACTION, _IVECTOR_COHORT_SCALE = 3 / 4, 4 / 3


class TrainedEmbedder(NamedTuple):
    embedder: Embedder
    statistics: EmbeddingStatistics  # of the training examples


def build_systems(
    ivector: TrainedEmbedder, network: TrainedEmbedder | None, recipe: Recipe
) -> list[System]:
    """Build the "ivector" system and, if `network` is given, the "network" and "fused" systems."""
    ivector_means = ivector.statistics.speaker_means
    cohort_size = min(round(_IVECTOR_COHORT_SCALE * recipe.backend.cohort), MAX_COHORT_SIZE)
    ivector_recipe = replace(recipe.backend, cohort=cohort_size)
    ivector_indices = _select_cohort(len(ivector_means), cohort_size, _IVECTOR_LEADING_FRACTION)
    ivector_projection = fit_projection(ivector.statistics.scatter, recipe.backend)
    ivector_backend = build_backend(
        ivector_projection, ivector_means[ivector_indices], ivector_recipe
    )
    ivector_system = build_uncalibrated_system("ivector", ivector.embedder, ivector_backend)
    if network is None:
        return [ivector_system]

    # The network's loss is already discriminative, so LDA adds nothing.
    network_recipe = replace(
        recipe.backend, chain=("wccn",), emphasis=0, fusion="features", reported=None
    )
    cohort_indices = _select_cohort(len(ivector_means), recipe.backend.cohort, 0)
    network_means = network.statistics.speaker_means[cohort_indices]
    network_projection = fit_projection(network.statistics.scatter, network_recipe)
    network_backend = build_backend(network_projection, network_means, network_recipe)

    fused_means = np.hstack((ivector_means[cohort_indices], network_means))
    ivector_weight = 1 - recipe.network.share
    fused_projection = fuse_projections(ivector_projection, network_projection, ivector_weight)
    fused_backend = build_backend(fused_projection, fused_means, network_recipe)
    return [
        ivector_system,
        build_uncalibrated_system("network", network.embedder, network_backend),
        build_uncalibrated_system(
            "fused", JoinedEmbedder([ivector.embedder, network.embedder]), fused_backend
        ),
    ]


def _select_cohort(candidate_count: int, cohort_size: int, leading_fraction: float) -> Array:
    """Return the first candidates, for `leading_fraction` of the cohort, then evenly spaced ones.

    The first have the most speech, so they tend to share a corpus, and to include no children.
    """
    leading_count = min(candidate_count, round(leading_fraction * cohort_size))
    stride = max(1, (candidate_count - leading_count) // (cohort_size - leading_count))
    return np.append(np.arange(leading_count), np.arange(leading_count, candidate_count, stride))
