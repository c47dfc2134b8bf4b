import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from edgeid.dsp.chunker import extract_chunks
from edgeid.dsp.features import compute_features
from edgeid.embedding.gmm import Gmm
from edgeid.embedding.ivector import (
    IvectorEmbedder,
    TotalVariabilityModel,
    pack_triangles,
    unpack_triangles,
)
from edgeid_trainer.estimators.variability import BaumWelchAccumulator, estimate_ivectors


@pytest.fixture(scope="module")
def chunk(model, corpus):
    return next(extract_chunks(model.vad, [corpus.get_speech("Ben", 3)]))


@given(st.integers(0, 10_000))
def test_gmm_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    gmm = Gmm(rng.dirichlet(np.ones(4)), rng.normal(size=(4, 3)), rng.uniform(0.5, 2, (4, 3)))
    points = rng.normal(size=(20, 3))
    densities = np.column_stack(
        [
            weight * multivariate_normal(mean, variance).pdf(points)
            for weight, mean, variance in zip(gmm.weights, gmm.means, gmm.variances, strict=True)
        ]
    )
    np.testing.assert_allclose(gmm.compute_log_densities(points), np.log(densities))
    expected = densities / densities.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(gmm.compute_posteriors(points), expected, atol=1e-9)


def test_unpack_inverts_pack_for_symmetric_matrices(rng):
    matrices = rng.normal(size=(3, 5, 5))
    matrices += matrices.mT
    np.testing.assert_array_equal(unpack_triangles(pack_triangles(matrices), 5), matrices)


@pytest.mark.parametrize("kinds", [["pca"], ["pca", "ppca"]])
def test_runtime_extraction_matches_trainer(model, chunk, kinds):
    ubm_model, [stored_subspace] = astuple(model.get_system("ivector").embedder)
    subspaces = [TotalVariabilityModel(kind, stored_subspace.variability) for kind in kinds]
    statistics = BaumWelchAccumulator(ubm_model)(
        [compute_features(chunk.frames, chunk.is_speech, ubm_model.features)]
    )
    expected = np.hstack([estimate_ivectors([statistics], subspace)[0] for subspace in subspaces])
    actual = IvectorEmbedder(ubm_model, subspaces).embed_chunk(chunk).vector
    assert np.linalg.norm(actual - expected) < 0.01 * np.linalg.norm(expected)


def test_fast_extraction_matches_supervector_formula(model, chunk):
    embedder = model.get_system("ivector").embedder
    ubm_model, variability = embedder.ubm_model, embedder.subspaces[0].variability
    speech_features = compute_features(chunk.frames, chunk.is_speech, ubm_model.features)
    alignment = ubm_model.ubm.compute_posteriors(speech_features, ubm_model.posterior_scale)
    gaussian_count, feature_size, rank = variability.shape

    whiteners = [ubm_model.unpack_whitener(index).astype(float) for index in range(gaussian_count)]
    loadings = np.vstack(list(map(np.linalg.solve, whiteners, variability.astype(float))))
    projection = loadings.T @ block_diag(*(whitener.T @ whitener for whitener in whiteners))
    counts = np.repeat(alignment.sum(axis=0), feature_size)
    first_order = np.concatenate(
        [
            weights @ (speech_features - mean)
            for weights, mean in zip(alignment.T, ubm_model.means, strict=True)
        ]
    )
    precision = np.eye(rank) + projection * counts @ loadings
    expected = np.linalg.solve(precision, projection @ first_order)
    assert np.linalg.norm(embedder.embed_chunk(chunk).vector - expected) < 0.01 * np.linalg.norm(
        expected
    )
