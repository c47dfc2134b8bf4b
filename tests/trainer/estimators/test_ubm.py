"""UBM estimation and MAP adaptation, on synthetic clusters."""

import numpy as np
import pytest
from scipy.special import logsumexp

from edgeid.dsp.features import FeatureSettings
from edgeid.embedding.gmm import Gmm
from edgeid.errors import EdgeidError
from edgeid_trainer.estimators.clustering import compute_fuzzy_memberships
from edgeid_trainer.estimators.ubm import (
    adapt_means,
    compute_supervector,
    fit_ubm,
    initialize_gmm,
    run_em_step,
)
from edgeid_trainer.recipe import UbmRecipe

CENTROIDS = np.array([[-6, 0], [6, 1], [0, 8], [1, -8]])
FEATURE_SETTINGS = FeatureSettings(4, 2, 0, 2, voice_source=False)


def generate_clusters(rng):
    labels = rng.integers(4, size=4000)
    return (CENTROIDS[labels] + rng.normal(size=(4000, 2))).astype("f4"), labels


@pytest.mark.parametrize("method", ["random", "lbg", "lbg-fuzzy"])
def test_em_increases_likelihood_to_that_of_true_mixture(rng, method):
    frames, _ = generate_clusters(rng)
    gaussian_count = 12 if method == "random" else 4  # 4 random frames often miss a cluster
    gmm, log_likelihoods = initialize_gmm(frames, gaussian_count, method, rng), []
    for _ in range(5):
        log_likelihoods.append(logsumexp(gmm.compute_log_densities(frames), axis=1).mean())
        gmm = run_em_step(frames, gmm.compute_posteriors, gaussian_count)
    assert (np.diff(log_likelihoods) > -1e-5).all()
    assert log_likelihoods[-1] == pytest.approx(-np.log(4 * 2 * np.pi * np.e), abs=0.05)


def test_fuzzy_memberships_match_definition(rng):
    points, centroids = rng.normal(size=(30, 8)), rng.normal(size=(5, 8))
    distances = ((points[:, None] - centroids) ** 2).sum(axis=2)
    expected = 1 / ((distances[:, :, None] / distances[:, None, :]) ** 10).sum(axis=2)
    np.testing.assert_allclose(compute_fuzzy_memberships(points, centroids), expected, atol=1e-6)


@pytest.mark.parametrize("covariance_type", ["full", "diagonal"])
def test_fit_ubm_by_sex_recovers_means_and_covariances(rng, covariance_type):
    points, labels = generate_clusters(rng)
    correlated = rng.normal(size=(4000, 1)) + 0.5 * rng.normal(size=(4000, 2))
    frames = np.hstack((points, rng.normal(size=(4000, 2)), correlated)).astype("f4")
    recipe = UbmRecipe(4, by_sex=True, covariance=covariance_type, posterior_scale=1)
    ubm_model = fit_ubm(frames, np.where(labels % 2, "m", "f"), FEATURE_SETTINGS, recipe, rng)
    clusters = np.linalg.norm(ubm_model.means[:, None, :2] - CENTROIDS, axis=2).argmin(axis=1)
    assert ({*clusters[:2]}, {*clusters[2:]}) == ({0, 2}, {1, 3})
    covariance = np.linalg.inv(ubm_model.unpack_whitener(0).T @ ubm_model.unpack_whitener(0))[
        4:, 4:
    ]
    off_diagonal = float(covariance_type == "full")
    np.testing.assert_allclose(covariance, [[1.25, off_diagonal], [off_diagonal, 1.25]], atol=0.15)


@pytest.mark.parametrize(
    ("recipe", "expected_message"),
    [(UbmRecipe(8), "at least 160 speech frames, got 100"), (UbmRecipe(4, by_sex=True), "0 male")],
)
def test_fit_ubm_rejects_too_few_frames(rng, recipe, expected_message):
    with pytest.raises(EdgeidError, match=expected_message):
        fit_ubm(np.zeros((100, 6)), np.full(100, "f"), FEATURE_SETTINGS, recipe, rng)


def test_map_adaptation_and_supervector_match_definitions(rng):
    frames = generate_clusters(rng)[0][:50]
    prior = Gmm(np.full(4, 0.25), CENTROIDS + 0.5, np.full((4, 2), 2.0))
    posteriors = prior.compute_posteriors(frames)
    counts = posteriors.sum(axis=0)[:, None]
    alpha = counts / (counts + 16)
    expected_means = alpha * (posteriors.T @ frames / counts) + (1 - alpha) * prior.means
    adapted = adapt_means(prior, frames, 16)
    np.testing.assert_allclose(adapted.means, expected_means)
    divergence = (0.25 * (expected_means - prior.means) ** 2 / 2).sum()
    assert np.square(compute_supervector(prior, adapted)).sum() == pytest.approx(divergence)
