"""Compensation, fusion and score normalization, against reference implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA

from edgeid.dsp.arrays import l2_normalize
from edgeid.scoring.backend import Backend, Projection
from edgeid_trainer.estimators.compensation import (
    ScatterStatistics,
    fit_projection,
    fuse_projections,
)
from edgeid_trainer.recipe import BackendRecipe


def generate_embeddings(speaker_count=200):
    """Generate embeddings and labels. Speakers vary along axes 0 and 1, and channels along 5."""
    rng = np.random.default_rng(0)
    labels = np.arange(20 * speaker_count) // 20
    channels = rng.integers(150, size=len(labels))
    embeddings = rng.normal(size=(len(labels), 6))
    embeddings[:, :2] += 3 * rng.normal(size=(speaker_count, 2))[labels]
    embeddings[:, 5] += 4 * rng.normal(size=150)[channels]
    return embeddings, labels


def fit_chain(embeddings, labels, *chain, **options):
    scatter = ScatterStatistics.from_embeddings(embeddings, labels)
    return fit_projection(scatter, BackendRecipe(chain=chain, emphasis=0, **options))


def compute_cosines(embeddings):
    return l2_normalize(embeddings[:50]) @ l2_normalize(embeddings[:50]).T


def compute_projected_cosines(embeddings, labels, *chain, **options):
    return compute_cosines(fit_chain(embeddings, labels, *chain, **options)(embeddings))


def test_lda_wccn_spans_speaker_axes_and_whitens_within_covariance():
    embeddings, labels = generate_embeddings()
    within = ScatterStatistics.from_embeddings(embeddings, labels).within_covariance
    matrix = fit_chain(embeddings, labels, "lda", "wccn", dimensions=2).matrix.astype(float)
    assert subspace_angles(matrix, np.eye(6)[:, :2]).max() < 0.1
    np.testing.assert_allclose(matrix.T @ within @ matrix, np.eye(2), atol=0.01)


def test_lda_limits_dimensions_to_speaker_count_minus_one():
    assert fit_chain(*generate_embeddings(4), "lda", dimensions=300).matrix.shape == (6, 3)


def test_pca_matches_scikit_learn():
    embeddings, labels = generate_embeddings()
    actual = compute_projected_cosines(embeddings, labels, "pca", dimensions=3)
    np.testing.assert_allclose(actual, compute_cosines(PCA(3).fit_transform(embeddings)), atol=0.01)


def test_nap_removes_channel_axis():
    embeddings, labels = generate_embeddings()
    expected = compute_cosines((embeddings - embeddings.mean(axis=0)) @ np.diag([1, 1, 1, 1, 1, 0]))
    actual = compute_projected_cosines(embeddings, labels, "nap", nuisance=0.15)
    assert np.abs(actual - expected).mean() < 0.02


@given(st.lists(st.sampled_from(["lda", "pca", "wccn", "nap"]), max_size=4))
def test_chain_matrix_equals_sequential_steps(chain):
    embeddings, labels = generate_embeddings()
    embeddings[:, 2:5] += np.random.default_rng(1).normal(0, (2, 1.4, 0.8), (200, 3))[labels]
    embeddings *= np.array([1, 1.3, 1.6, 1.9, 2.2, 1])  # avoids repeated eigenvalues
    # After WCCN the within-speaker covariance is isotropic, so NAP's directions are arbitrary.
    chain = [step for i, step in enumerate(chain) if step != "nap" or "wccn" not in chain[:i]]
    options, expected = {"dimensions": 5, "nuisance": 0.2}, embeddings - embeddings.mean(axis=0)
    for step in chain:
        expected = expected @ fit_chain(expected, labels, step, **options).matrix
    actual = compute_projected_cosines(embeddings, labels, *chain, **options)
    assert np.abs(actual - compute_cosines(expected)).mean() < 0.02


def test_score_fusion_equals_weighted_sum_of_subspace_scores():
    embeddings, labels = generate_embeddings()
    first, second = (
        compute_projected_cosines(half, labels, "wccn") for half in np.hsplit(embeddings, 2)
    )
    fused = compute_projected_cosines(embeddings, labels, "wccn", fusion="scores", first_share=0.3)
    np.testing.assert_allclose(fused, 0.3 * first + 0.7 * second, atol=0.005)


def test_fuse_projections_equals_score_fusion():
    embeddings, labels = generate_embeddings()
    projections = (fit_chain(half, labels, "wccn") for half in np.hsplit(embeddings, 2))
    actual = compute_cosines(fuse_projections(*projections, 0.3)(embeddings))
    expected = compute_projected_cosines(
        embeddings, labels, "wccn", fusion="scores", first_share=0.3
    )
    np.testing.assert_allclose(actual, expected, atol=0.005)


def test_feature_fusion_of_duplicate_subspaces_preserves_scores():
    embeddings, labels = generate_embeddings()
    expected = compute_projected_cosines(embeddings, labels, "wccn")
    actual = compute_projected_cosines(np.hstack((embeddings, embeddings)), labels, "wccn")
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("kind", ["none", "z", "t", "zt", "adaptive"])
def test_score_normalization_matches_definition(rng, kind):
    test, speaker, *cohort = l2_normalize(rng.normal(size=(32, 8))).astype("f4")

    def standardize_score(score, cohort_scores):
        return (score - np.mean(cohort_scores)) / np.std(cohort_scores)

    def compute_z_norm(model):
        return standardize_score(test @ model, [model @ c for c in cohort if c is not model])

    top_scores = [sorted(side @ c for c in cohort)[-10:] for side in (test, speaker)]
    expected = {
        "none": test @ speaker,
        "z": compute_z_norm(speaker),
        "t": standardize_score(test @ speaker, [test @ c for c in cohort]),
        "zt": standardize_score(compute_z_norm(speaker), [compute_z_norm(c) for c in cohort]),
        "adaptive": np.mean([standardize_score(test @ speaker, scores) for scores in top_scores]),
    }
    backend = Backend(Projection(np.zeros(8), np.eye(8)), np.array(cohort), 10, kind)
    actual = backend.compute_scores(test[None], speaker[None])[0, 0]
    assert actual == pytest.approx(expected[kind], abs=1e-3)
