"""The Gaussian mixture of the universal background model (UBM), and Baum-Welch statistics."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from edgeid.dsp.arrays import Array


class Gmm(Struct, frozen=True, dict=True):
    """A Gaussian mixture with diagonal covariances."""

    weights: Array  # (C,)
    means: Array  # (C, A)
    variances: Array  # (C, A)

    @cached_property
    def _affine_terms(self) -> tuple[Array, Array]:
        """The log densities as one affine map of [x, x²]: (2A, C) and (C,)."""
        precisions = 1 / self.variances
        constants = np.log(2 * np.pi * self.variances) + self.means**2 * precisions
        slopes = np.vstack(((self.means * precisions).T, -0.5 * precisions.T))
        return slopes, np.log(self.weights) - 0.5 * constants.sum(axis=1)

    def compute_log_densities(self, features: Array) -> Array:
        """Return (frames, C) weighted log densities of the first A columns of `features`."""
        slopes, offsets = self._affine_terms
        inputs = features[:, : self.means.shape[1]]
        densities: Array = np.concatenate((inputs, inputs * inputs), axis=1) @ slopes
        densities += offsets
        return densities

    def compute_posteriors(self, features: Array, scale: float = 1.0) -> Array:
        """Return (frames, C) posteriors. A `scale` below one flattens each frame's distribution."""
        logits = self.compute_log_densities(features)
        logits -= logits.max(axis=1, keepdims=True)
        logits *= scale
        logits.clip(-30, 0, out=logits)  # denormal numbers would slow every later product
        probabilities: Array = np.exp(logits, out=logits)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities


class BaumWelchStatistics(NamedTuple):
    counts: Array  # (C,) zeroth order
    offsets: Array  # (C, D) first order, centered on each Gaussian's mean


def compute_baum_welch_statistics(
    features: Array, posteriors: Array, means: Array
) -> BaumWelchStatistics:
    counts = posteriors.sum(axis=0)
    return BaumWelchStatistics(counts, posteriors.T @ features - counts[:, None] * means)
