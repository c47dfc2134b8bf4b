from itertools import combinations

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.svm import SVC

from edgeid.dsp.arrays import l2_normalize
from edgeid.embedding.gmm import Gmm
from edgeid_trainer.study import classifiers


@pytest.fixture
def dataset(rng):
    """20 enrollment vectors for each of five speakers, their labels, and one test per speaker."""
    means, labels = rng.normal(size=(5, 12)), np.arange(100) // 20
    enrollment, tests = (
        l2_normalize(m + 0.4 * rng.normal(size=m.shape)) for m in (means[labels], means)
    )
    return enrollment, labels, tests


def test_svm_counts_one_against_one_votes(dataset):
    enrollment, labels, tests = dataset
    votes = np.zeros((5, 5))
    for pair in combinations(range(5), 2):
        mask = np.isin(labels, pair)
        predicted = SVC(kernel="linear").fit(enrollment[mask], labels[mask]).predict(tests)
        votes[range(5), predicted] += 1
    np.testing.assert_array_equal(classifiers.fit_svm(enrollment, labels)(tests).round(), votes)


def test_quantizer_with_oversized_codebook_is_nearest_neighbor(dataset):
    enrollment, labels, tests = dataset
    distances = np.square(tests[:, None] - enrollment).sum(axis=2).reshape(5, 5, 20)
    scores = classifiers.fit_quantizer(enrollment, labels, 64)(tests)
    np.testing.assert_allclose(scores, -distances.min(axis=2))


def test_quantizer_with_small_codebook_identifies_speakers(dataset):
    enrollment, labels, tests = dataset
    assert len(classifiers.fit_codebook(enrollment[:20], 4)) == 4
    scores = classifiers.fit_quantizer(enrollment, labels, 4)(tests)
    assert scores.argmax(axis=1).tolist() == [0, 1, 2, 3, 4]


def test_gaussian_likelihoods_match_scipy(dataset):
    enrollment, labels, tests = dataset
    by_speaker = enrollment.reshape(5, 20, -1)
    means, deviations = by_speaker.mean(axis=1), np.sqrt(by_speaker.var(axis=1).mean(axis=0))
    expected = norm.logpdf(tests[:, None], means, deviations).sum(axis=2)
    np.testing.assert_allclose(classifiers.fit_gaussians(enrollment, labels)(tests), expected, 1e-4)


def test_map_adapted_gmm_likelihoods_match_scipy(dataset):
    enrollment, _, tests = dataset
    by_speaker = enrollment.reshape(5, 20, -1)
    ubm = Gmm(np.ones(1), np.zeros((1, 12)), np.ones((1, 12)))
    adapted_means = by_speaker.mean(axis=1) * 20 / (20 + 16)
    expected = norm.logpdf(tests[:, None], adapted_means).sum(axis=2).mean(axis=0)
    [actual] = classifiers.fit_gmm(ubm, list(by_speaker), np.arange(5), relevance=16)([tests])
    np.testing.assert_allclose(actual, expected)


def test_z_norm_excludes_target_speaker_from_cohort(dataset):
    enrollment, labels, _ = dataset
    scores = classifiers.fit_cosine(enrollment, labels, "z")(enrollment[20:])[:, 0]
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=1e-6)
