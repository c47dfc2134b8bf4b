import numpy as np
import pytest
from msgspec.structs import replace

from edgeid.errors import EdgeidError
from edgeid_trainer.calibration.decision_trials import DecisionTrials
from edgeid_trainer.calibration.fitting import calibrate_system
from edgeid_trainer.evaluation.evaluate import evaluate_system
from edgeid_trainer.evaluation.households import simulate_households
from edgeid_trainer.recipe import CalibrationRecipe
from tests.trainer.evaluation.synthetic import generate_utterances


@pytest.fixture
def system(model):
    return model.systems[0]


@pytest.mark.filterwarnings("error")
def test_fit_recovers_true_weights(rng):
    count = 60_000
    features = np.column_stack((rng.normal(0, 2, 2 * count), np.ones(2 * count)))
    odds = np.exp(features @ (1.5, -1) - 1).reshape(count, 2)
    posteriors = np.cumsum(odds / (1 + odds.sum(axis=1, keepdims=True)), axis=1)
    is_target = np.diff(rng.random((count, 1)) < posteriors, prepend=False).ravel()
    indices, ones = np.arange(count), np.ones(count)
    trials = DecisionTrials(
        *(["llr", "one"], features, np.full(2 * count, -1), is_target, indices.repeat(2)),
        *(indices, ones, ones, ones, ones),
    )
    actual = trials.fit_weights({"llr": 1, "one": 0})
    assert actual == pytest.approx({"llr": 1.5, "one": -1}, abs=0.05)


def test_calibration_limits_false_accepts_on_unseen_speakers(system):
    utterances = generate_utterances(system, 40, noise_scale=3)
    training, test = utterances[: len(utterances) // 2], utterances[len(utterances) // 2 :]
    households = list(simulate_households("site", training, clean_count=15))
    system = calibrate_system(system, households, CalibrationRecipe())
    metrics = evaluate_system(system, test).compute_metrics()
    assert metrics["named"] > 50
    assert metrics["strangers_named"] < 5


def test_threshold_rises_as_false_accept_limit_falls(system):
    utterances = generate_utterances(system, 20, noise_scale=5)
    trials = DecisionTrials.from_households(
        system, list(simulate_households("site", utterances, clean_count=10))
    )
    calibration = replace(system.calibration, weights=system.calibration.weights | {"one": 3})
    lenient, strict = (
        trials.fit_threshold(calibration, CalibrationRecipe(rate, rate)) for rate in (0.2, 0.001)
    )
    assert lenient.min_confidence < strict.min_confidence
    assert trials.find_false_accepts(strict)[trials.is_unknown].mean() <= 0.001


def test_calibration_rejects_too_few_speakers(system):
    households = list(simulate_households("site", generate_utterances(system, 9)))
    with pytest.raises(EdgeidError, match="at least 10 speakers with speech, got 9"):
        calibrate_system(system, households, CalibrationRecipe())
