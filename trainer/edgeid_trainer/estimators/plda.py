"""Fits the comparison: its projection on training speakers, and its numbers on trials."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag, eigh
from scipy.optimize import minimize

from edgeid.dsp.arrays import Array
from edgeid.scoring.backend import Projection
from edgeid.scoring.comparison import TYPICAL_PLDA, Plda, Trials

_MAX_DIMENSIONS = 288
_EMPHASIS = 0.2  # the exponent of an axis's between-speaker fraction, in its weight
_PRIOR_FRACTION = 0.25  # of the variance that is between speakers, where too few can tell
# Added to the variances, relative to their mean. Homes vary in more directions
# than simulated channels do, and whitening would amplify those.
_RIDGE = 0.3
_PRIOR_WEIGHT = 2e-4  # towards TYPICAL_PLDA; few or separable trials leave a number undetermined


def fit_plda_projection(speakers: Sequence[Array], part_slices: Sequence[slice]) -> Projection:
    """Return the directions that best separate `speakers`, at nearly equal total variance.

    Each speaker has (segments, 2, K) vectors: of each segment on two channels. The parts of a fused
    vector are not mixed, because their cross-covariances generalize poorly.
    """
    vectors = np.vstack(speakers).astype(np.float64)
    mean = vectors.mean(axis=(0, 1))
    vectors -= mean
    counts = np.array([len(speaker) for speaker in speakers])
    sums = np.add.reduceat(vectors, counts.cumsum() - counts)
    # Vectors of different segments on different channels have only their speaker in common.
    products = sums[:, 0].T @ sums[:, 1] - vectors[:, 0].T @ vectors[:, 1]
    between = (products + products.T) / (2 * counts @ (counts - 1))
    total = np.cov(vectors.reshape(-1, len(mean)).T)
    axes_by_part, fractions = zip(
        *(_fit_axes(between[part, part], total[part, part], len(speakers)) for part in part_slices),
        strict=True,
    )
    min_fraction = np.sort(np.concatenate(fractions))[-_MAX_DIMENSIONS:][0]
    weights = [values[values >= min_fraction].clip(0.01) ** _EMPHASIS for values in fractions]
    blocks = [axes[:, : len(w)] * w for axes, w in zip(axes_by_part, weights, strict=True)]
    first_weight = float(np.square(weights[0]).sum() / np.square(np.concatenate(weights)).sum())
    fused = (len(weights[0]), first_weight) if len(blocks) > 1 else None
    return Projection(mean.astype(np.float32), block_diag(*blocks).astype(np.float16), fused)


def _fit_axes(between: Array, total: Array, speaker_count: int) -> tuple[Array, Array]:
    """Return the whitened axes of LDA, best first, and the fraction `between` of each one."""
    identity = total.diagonal().mean() * np.eye(len(total))
    # Few speakers cannot determine the covariances, which then tend to the identity.
    prior = (len(total) / speaker_count) ** 2 * identity
    between, total = between + _PRIOR_FRACTION * prior, total + prior
    fractions, axes = eigh(between, total + _RIDGE * identity)
    deviations = np.sqrt(np.vecdot(axes, total @ axes, axis=0))
    return (axes / deviations)[:, ::-1], fractions[::-1]


def fit_plda(trials: Trials, is_target: Array, weights: Array, log_odds: Array) -> Plda:
    """Minimize the cross-entropy of `trials`, each with its weight and its prior `log_odds`."""
    initial, signs = np.log(TYPICAL_PLDA), np.where(is_target, -1, 1)

    def compute_loss(logs: Array) -> float:
        llrs = Plda(*np.exp(logs)).compute_llrs(trials)
        penalty = _PRIOR_WEIGHT * np.square(logs - initial).sum()
        return float(weights @ np.logaddexp(0, signs * (llrs + log_odds)) + penalty)

    result = minimize(compute_loss, initial, method="L-BFGS-B", options={"ftol": 1e-7})
    return Plda(*np.exp(result.x).round(3).tolist())
