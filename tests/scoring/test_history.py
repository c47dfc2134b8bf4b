import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeid.dsp.arrays import l2_normalize
from edgeid.scoring.backend import Projection
from edgeid.scoring.comparison import TYPICAL_PLDA, Channel, Comparison, Points
from edgeid.scoring.history import LIFETIME_SAMPLES, MAX_TURNS, History, PastTurn

BASIS = np.eye(64, dtype="f4")


def build_history(vectors):
    comparison = Comparison(Projection.create_identity(64), TYPICAL_PLDA)
    history = History(comparison, Channel(np.zeros(64, "f4"), 0))
    for position, vector in enumerate(vectors):
        history = history.add_turn(PastTurn(vector, 3, 0, position))
    return history


def test_repeated_speaker_counts_once_in_the_channel():
    channel = build_history([BASIS[0]] * 50 + [BASIS[1]]).channel
    np.testing.assert_allclose(channel.vector_sum, BASIS[0] + BASIS[1], atol=1e-6)
    assert channel.speaker_count == pytest.approx(2)


def test_history_keeps_only_latest_turns():
    history = build_history([BASIS[0]] * (MAX_TURNS + 5))
    assert [turn.position for turn in history.turns] == list(range(5, MAX_TURNS + 5))


def test_expiry_drops_old_turns_without_modifying_original():
    history = build_history([BASIS[0]] * 50)
    assert history.drop_expired_turns(LIFETIME_SAMPLES) is history
    assert len(history.drop_expired_turns(LIFETIME_SAMPLES + 40).turns) == 10
    assert len(history.turns) == 50


def test_neighbors_pool_only_turns_of_the_same_speaker():
    history = build_history(BASIS[[0, 1, 0, 2]])
    neighbors, posterior = history.find_neighbors(Points(BASIS[0], 1.0))
    assert neighbors.vectors @ BASIS[0] > 0.999 and posterior > 0.99
    assert neighbors.seconds == pytest.approx(6, abs=0.01)
    assert history.find_neighbors(Points(BASIS[3], 3.0))[1] < 0.1


def test_channel_estimate_removes_shared_offset():
    vectors = l2_normalize(BASIS[1:31] + 0.7 * BASIS[0])
    vector_sum, speaker_count = build_history(vectors[2:]).channel
    offset = TYPICAL_PLDA.compute_channel_weight(speaker_count) * vector_sum
    first, second = l2_normalize(vectors[:2] - offset)
    assert vectors[0] @ vectors[1] > 0.3
    assert abs(first @ second) < 0.05


@given(st.integers(0, 10_000))
def test_channel_is_independent_of_turn_order(seed):
    rng = np.random.default_rng(seed)
    vectors = l2_normalize(rng.normal(size=(4, 64)).astype("f4"))[rng.integers(4, size=10)]
    actual, expected = build_history(rng.permutation(vectors)), build_history(vectors)
    np.testing.assert_allclose(actual.channel.vector_sum, expected.channel.vector_sum, atol=1e-5)
