"""Score normalization: expresses a cosine in standard deviations above the cohort's mean score."""

from typing import Literal, NamedTuple, Self

import numpy as np

from edgeid.dsp.arrays import Array

# Z-norm uses the enrollment's cohort scores, and T-norm the test's. ZT-norm applies one and then
# the other. AS-norm, here "adaptive", averages the two, each over its highest cohort scores.
Normalization = Literal["adaptive", "z", "t", "zt", "none"]


class Moments(NamedTuple):
    mean: Array  # (V,)
    standard_deviation: Array  # (V,)

    @classmethod
    def from_scores(cls, scores: Array) -> Self:
        """Reduce (V, cohort size) `scores`. On one row, np.mean and np.std are much slower."""
        mean = scores.sum(axis=1) / scores.shape[1]
        deviations = scores - mean[:, None]
        variance = np.vecdot(deviations, deviations) / scores.shape[1]
        return cls(mean, np.sqrt(variance) + 1e-6)

    def standardize_columns(self, scores: Array) -> Array:
        standardized: Array = (scores - self.mean) / self.standard_deviation
        return standardized

    def standardize_rows(self, scores: Array) -> Array:
        return self.standardize_columns(scores.T).T


def normalize_scores(
    cosines: Array, method: Normalization, test_moments: Moments, enrollment_moments: Moments
) -> Array:
    """Normalize (tests, enrollments) `cosines`. ZT-norm needs `test_moments` of Z-normed scores."""
    match method:
        case "adaptive":
            t_normed = test_moments.standardize_rows(cosines)
            average: Array = (t_normed + enrollment_moments.standardize_columns(cosines)) / 2
            return average
        case "z":
            return enrollment_moments.standardize_columns(cosines)
        case "t":
            return test_moments.standardize_rows(cosines)
        case "zt":
            return test_moments.standardize_rows(enrollment_moments.standardize_columns(cosines))
        case "none":
            return cosines
