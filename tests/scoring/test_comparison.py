import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeid.dsp.arrays import l2_normalize
from edgeid.scoring.backend import Projection
from edgeid.scoring.comparison import TYPICAL_PLDA, Channel, Comparison, Points

SIZE, SEEDS = 16, st.integers(0, 10_000)
COMPARISON = Comparison(Projection.create_identity(SIZE), TYPICAL_PLDA)
NO_CHANNEL = Channel(np.zeros(SIZE), 0)


def sample_points(rng, count):
    return Points(l2_normalize(rng.normal(size=(count, SIZE))), rng.uniform(0.3, 6, count))


def sample_channel(rng):
    count = int(rng.integers(8))
    return Channel(sample_points(rng, count).vectors.sum(axis=0), count)


def compute_llr(cosine, seconds=2.0, *, shares_session=False, channel=NO_CHANNEL):
    first, second = np.eye(SIZE)[:2]
    second = cosine * first + np.sqrt(1 - cosine**2) * second
    points = Points(first, seconds), Points(second, seconds)
    return COMPARISON.compare_points(*points, channel, shares_session=shares_session)


@given(SEEDS, st.booleans())
def test_llr_matches_explicit_channel_posterior(seed, shares_session):
    rng, plda = np.random.default_rng(seed), TYPICAL_PLDA
    points, channel = sample_points(rng, 2), sample_channel(rng)
    variance = 1 / (1 / plda.channel + channel.speaker_count / (1 + plda.session))
    first, second = l2_normalize(
        points.vectors - variance * channel.vector_sum / (1 + plda.session)
    )
    total = np.sqrt(np.prod(1 + plda.session + variance + plda.noise / points.seconds))
    floor, gain = variance / total, (1 + shares_session * plda.session) / total
    expected = plda.scale * (first @ second - floor - plda.boundary * gain)
    actual = COMPARISON.compare_points(
        points.select(0), points.select(1), channel, shares_session=shares_session
    )
    assert actual == pytest.approx(expected)


@given(SEEDS)
def test_all_pairs_are_symmetric_and_match_single_comparisons(seed):
    rng = np.random.default_rng(seed)
    points, channel = sample_points(rng, 5), sample_channel(rng)
    llrs = COMPARISON.compare_all_pairs(points, channel)
    expected = COMPARISON.compare_points(points, points.select(2), channel, shares_session=True)
    np.testing.assert_allclose(llrs, llrs.T, atol=1e-9)
    np.testing.assert_allclose(llrs[2], expected, atol=1e-9)


def test_cosine_is_worth_less_within_a_session_and_more_on_a_known_channel():
    known_channel = Channel(np.zeros(SIZE), 10)
    assert compute_llr(0.4, shares_session=True) < compute_llr(0.4)
    assert compute_llr(0.4) < compute_llr(0.4, channel=known_channel)


def test_llr_of_long_speech_does_not_depend_on_its_duration():
    assert compute_llr(0.4, 6) == compute_llr(0.4, 600)


def test_shared_offset_is_discounted_once_other_speakers_reveal_it():
    vectors = l2_normalize(np.eye(SIZE)[1:] + np.eye(SIZE)[0])
    first, second = (Points(vector, 3.0) for vector in vectors[:2])
    channel = Channel(vectors[2:].sum(axis=0), len(vectors) - 2)
    assert COMPARISON.compare_points(first, second, NO_CHANNEL, shares_session=True) > 2
    assert COMPARISON.compare_points(first, second, channel, shares_session=True) < 0
