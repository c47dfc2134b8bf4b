import numpy as np
import pytest
from scipy.stats import norm

from edgeid_trainer.evaluation.metrics import DetCurve, OpenSetRates, compute_calibration_bins


def test_det_curve_matches_gaussian_error_rates(rng):
    is_target = rng.random(100_000) < 0.5
    curve = DetCurve.from_scores(rng.normal(size=100_000) + 3 * is_target, is_target)
    thresholds = np.linspace(0, 5, 500)
    expected_min_dcf = (norm.cdf(thresholds - 3) + 9.9 * norm.sf(thresholds)).min()
    assert curve.equal_error_rate == pytest.approx(norm.cdf(-1.5), abs=0.003)
    assert curve.min_dcf == pytest.approx(expected_min_dcf, abs=0.02)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([0, 1, 2, 3], (0, 0)), ([3, 2, 1, 0], (1, 1)), ([1, 1, 1, 1], (0.5, 1))],
    ids=["separable", "inverted", "tied"],
)
def test_det_curve_handles_degenerate_scores(scores, expected):
    curve = DetCurve.from_scores(np.array(scores), np.array([False, False, True, True]))
    assert (curve.equal_error_rate, curve.min_dcf) == pytest.approx(expected)


def test_det_curve_weights_equal_repeated_trials(rng):
    is_target, counts = rng.random(200) < 0.3, rng.integers(4, size=200)
    scores = rng.normal(size=200) + is_target
    actual = DetCurve.from_scores(scores, is_target, counts)
    expected = DetCurve.from_scores(scores.repeat(counts), is_target.repeat(counts))
    np.testing.assert_allclose(actual.miss_rates, expected.miss_rates)
    np.testing.assert_allclose(actual.false_accept_rates, expected.false_accept_rates)


def test_open_set_rates_separate_targets_from_nontargets():
    predictions = [("a", "a"), ("a", "b"), ("a", None), ("b", "b"), (None, "a"), (None, None)]
    assert OpenSetRates.from_predictions(predictions) == OpenSetRates(0.5, 0.25, 0.5)


def test_calibration_bins_count_boundary_values_and_omit_empty_bins():
    confidences, is_correct = np.array([0, 0.1, 0.5, 0.95, 1]), np.array([0, 1, 0, 1, 1], bool)
    expected = [(0.05, 0.5, 2), (0.5, 0, 1), (0.975, 1, 2)]
    np.testing.assert_allclose(compute_calibration_bins(confidences, is_correct), expected)
