"""Clustering and resegmentation, on synthetic embeddings."""

from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgeid.diarization.clustering import (
    BUILT_IN_CONFIG,
    EmbeddingSequence,
    cluster_embeddings,
    encode_one_hot,
)
from edgeid.diarization.resegmentation import (
    compute_held_out_llrs,
    resegment_speakers,
    run_forward_backward,
)
from edgeid.dsp.arrays import l2_normalize

SEEDS, SIZE = st.integers(0, 10_000), 128


def sample_embeddings(labels, seed, seconds=2):
    """Sample embeddings around orthogonal speaker directions, at a noise power of about 1."""
    noise = np.random.default_rng(seed).normal(size=(len(labels), SIZE)) / np.sqrt(SIZE)
    vectors = seconds * l2_normalize(np.eye(SIZE)[labels] + noise).astype("f4")
    return EmbeddingSequence(vectors, np.full(len(labels), seconds, "f4"), BUILT_IN_CONFIG, 2)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30), SEEDS)
def test_clustering_recovers_speakers_in_order_of_appearance(labels, seed):
    speaker_order = list(dict.fromkeys(labels))
    expected = [speaker_order.index(label) for label in labels]
    assert cluster_embeddings(sample_embeddings(labels, seed)).tolist() == expected


def test_merge_threshold_rises_with_duration():
    directions = np.array([[1, 0], [0.3, np.sqrt(1 - 0.3**2)]], "f4")
    for seconds, expected in (1, [0, 0]), (60, [0, 1]):
        durations = np.full(2, seconds, "f4")
        embeddings = EmbeddingSequence(seconds * directions, durations, BUILT_IN_CONFIG, 3)
        assert cluster_embeddings(embeddings).tolist() == expected


@given(SEEDS)
def test_held_out_llrs_match_naive_computation(seed):
    labels, groups = np.array([0, 0, 1, 1, 0, 0, 1]), np.array([0, 0, 1, 1, 2, 2, 3])
    tests = sample_embeddings(labels, seed)
    actual = compute_held_out_llrs(tests, groups, encode_one_hot(np.array([0, 1, 0, 1])))
    for index, speaker_index in np.ndindex(actual.shape):
        mask = (labels == speaker_index) & (groups != groups[index])
        cosine = l2_normalize(tests.vectors[index]) @ l2_normalize(tests.vectors[mask].sum(axis=0))
        expected = tests.compute_llrs(cosine, tests.seconds[index], tests.seconds[mask].sum())
        np.testing.assert_allclose(actual[index, speaker_index], expected, atol=1e-3)


@given(SEEDS)
def test_forward_backward_matches_path_enumeration(seed):
    rng = np.random.default_rng(seed)
    llrs, changes, priors = rng.normal(size=(4, 3)), rng.uniform(size=4), rng.dirichlet([1] * 3)
    expected, steps = np.zeros_like(llrs), np.arange(4)
    for path in map(np.array, product(range(3), repeat=4)):
        transitions = (1 - changes[1:]) * (path[1:] == path[:-1]) + changes[1:] * priors[path[1:]]
        likelihood = np.exp(llrs[steps, path].sum())
        expected[steps, path] += priors[path[0]] * transitions.prod() * likelihood
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(run_forward_backward(llrs, changes, priors), expected)


@given(SEEDS)
def test_resegmentation_corrects_wrong_label_and_spurious_speaker(seed):
    expected = np.repeat([0, 1], 8)
    initial_labels = expected.copy()
    initial_labels[[3, 12]] = 1, 2
    segment_indices = np.repeat(np.arange(16), 2)
    actual = resegment_speakers(
        sample_embeddings(expected, seed),
        sample_embeddings(expected[segment_indices], seed + 1, seconds=1),
        segment_indices,
        np.zeros(32),
        initial_labels,
    )
    assert actual.tolist() == expected[segment_indices].tolist()
