"""Fits the universal background model (UBM) by EM, and adapts it to a speaker by MAP."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from edgeid.dsp.arrays import Array
from edgeid.dsp.features import FeatureSettings
from edgeid.embedding.gmm import Gmm, compute_baum_welch_statistics
from edgeid.embedding.ivector import UbmModel, pack_triangles
from edgeid.errors import EdgeidError
from edgeid_trainer.estimators.clustering import compute_hard_memberships, initialize_centroids
from edgeid_trainer.recipe import UbmInitialization, UbmRecipe

_VARIANCE_FLOOR = 0.01  # as a fraction of each feature's global variance
_SHRINKAGE = 0.03  # towards the global variances, which keeps each full covariance invertible
_INITIALIZATION_FRAMES = 100_000
_POSTERIORS_PER_BATCH = 1 << 20  # makes memory use independent of the frame count
_MIN_FRAMES_PER_GAUSSIAN = 20


def fit_ubm(
    frames: Array, sexes: Array, settings: FeatureSettings, recipe: UbmRecipe, rng: Generator
) -> UbmModel:
    """Fit a UBM to (frames, D) `frames`. `sexes` has "f", "m" or "" for each frame."""
    alignment_frames = frames[:, : settings.aligning_size]
    masks = [sexes == sex for sex in "fm"] if recipe.by_sex else [np.ones(len(frames), bool)]
    gaussian_count = recipe.gaussians // len(masks)
    _validate_frame_counts([int(mask.sum()) for mask in masks], gaussian_count, recipe)
    groups = (alignment_frames[rng.permutation(np.flatnonzero(mask))] for mask in masks)
    gmm = _merge_gmms([_fit_gmm(group, gaussian_count, recipe, rng) for group in groups])
    means, whiteners = _fit_full_covariances(frames, gmm, recipe)
    return UbmModel(
        settings, gmm, recipe.posterior_scale, means, pack_triangles(whiteners).astype(np.float16)
    )


def _validate_frame_counts(frame_counts: list[int], gaussian_count: int, recipe: UbmRecipe) -> None:
    min_frames = _MIN_FRAMES_PER_GAUSSIAN * gaussian_count
    if min(frame_counts) >= min_frames:
        return
    if recipe.by_sex:
        raise EdgeidError(
            f"ubm.by_sex requires at least {min_frames} speech frames of each sex, "
            f"got {frame_counts[0]} female and {frame_counts[1]} male",
            hint="pass a manifest whose sex column has both f and m",
            code="insufficient_data",
        )
    raise EdgeidError(
        f"ubm.gaussians = {recipe.gaussians} requires at least {min_frames} speech frames, "
        f"got {frame_counts[0]}",
        hint="lower ubm.gaussians or add recordings",
        code="insufficient_data",
    )


def _fit_gmm(frames: Array, gaussian_count: int, recipe: UbmRecipe, rng: Generator) -> Gmm:
    gmm = initialize_gmm(frames[:_INITIALIZATION_FRAMES], gaussian_count, recipe.start, rng)
    for _ in range(recipe.em_passes):
        gmm = run_em_step(frames, gmm.compute_posteriors, gaussian_count)
    return gmm


def _merge_gmms(gmms: list[Gmm]) -> Gmm:
    """Merge `gmms` with equal priors, because a test speaker's sex is unknown."""
    return Gmm(
        np.concatenate([gmm.weights for gmm in gmms]) / len(gmms),
        np.vstack([gmm.means for gmm in gmms]),
        np.vstack([gmm.variances for gmm in gmms]),
    )


def initialize_gmm(
    frames: Array, gaussian_count: int, method: UbmInitialization, rng: Generator
) -> Gmm:
    mean, std = frames.mean(axis=0), frames.std(axis=0) + 1e-6
    centroids = initialize_centroids((frames - mean) / std, gaussian_count, method, rng)
    return run_em_step(
        frames,
        lambda batch: compute_hard_memberships((batch - mean) / std, centroids),
        gaussian_count,
    )


def run_em_step(
    frames: Array, compute_posteriors: Callable[[Array], Array], gaussian_count: int
) -> Gmm:
    sums = np.zeros((gaussian_count, 1 + 2 * frames.shape[1]))
    for batch in _split_batches(frames, gaussian_count):
        powers = np.hstack((np.ones_like(batch[:, :1]), batch, batch**2))
        sums += compute_posteriors(batch).T @ powers
    counts = sums[:, :1] + 1e-3
    means, mean_squares = np.hsplit(sums[:, 1:] / counts, 2)
    weights = counts[:, 0] / counts.sum()
    floor = _VARIANCE_FLOOR * (weights @ mean_squares - (weights @ means) ** 2) + 1e-8
    parameters = weights, means, np.maximum(mean_squares - means**2, floor)
    return Gmm(*(array.astype(np.float32) for array in parameters))


def _fit_full_covariances(frames: Array, gmm: Gmm, recipe: UbmRecipe) -> tuple[Array, Array]:
    """Return each Gaussian's (D,) mean over all features, and its (D, D) whitening matrix."""
    gaussian_count, dimensions = len(gmm.weights), frames.shape[1]
    moments = np.zeros((gaussian_count, dimensions + 1, dimensions + 1))  # of [x, 1]
    for batch in _split_batches(frames, gaussian_count // 8):
        augmented = np.hstack((batch, np.ones_like(batch[:, :1])))
        batch_posteriors = gmm.compute_posteriors(batch, recipe.posterior_scale)
        for moment, posteriors in zip(moments, batch_posteriors.T, strict=True):
            indices = np.flatnonzero(posteriors > 0.01)
            weighted = augmented[indices] * np.sqrt(posteriors[indices, None])
            moment += weighted.T @ weighted
    global_moment = moments.sum(axis=0) / moments[:, -1, -1].sum()
    prior = np.diag((global_moment.diagonal() - global_moment[-1] ** 2)[:-1] + 1e-8)
    moments /= moments[:, -1:, -1:] + 1e-3
    means = moments[:, -1, :-1]
    covariances = moments[:, :-1, :-1] - means[:, :, None] * means[:, None]
    if recipe.covariance == "diagonal":
        covariances *= np.eye(dimensions)
    covariances = (1 - _SHRINKAGE) * covariances + _SHRINKAGE * prior
    return means.astype(np.float32), np.linalg.inv(np.linalg.cholesky(covariances))


def _split_batches(frames: Array, values_per_frame: int) -> Iterator[Array]:
    batch_size = _POSTERIORS_PER_BATCH // max(16, values_per_frame)
    return (frames[start : start + batch_size] for start in range(0, len(frames), batch_size))


def adapt_means(ubm: Gmm, frames: Array, relevance: float) -> Gmm:
    """MAP-adapt `ubm`: a mean moves halfway to the speaker's after `relevance` frames."""
    alignment_frames = frames[:, : ubm.means.shape[1]]
    counts, offsets = compute_baum_welch_statistics(
        alignment_frames, ubm.compute_posteriors(alignment_frames), ubm.means
    )
    return replace(ubm, means=ubm.means + offsets / (counts[:, None] + relevance))


def compute_supervector(ubm: Gmm, adapted: Gmm) -> Array:
    """Return the (C A,) stacked mean offsets, scaled so that distance bounds the KL divergence."""
    offsets: Array = (adapted.means - ubm.means) * np.sqrt(ubm.weights[:, None] / ubm.variances)
    return offsets.ravel()
