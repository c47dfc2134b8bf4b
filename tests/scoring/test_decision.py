import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeid.scoring.decision import (
    compute_posteriors,
    make_decision,
)
from edgeid.scoring.embeddings import PooledEmbedding

DURATIONS, THRESHOLDS = st.floats(0.3, 300), st.floats(0.5, 0.995)


def decide_from_llrs(llrs, seconds=1.5, threshold=0.9, narrowband_seconds=0):
    names, embedding = (
        ["Ada", "Ben"][: len(llrs)],
        PooledEmbedding(np.ones(2), seconds, narrowband_seconds),
    )
    return make_decision(names, np.zeros(len(llrs)), np.array(llrs, float), embedding, threshold)


@pytest.mark.parametrize(
    ("llrs", "options", "speaker", "reason"),
    [
        ([-5, 8], {}, "Ben", None),
        ([-5, 8], {"seconds": 0.2}, None, "too_short"),
        ([-5, 8], {"narrowband_seconds": 0.4}, "Ben", None),
        ([-5, 8], {"narrowband_seconds": 0.6}, None, "narrowband"),
        ([8, 8], {}, None, "ambiguous"),
        ([-5, 2], {}, None, "uncertain"),
        ([-5, 0], {}, None, "unknown_voice"),
        ([-5, 4], {}, "Ben", None),
        ([-5, 4], {"seconds": 20}, "Ben", None),
    ],
)
def test_decision_has_expected_speaker_or_reason(llrs, options, speaker, reason):
    decision = decide_from_llrs(llrs, **options)
    assert (decision.speaker, decision.reason) == (speaker, reason)


def test_speaker_and_confidence_come_from_llrs_not_scores():
    scores, llrs = np.array([5.0, 4.0]), np.array([0.0, 6.0])
    decision = make_decision(["Ada", "Ben"], scores, llrs, PooledEmbedding(np.ones(2), 3), 0.9)
    assert (decision.speaker, decision.confidence) == ("Ben", compute_posteriors(llrs)[1])


@given(st.lists(st.floats(-200, 200), min_size=1, max_size=50))
def test_posteriors_are_valid_and_decrease_as_speakers_are_added(llrs):
    before, after = compute_posteriors(np.array(llrs)), compute_posteriors(np.array([*llrs, 0]))
    assert (before >= 0).all()
    assert before.sum() <= 1 + 1e-9
    assert (after[:-1] <= before + 1e-12).all()


@given(THRESHOLDS, DURATIONS)
def test_speaker_is_accepted_just_above_required_confidence_and_not_below(threshold, seconds):
    boundary_llr = math.log(2 * threshold / (1 - threshold))  # one speaker has prior odds of 1/2
    above = decide_from_llrs([boundary_llr + 1e-6], seconds, threshold)
    below = decide_from_llrs([boundary_llr - 1e-6], seconds, threshold)
    assert (above.speaker, below.speaker) == ("Ada", None)
    assert below.confidence < below.required_confidence == threshold < above.confidence


@pytest.mark.parametrize("options", [{"seconds": 0.2}, {"narrowband_seconds": 1.5}])
def test_required_confidence_is_none_when_no_confidence_suffices(options):
    assert decide_from_llrs([30], **options).required_confidence is None
