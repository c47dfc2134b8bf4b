import numpy as np
from scipy.stats import norm

from edgeid_trainer.study.intervals import estimate_accuracy, estimate_error_rates
from edgeid_trainer.study.report import Ranking


def test_accuracy_interval_covers_true_value_when_speakers_differ(rng):
    speaker_accuracies = rng.beta(8, 2, (200, 50, 1))
    estimates = map(estimate_accuracy, rng.random((200, 50, 10)) < speaker_accuracies)
    assert 0.9 <= np.mean([estimate.low < 80 < estimate.high for estimate in estimates]) < 1


def test_accuracy_interval_has_width_without_errors():
    assert estimate_accuracy(np.ones((50, 1), bool)).low < 95


def test_ranking_is_resolved_only_when_margin_excludes_zero(rng):
    better = estimate_accuracy(np.ones((50, 1), bool))
    worse = estimate_accuracy(rng.random((50, 10)) < 0.8)
    margins = better - worse, worse - better, worse - worse
    conclusions = [Ranking("", margin).conclusion for margin in margins]
    assert conclusions == ["holds", "is reversed", "is not resolved"]


def test_eer_interval_covers_true_value(rng):
    labels, scores = np.arange(600) % 30, rng.normal(size=(600, 30))
    # Exact quantiles, because a random sample falls outside a 95% interval for one seed in 20.
    scores[range(600), labels] = rng.permutation(norm.ppf((np.arange(600) + 0.5) / 600, loc=3))
    eer, cost = estimate_error_rates(scores, labels)
    assert eer.high - 4 < eer.low < 100 * norm.cdf(-1.5) < eer.high
    assert cost.low < cost.value < cost.high < 0.1
