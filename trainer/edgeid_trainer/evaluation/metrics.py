"""Standard metrics of speaker recognition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.metrics import det_curve

from edgeid.dsp.arrays import Array

# The NIST SRE 2008 parameters, which Lei and Yang also use.
_MISS_COST, _FALSE_ACCEPT_COST, _TARGET_PRIOR = 10, 1, 0.01
_MISS_WEIGHT = _MISS_COST * _TARGET_PRIOR  # also the cost of rejecting every trial
_FALSE_ACCEPT_WEIGHT = _FALSE_ACCEPT_COST * (1 - _TARGET_PRIOR)
_CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class DetCurve:
    """The detection error tradeoff: both error rates at increasing thresholds."""

    false_accept_rates: Array
    miss_rates: Array

    @classmethod
    def from_scores(cls, scores: Array, is_target: Array, weights: Array | None = None) -> Self:
        """`scores` and `is_target` have the same shape. `weights` has one value for each trial."""
        false_accept_rates, miss_rates, _ = det_curve(
            is_target.ravel(), scores.ravel().astype(np.float64), sample_weight=weights
        )
        return cls(false_accept_rates, miss_rates)

    @property
    def equal_error_rate(self) -> float:
        index = np.abs(self.miss_rates - self.false_accept_rates).argmin()
        return float(self.miss_rates[index] + self.false_accept_rates[index]) / 2

    @property
    def min_cost(self) -> float:
        """The minimum detection cost over all thresholds, not normalized."""
        costs = _MISS_WEIGHT * self.miss_rates + _FALSE_ACCEPT_WEIGHT * self.false_accept_rates
        return float(costs.min())

    @property
    def min_dcf(self) -> float:
        """`min_cost`, normalized so that rejecting every trial costs 1."""
        return self.min_cost / _MISS_WEIGHT


@dataclass(frozen=True)
class OpenSetRates:
    """The rates of open-set identification, from 0 to 1."""

    identification_rate: float  # of target turns: the correct speaker
    misidentification_rate: float  # of target turns: another enrolled speaker
    false_accept_rate: float  # of nontarget turns: any enrolled speaker

    @classmethod
    def from_predictions(cls, predictions: Sequence[tuple[str | None, str | None]]) -> Self:
        """`predictions` holds (reference, predicted) names. None is an unknown speaker."""
        targets = [(reference, predicted) for reference, predicted in predictions if reference]
        nontargets = [predicted for reference, predicted in predictions if not reference]
        return cls(
            float(np.mean([predicted == reference for reference, predicted in targets])),
            float(
                np.mean([predicted not in (reference, None) for reference, predicted in targets])
            ),
            float(np.mean([predicted is not None for predicted in nontargets])),
        )


def compute_calibration_bins(
    confidences: Array, is_correct: Array
) -> list[tuple[float, float, int]]:
    """Return (mean confidence, accuracy, trial count) for each nonempty bin of width 0.1."""
    accuracies, mean_confidences = calibration_curve(
        is_correct, confidences, n_bins=_CONFIDENCE_BINS, strategy="uniform"
    )
    # scikit-learn does not return the counts. Its bins include their upper edge.
    inner_edges = np.linspace(0, 1, _CONFIDENCE_BINS + 1)[1:-1]
    _, counts = np.unique(np.searchsorted(inner_edges, confidences), return_counts=True)
    return list(zip(mean_confidences.tolist(), accuracies.tolist(), counts.tolist(), strict=True))
