import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeid.scoring.decision import create_empty_decision, make_decision
from edgeid.scoring.embeddings import PooledEmbedding
from edgeid.streaming.events import Identity
from edgeid.streaming.misses import format_miss


def make_identity(llr, seconds, *, threshold=0.9, recommends_campplus=False):
    llrs, speech = np.array([llr - 9, llr]), PooledEmbedding(np.ones(2), seconds)
    decision = make_decision(["Ada", "Ben"], llrs, llrs, speech, threshold)
    return Identity.from_decision(decision, recommends_campplus=recommends_campplus)


@pytest.mark.parametrize(
    ("seconds", "recommends_campplus", "expected"),
    [
        (0.2, True, "speak_longer"),
        (1, True, "speak_longer"),
        (4, True, "add_campplus"),
        (4, False, "add_recording"),
    ],
)
def test_hint_depends_on_duration_and_model(seconds, recommends_campplus, expected):
    identity = make_identity(2, seconds, recommends_campplus=recommends_campplus)
    assert (identity.speaker, identity.closest, identity.hint) == (None, "Ben", expected)


@given(st.floats(-12, 12), st.floats(0.3, 300), st.floats(0.5, 0.99))
def test_displayed_confidence_is_below_displayed_requirement(llr, seconds, threshold):
    identity = make_identity(llr, seconds, threshold=threshold)
    if identity.speaker:
        assert format_miss(identity) is None and identity.closest is None
    else:
        actual, required = map(float, re.findall(r"([\d.]+)%", format_miss(identity)))
        assert actual < required <= 100
        assert required / 100 == pytest.approx(identity.required_confidence, abs=0.01)


def test_result_without_speech_has_no_closest_speaker():
    assert format_miss(Identity.from_decision(create_empty_decision("no_speech"))) == "no speech"
