"""Estimates with 95% confidence intervals.

One speaker's trials are correlated, so the bootstrap resamples speakers. Every system uses the
same resamples, so the difference between two systems is paired.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.stats import binomtest

from edgeid.dsp.arrays import Array
from edgeid_trainer.evaluation.metrics import DetCurve

_RESAMPLE_COUNT = 400


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    replicates: Array  # the value in each resample

    @classmethod
    def from_replicates(cls, value: float, replicates: Array) -> Self:
        low, high = np.nanpercentile(replicates, (2.5, 97.5)).tolist()
        return cls(float(value), low, high, replicates)

    def __sub__(self, other: Self) -> Self:
        return self.from_replicates(self.value - other.value, self.replicates - other.replicates)


@cache
def _resample_speakers(speaker_count: int) -> Array:
    """Return (resamples, speakers) counts of each speaker in each bootstrap resample."""
    probabilities = np.ones(speaker_count) / speaker_count
    return np.random.default_rng(0).multinomial(speaker_count, probabilities, _RESAMPLE_COUNT)


def estimate_accuracy(is_correct: Array) -> Estimate:
    """Return the accuracy in percent. `is_correct` is (speakers, tests)."""
    accuracies = 100 * is_correct.mean(axis=1)
    replicates = _resample_speakers(len(accuracies)) @ accuracies / len(accuracies)
    estimate = Estimate.from_replicates(accuracies.mean(), replicates)
    # With very few errors, the bootstrap interval is too narrow, so widen it to Wilson's.
    low, high = binomtest(int(is_correct.sum()), is_correct.size).proportion_ci(method="wilson")
    return estimate._replace(low=min(estimate.low, 100 * low), high=max(estimate.high, 100 * high))


def estimate_error_rates(scores: Array, labels: Array) -> tuple[Estimate, Estimate]:
    """Return the EER in percent, and the minimum detection cost.

    `scores` is (tests, speakers), and `labels` holds the target column of each test.
    """
    order = np.argsort(-scores, axis=None)  # presorted, each resample's sort takes linear time
    test_indices, enrolled_speakers = np.unravel_index(order, scores.shape)
    sorted_scores, test_speakers = scores.ravel()[order], labels[test_indices]
    is_target = test_speakers == enrolled_speakers

    def compute_metrics(speaker_counts: Array) -> tuple[float, float]:
        if np.count_nonzero(speaker_counts) < 2:
            return np.nan, np.nan  # there is no nontarget trial
        nontarget_counts = np.where(is_target, 1, speaker_counts[enrolled_speakers])
        weights = speaker_counts[test_speakers] * nontarget_counts
        curve = DetCurve.from_scores(sorted_scores, is_target, weights)
        return 100 * curve.equal_error_rate, curve.min_cost

    speaker_count = scores.shape[1]
    eer, cost = compute_metrics(np.ones(speaker_count))
    eers, costs = np.array(list(map(compute_metrics, _resample_speakers(speaker_count)))).T
    return Estimate.from_replicates(eer, eers), Estimate.from_replicates(cost, costs)


def summarize_timings(timings: Sequence[float]) -> Estimate:
    """Return the median of `timings`, with their range as the interval."""
    return Estimate(float(np.median(timings)), min(timings), max(timings), np.array(timings))
