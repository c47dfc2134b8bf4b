"""Total variability estimation, on statistics generated from a known matrix."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles

from edgeid.embedding.ivector import TotalVariabilityModel
from edgeid_trainer.estimators.variability import (
    WhitenedStatistics,
    estimate_ivectors,
    initialize_matrix,
    rebatch_statistics,
    run_e_step,
    run_m_step,
)
from edgeid_trainer.recipe import VariabilityRecipe


@pytest.fixture
def true_matrix(rng):
    return rng.normal(size=(6, 5, 3))


@pytest.fixture
def statistics(rng, true_matrix):
    counts = rng.uniform(1, 20, (600, 6))
    offsets = counts[..., None] * np.einsum("cdr,er->ecd", true_matrix, rng.normal(size=(600, 3)))
    offsets += np.sqrt(counts)[..., None] * rng.normal(size=offsets.shape)
    return WhitenedStatistics(counts.astype("f4"), offsets.reshape(600, -1).astype("f2"))


@pytest.mark.parametrize("start", ["random", "supervectors"])
@pytest.mark.parametrize("kind", ["ppca", "pca"])
def test_em_increases_likelihood_and_recovers_subspace(true_matrix, statistics, kind, start):
    matrix = initialize_matrix(statistics, VariabilityRecipe(rank=3, start=start), 0)
    subspace, log_likelihoods = TotalVariabilityModel(kind, matrix), []
    for _ in range(8):
        expectations = run_e_step([statistics], subspace)
        log_likelihoods.append(expectations.log_likelihood)
        subspace = run_m_step(expectations, kind)
    assert (np.diff(log_likelihoods) > -1e-3 * log_likelihoods[-1]).all()
    basis = subspace.variability.reshape(-1, 3).astype(float)
    assert subspace_angles(basis, true_matrix.reshape(-1, 3)).max() < 0.05


def test_pca_estimate_is_least_squares_without_prior(true_matrix, statistics):
    weights = np.repeat(statistics.counts[0], 5) ** 0.5
    design, targets = true_matrix.reshape(-1, 3) * weights[:, None], statistics.offsets[0] / weights
    short = WhitenedStatistics(statistics.counts / 256, statistics.offsets.astype("f4") / 256)
    pca, ppca = (TotalVariabilityModel(kind, true_matrix) for kind in ("pca", "ppca"))
    actual = estimate_ivectors([statistics], pca)
    np.testing.assert_allclose(actual[0], np.linalg.lstsq(design, targets)[0], atol=0.06)
    np.testing.assert_allclose(estimate_ivectors([short], pca), actual, atol=1e-3)
    assert estimate_ivectors([short], ppca).std() < 0.7 * actual.std()


def test_pca_estimate_is_stable_with_low_occupancy_gaussians(rng):
    matrix, counts = rng.normal(size=(6, 5, 20)), np.tile([100, *[1e-3] * 5], (50, 1))
    offsets = counts[..., None] * (matrix @ rng.normal(size=20))
    offsets += np.sqrt(counts)[..., None] * rng.normal(size=offsets.shape)
    statistics = WhitenedStatistics(counts.astype("f4"), offsets.reshape(50, -1))
    precision = np.einsum("c,cdr,cds->rs", counts[0], matrix, matrix)
    unregularized = np.linalg.solve(precision, (statistics.offsets @ matrix.reshape(-1, 20)).T).T
    regularized = estimate_ivectors([statistics], TotalVariabilityModel("pca", matrix))
    assert regularized.std(axis=0).max() < 0.1
    assert unregularized.std(axis=0).min() > 3


def test_expectations_add_across_batches(true_matrix, statistics):
    first, second, total = (
        run_e_step([batch], TotalVariabilityModel("ppca", true_matrix))
        for batch in (*rebatch_statistics([statistics], 501), statistics)
    )
    actual, expected = (run_m_step(sums, "ppca").variability for sums in (first + second, total))
    # The sign of an eigenvector is arbitrary.
    np.testing.assert_allclose(np.abs(actual), np.abs(expected), atol=5e-3)


def test_sum_groups_adds_consecutive_examples(statistics):
    groups = statistics.sum_groups(7)
    assert len(groups.counts) == 86
    np.testing.assert_allclose(groups.counts[1], statistics.counts[7:14].sum(axis=0), rtol=1e-5)
    last_group = statistics.offsets[595:].sum(axis=0, dtype="f4")
    np.testing.assert_allclose(groups.offsets[-1], last_group, rtol=1e-4)
