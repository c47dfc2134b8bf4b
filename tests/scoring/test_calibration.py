import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeid.scoring.features import TYPICAL_WEIGHTS, combine_features
from edgeid.scoring.scorer import Scorer
from tests.support.synthetic_system import ADA, build_embedding, build_speakers, build_system

CALIBRATION = build_system().calibration


def test_llr_is_weighted_sum_of_features():
    actual = combine_features({"llr": 2, "one": -1}, {"llr": np.array([0.5, 3]), "one": 1})
    assert actual.tolist() == [0, 5]


def test_scorer_computes_exactly_the_declared_features():
    system = build_system()
    _, features = Scorer(system, build_speakers(system)).compute_features(build_embedding(ADA))
    assert features.keys() == TYPICAL_WEIGHTS.keys()


@given(st.floats(0.1, 600), st.floats(0, 600), st.none() | st.floats(0.5, 0.999))
def test_threshold_never_rises_with_more_speech(seconds, extra_seconds, min_confidence):
    first, second = (
        CALIBRATION.compute_threshold(duration, min_confidence)
        for duration in (seconds, seconds + extra_seconds)
    )
    assert first + 1e-12 >= second >= (min_confidence or CALIBRATION.min_confidence) - 1e-12


def test_threshold_runs_from_early_confidence_to_min_confidence():
    assert CALIBRATION.compute_threshold(0.4) == pytest.approx(CALIBRATION.early_confidence)
    assert CALIBRATION.compute_threshold(1e6) == pytest.approx(CALIBRATION.min_confidence)
