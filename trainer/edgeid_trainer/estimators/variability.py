"""Fits the total variability matrix T by EM, for the PPCA subspace or the PCA subspace.

Statistics are whitened by each Gaussian's covariance, so Σ is the identity throughout.
E is the number of examples, C of Gaussians, D of features, and R is the rank of T.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np
from msgspec import Struct
from scipy.linalg import blas, lapack
from sklearn.utils.extmath import randomized_svd

from edgeid.dsp.arrays import Array
from edgeid.embedding.gmm import compute_baum_welch_statistics
from edgeid.embedding.ivector import (
    SubspaceKind,
    TotalVariabilityModel,
    UbmModel,
    pack_triangles,
    unpack_triangles,
)
from edgeid_trainer.estimators.statistics import AdditiveStatistics
from edgeid_trainer.recipe import VariabilityRecipe

_BATCH_SIZE = 128  # examples whose (R, R) matrices are in memory at once


class WhitenedStatistics(Struct, frozen=True):
    counts: Array  # (E, C)
    offsets: Array  # (E, C D), float16 in the cache

    def sum_groups(self, group_size: int) -> "WhitenedStatistics":
        """Sum consecutive groups of up to `group_size` examples, which must be of one speaker."""
        if group_size == 1:
            return self
        group_indices = np.arange(len(self.counts)) // group_size
        indicators = (np.unique(group_indices)[:, None] == group_indices).astype(np.float32)
        return WhitenedStatistics(indicators @ self.counts, indicators @ self.offsets)


def rebatch_statistics(
    statistics: Iterable[WhitenedStatistics], batch_size: int
) -> Iterator[WhitenedStatistics]:
    rows = chain.from_iterable(zip(part.counts, part.offsets, strict=True) for part in statistics)
    for batch in batched(rows, batch_size, strict=False):
        counts, offsets = zip(*batch, strict=True)
        yield WhitenedStatistics(np.array(counts), np.array(offsets, np.float32))


class BaumWelchAccumulator:
    """Computes whitened Baum-Welch statistics under one UBM."""

    def __init__(self, ubm_model: UbmModel) -> None:
        self._ubm_model = ubm_model
        self._whiteners = np.array(
            [ubm_model.unpack_whitener(c).T for c in range(len(ubm_model.means))]
        )

    def __call__(self, examples: Iterable[Array]) -> WhitenedStatistics:
        """Return one row for each (frames, D) array of features in `examples`."""
        model = self._ubm_model
        rows = (
            compute_baum_welch_statistics(
                frames, model.ubm.compute_posteriors(frames, model.posterior_scale), model.means
            )
            for frames in examples
        )
        counts, offsets = zip(*rows, strict=True)
        whitened = (np.stack(offsets, axis=1) @ self._whiteners).transpose(1, 0, 2)
        return WhitenedStatistics(
            np.array(counts), whitened.astype(np.float16).reshape(len(counts), -1)
        )


@dataclass(frozen=True)
class Expectations(AdditiveStatistics):
    """The sufficient statistics of the M-step."""

    gaussian_second_moments: Array  # (C, packed R)  Σ N_c E[w w']
    cross_moment: Array  # (C D, R)  Σ F E[w]'
    second_moment: Array  # (packed R,)  Σ E[w w']
    log_likelihood: float  # up to a constant
    example_count: int


def initialize_matrix(sample: WhitenedStatistics, recipe: VariabilityRecipe, seed: int) -> Array:
    """Return an initial (C, D, R) T. PCA of MAP supervectors saves most of the EM iterations."""
    example_count, gaussian_count = sample.counts.shape
    if recipe.start == "random":
        shape = gaussian_count, sample.offsets.shape[1] // gaussian_count, recipe.rank
        return 0.02 * np.random.default_rng(seed).standard_normal(shape, np.float32)
    offsets = sample.offsets.reshape(example_count, gaussian_count, -1)
    supervectors = (offsets / np.sqrt(sample.counts + 1)[..., None]).reshape(example_count, -1)
    _, singular_values, components = randomized_svd(
        supervectors, recipe.rank, n_iter=3, random_state=seed, flip_sign=False
    )
    basis = (components.T * singular_values).reshape(gaussian_count, -1, recipe.rank)
    matrix: Array = basis / np.sqrt(2 * (sample.counts.sum(axis=0) + 1))[:, None, None]
    return matrix


def run_e_step(
    statistics: Iterable[WhitenedStatistics], subspace: TotalVariabilityModel
) -> Expectations:
    """Accumulate i-vector moments. PPCA includes the posterior covariance, and PCA omits it."""
    gaussian_count, dimensions, rank = subspace.variability.shape
    # One row per Gaussian, then one for the unweighted sum.
    second_moments = np.zeros((gaussian_count + 1, rank * rank), np.float32)
    cross_moment = np.zeros((gaussian_count * dimensions, rank), np.float32)
    log_likelihood, example_count = 0.0, 0
    for batch, means, matrices in _compute_posteriors(statistics, subspace):
        # Turn each Cholesky factor into E[w w'] in place. The transpose is in Fortran order.
        for mean, matrix in zip(means, matrices, strict=True):
            if subspace.kind == "ppca":
                log_likelihood -= float(np.log(matrix.diagonal()).sum())
                lapack.spotri(matrix.T, lower=True, overwrite_c=True)
            else:
                matrix.fill(0)
            blas.ssyr(1, mean, lower=True, a=matrix.T, overwrite_a=True)
        weights = np.hstack((batch.counts, np.ones_like(means[:, :1])))
        second_moments += weights.T @ matrices.reshape(len(means), -1)
        cross_moment += batch.offsets.T @ means
        example_count += len(means)
    products = cross_moment.ravel() * subspace.variability.ravel()
    log_likelihood += 0.5 * float(products.sum(dtype=np.float64))
    packed = pack_triangles(second_moments.reshape(-1, rank, rank).transpose(0, 2, 1))
    return Expectations(packed[:-1], cross_moment, packed[-1], log_likelihood, example_count)


def run_m_step(expectations: Expectations, kind: SubspaceKind) -> TotalVariabilityModel:
    gaussian_count = len(expectations.gaussian_second_moments)
    rank = expectations.cross_moment.shape[1]
    cross_moments = expectations.cross_moment.reshape(gaussian_count, -1, rank)
    identity = np.eye(rank)
    # Minimum divergence: rescaling the i-vectors to unit covariance makes EM converge faster.
    covariance = unpack_triangles(expectations.second_moment, rank) / expectations.example_count
    rescaling = np.linalg.cholesky(covariance + 1e-5 * covariance.diagonal().mean() * identity)
    blocks, mean_precision = np.empty(cross_moments.shape, np.float32), np.zeros_like(identity)
    for index, packed in enumerate(expectations.gaussian_second_moments):
        second_moment = unpack_triangles(packed, rank)
        ridge = 1e-3 + 1e-6 * second_moment.diagonal().mean()  # for a Gaussian with low occupancy
        block = np.linalg.solve(second_moment + ridge * identity, cross_moments[index].T).T
        blocks[index] = block @ rescaling
        mean_precision += np.trace(second_moment) * blocks[index].T @ blocks[index]
    # The likelihood is invariant to a rotation of T. This one diagonalizes the mean precision, so
    # the runtime's iterative solver converges in a few steps.
    rotation = np.linalg.eigh(mean_precision)[1].astype(np.float32)
    return TotalVariabilityModel(kind, (blocks @ rotation).astype(np.float16))


def estimate_ivectors(
    statistics: Iterable[WhitenedStatistics], subspace: TotalVariabilityModel
) -> Array:
    """Return (E, R) i-vectors, equal to those that the runtime extracts one at a time."""
    return np.vstack([means for _, means, _ in _compute_posteriors(statistics, subspace)])


def _compute_posteriors(
    statistics: Iterable[WhitenedStatistics], subspace: TotalVariabilityModel
) -> Iterator[tuple[WhitenedStatistics, Array, Array]]:
    """Yield each batch, its i-vectors, and the upper Cholesky factors of their precisions."""
    variability = subspace.variability.astype(np.float32)
    gaussian_count, _, rank = variability.shape
    gram_matrices = (variability.transpose(0, 2, 1) @ variability).reshape(gaussian_count, -1)
    for batch in rebatch_statistics(statistics, _BATCH_SIZE):
        precisions = batch.counts @ gram_matrices
        subspace.regularize_precisions(precisions)
        means = batch.offsets @ variability.reshape(-1, rank)
        matrices = precisions.reshape(-1, rank, rank)
        for mean, matrix in zip(means, matrices, strict=True):
            # numpy.linalg.solve would convert to float64 and copy.
            mean[:] = lapack.sposv(matrix.T, mean, lower=True, overwrite_a=True)[1]
        yield batch, means, matrices
