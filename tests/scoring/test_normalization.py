import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeid.dsp.arrays import l2_normalize
from edgeid.scoring.backend import Projection
from edgeid.scoring.normalization import Moments, normalize_scores

SEEDS = st.integers(0, 10_000)


@given(SEEDS)
def test_moments_match_numpy(seed):
    scores = np.random.default_rng(seed).normal(size=(3, 20))
    np.testing.assert_allclose(
        Moments.from_scores(scores), (scores.mean(1), scores.std(1)), atol=1e-5
    )


@pytest.mark.parametrize(
    ("method", "expected"),
    [("none", [5, 9]), ("z", [2, 1]), ("t", [1, 2]), ("zt", [0.25, 0]), ("adaptive", [1.5, 1.5])],
)
def test_normalization_matches_definition(method, expected):
    test_moments = Moments(np.array([1]), np.array([4]))
    enrollment_moments = Moments(np.array([3, 1]), np.array([1, 8]))
    actual = normalize_scores(np.array([[5, 9]]), method, test_moments, enrollment_moments)
    assert actual.tolist() == [expected]


@given(SEEDS, st.floats(0.1, 0.9))
def test_fused_projection_gives_weighted_sum_of_cosines(seed, weight):
    vectors = np.random.default_rng(seed).normal(size=(2, 8))
    first, second = Projection(np.zeros(8), np.eye(8), (3, weight))(vectors)
    head_cosine, tail_cosine = (np.dot(*l2_normalize(part)) for part in np.hsplit(vectors, [3]))
    assert first @ second == pytest.approx(weight * head_cosine + (1 - weight) * tail_cosine)
