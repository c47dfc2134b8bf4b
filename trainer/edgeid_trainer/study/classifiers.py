"""Liu and Guan's classifiers.

Each `fit_*` function enrolls all speakers and returns a scoring function. That maps tests to
(tests, speakers) scores, whose argmax is the prediction. `labels` holds the zero-based speaker
index of each enrollment segment.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from sklearn.svm import SVC

from edgeid.dsp.arrays import Array, l2_normalize
from edgeid.embedding.gmm import Gmm
from edgeid.scoring.normalization import Moments, Normalization, normalize_scores
from edgeid_trainer.estimators.clustering import (
    compute_hard_memberships,
    compute_squared_distances,
    fit_lbg_codebook,
)
from edgeid_trainer.estimators.compensation import compute_group_means
from edgeid_trainer.estimators.ubm import adapt_means, compute_supervector
from edgeid_trainer.recipe import Recipe

type ScoringFunction[Tests] = Callable[[Tests], Array]


class Segments(NamedTuple):
    features: list[Array]  # each (frames, D)
    vectors: Array  # (segments, K) projected unit i-vectors


def fit_classifier(
    recipe: Recipe, ubm: Gmm, enrollment: Segments, labels: Array
) -> ScoringFunction[Segments]:
    """Fit the classifier that `recipe.decision.method` selects."""
    relevance, normalization = recipe.decision.relevance, recipe.backend.normalisation

    def compute_supervectors(segments: Segments) -> Array:
        models = (adapt_means(ubm, frames, relevance) for frames in segments.features)
        return l2_normalize(np.array([compute_supervector(ubm, model) for model in models]))

    match recipe.decision.method:
        case "gmm":
            score_features = fit_gmm(ubm, enrollment.features, labels, relevance)
            return lambda tests: score_features(tests.features)
        case "supervector":
            score_supervectors = fit_cosine(compute_supervectors(enrollment), labels, normalization)
            return lambda tests: score_supervectors(compute_supervectors(tests))
        case "cosine":
            score_vectors = fit_cosine(enrollment.vectors, labels, normalization)
        case "svm":
            score_vectors = fit_svm(enrollment.vectors, labels)
        case "vq":
            score_vectors = fit_quantizer(enrollment.vectors, labels, recipe.decision.codebook)
        case "likelihood":
            score_vectors = fit_gaussians(enrollment.vectors, labels)
    return lambda tests: score_vectors(tests.vectors)


def fit_cosine(
    vectors: Array, labels: Array, normalization: Normalization
) -> ScoringFunction[Array]:
    """Score by the cosine with each speaker's mean.

    The Z-norm cohort is the other speakers' segments. The T-norm cohort is all speaker means.
    """
    speaker_means = l2_normalize(compute_group_means(vectors, labels)[0])
    impostor_scores = [vectors[labels != label] @ mean for label, mean in enumerate(speaker_means)]
    speaker_moments = Moments(
        np.array([scores.mean() for scores in impostor_scores]),
        np.array([scores.std() for scores in impostor_scores]),
    )

    def score_tests(tests: Array) -> Array:
        cosines = tests @ speaker_means.T
        cohort_scores = (
            speaker_moments.standardize_columns(cosines) if normalization == "zt" else cosines
        )
        return normalize_scores(
            cosines, normalization, Moments.from_scores(cohort_scores), speaker_moments
        )

    return score_tests


def fit_svm(vectors: Array, labels: Array) -> ScoringFunction[Array]:
    """Score by LIBSVM's one-against-one votes, with ties broken by the margins."""
    svm = SVC(kernel="linear").fit(vectors, labels)
    score_tests: ScoringFunction[Array] = svm.decision_function
    return score_tests


def fit_quantizer(vectors: Array, labels: Array, codebook_size: int) -> ScoringFunction[Array]:
    """Score by the negative distortion under each speaker's VQ codebook."""
    codebooks = [
        fit_codebook(vectors[labels == label], codebook_size) for label in np.unique(labels)
    ]
    return lambda tests: np.column_stack(
        [-compute_squared_distances(tests, codebook).min(axis=1) for codebook in codebooks]
    )


def fit_codebook(vectors: Array, size: int) -> Array:
    """Return up to `size` centroids. If there are no more `vectors` than that, return them."""
    if len(vectors) <= size:
        return vectors
    centroids = fit_lbg_codebook(vectors, size, np.random.default_rng(0))
    nonempty_centroids: Array = centroids[compute_hard_memberships(vectors, centroids).any(axis=0)]
    return nonempty_centroids


def fit_gaussians(vectors: Array, labels: Array) -> ScoringFunction[Array]:
    """Score by one Gaussian per speaker. Variances are tied: 40 vectors cannot estimate them."""
    means, speaker_indices = compute_group_means(vectors, labels)
    variances = np.broadcast_to((vectors - means[speaker_indices]).var(axis=0) + 1e-8, means.shape)
    return Gmm(np.ones(len(means)), means, variances).compute_log_densities


def fit_gmm(
    ubm: Gmm, segments: list[Array], labels: Array, relevance: float
) -> ScoringFunction[list[Array]]:
    """Score by the mean frame log likelihood under each speaker's MAP-adapted GMM."""
    models = []
    for label in np.unique(labels):
        speaker_frames = np.vstack([segments[index] for index in np.flatnonzero(labels == label)])
        models.append(adapt_means(ubm, speaker_frames, relevance))

    def score_segment(frames: Array) -> Array:
        log_densities = np.array([model.compute_log_densities(frames) for model in models])
        log_likelihoods: Array = logsumexp(log_densities, axis=2).mean(axis=1)
        return log_likelihoods

    return lambda tests: np.array([score_segment(frames) for frames in tests])
