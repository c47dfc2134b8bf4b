"""Fits the back end's projection from between-speaker and within-speaker scatter."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from edgeid.dsp.arrays import Array
from edgeid.scoring.backend import Backend, Projection
from edgeid_trainer.estimators.chain import fit_chain_matrix
from edgeid_trainer.estimators.statistics import AdditiveStatistics
from edgeid_trainer.recipe import BackendRecipe


@dataclass(frozen=True)
class ScatterStatistics(AdditiveStatistics):
    """Sums over labeled embeddings, in float64. They add across disjoint sets of speakers."""

    speaker_count: int
    total_weight: float
    mean_sum: Array  # (R,) of the speaker means
    mean_products: Array  # (R, R)
    degrees_of_freedom: float
    deviation_products: Array  # (R, R) about each speaker's mean

    @classmethod
    def from_embeddings(
        cls, embeddings: Array, labels: Array, weights: Array | None = None
    ) -> Self:
        """Accumulate the sums. `weights` has one value per speaker, in label order."""
        means, indices = compute_group_means(embeddings.astype(np.float64), labels)
        weights = np.ones(len(means)) if weights is None else weights
        deviations = (embeddings - means[indices]) * np.sqrt(weights)[indices, None]
        return cls(
            len(means),
            float(weights.sum()),
            weights @ means,
            means.T * weights @ means,
            float(weights[indices].sum() - weights.sum()),
            deviations.T @ deviations,
        )

    @property
    def mean(self) -> Array:
        return self.mean_sum / self.total_weight

    @property
    def between_covariance(self) -> Array:
        covariance: Array = self.mean_products / self.total_weight - np.outer(self.mean, self.mean)
        return covariance

    @property
    def within_covariance(self) -> Array:
        return self.deviation_products / self.degrees_of_freedom


def compute_group_means(vectors: Array, labels: Array) -> tuple[Array, Array]:
    """Return the mean of each label in sorted order, and each vector's index into those means."""
    _, indices, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), vectors.shape[1]), vectors.dtype)
    np.add.at(sums, indices, vectors)
    return sums / counts[:, None].astype(vectors.dtype), indices


def fit_projection(scatter: ScatterStatistics, recipe: BackendRecipe) -> Projection:
    mean = scatter.mean.astype(np.float32)
    between, within = scatter.between_covariance, scatter.within_covariance
    if recipe.fusion == "features":
        matrix = fit_chain_matrix(between, within, scatter.speaker_count, recipe)
        return Projection(mean, matrix.astype(np.float16))
    rank, first_weight, blocks = len(mean) // 2, recipe.first_share, []
    for span, weight in ((slice(0, rank), first_weight), (slice(rank, None), 1 - first_weight)):
        block_between, block_within = between[span, span], within[span, span]
        block = fit_chain_matrix(block_between, block_within, scatter.speaker_count, recipe)
        # Scale to the block's expected norm in a fused vector, so the matrix alone approximates it.
        variance = np.trace(block.T @ (block_between + block_within) @ block)
        blocks.append(block * np.sqrt(weight / variance))
    matrix = block_diag(*blocks).astype(np.float16)
    return Projection(mean, matrix, (blocks[0].shape[1], first_weight))


def fuse_projections(first: Projection, second: Projection, first_weight: float) -> Projection:
    """Project concatenated embeddings, so that their cosine is a weighted sum of the parts'."""
    mean = np.hstack((first.mean, second.mean))
    matrix = block_diag(first.matrix, second.matrix)
    return Projection(mean, matrix, (first.matrix.shape[1], first_weight))


def build_backend(projection: Projection, speaker_means: Array, recipe: BackendRecipe) -> Backend:
    """Build a back end whose cohort is the leading (speakers, R) `speaker_means`, projected."""
    cohort = projection(speaker_means[: recipe.cohort]).astype(np.float16)
    nearest_count = min(recipe.cohort_nearest, len(cohort) // 2)
    return Backend(projection, cohort, nearest_count, recipe.normalisation, recipe.reported)
