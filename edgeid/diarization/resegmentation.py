"""Assigns each subsegment to a speaker, with a hidden Markov model whose states are the clusters.

N is the number of segments, M of subsegments, and S of speakers. A subsegment is scored by its own
embedding and by its segment's, each against a speaker model that leaves that segment out. Speaker
models and assignments are estimated alternately, and speakers with too little speech are pruned.
"""

import numpy as np

from edgeid.diarization.clustering import EmbeddingSequence, cluster_embeddings, encode_one_hot
from edgeid.dsp.arrays import Array, l2_normalize

_ITERATIONS = 4
_SEGMENT_WEIGHT = 0.4  # below 1, because its subsegments cover the same audio
_MIN_SPEAKER_SECONDS = 1.0  # less is more likely laughter or overlap than another speaker
_PRIOR_SECONDS = 10  # smooths the priors of speakers with little speech
# The probability of redrawing the speaker from the prior, by the gap before a subsegment.
_GAP_SECONDS, _CHANGE_PROBABILITIES = (0, 0.2, 1), (0.03, 0.3, 0.8)


def resegment_speakers(
    segments: EmbeddingSequence,
    subsegments: EmbeddingSequence,
    segment_indices: Array,
    gap_seconds: Array,
    initial_labels: Array,
) -> Array:
    """Return (M,) speaker indices, starting from the segments' (N,) `initial_labels`.

    `segment_indices` and `gap_seconds` are (M,): each subsegment's segment, and the gap before it.
    """
    change_probabilities = np.interp(gap_seconds, _GAP_SECONDS, _CHANGE_PROBABILITIES)
    segment_seconds = np.bincount(segment_indices, subsegments.seconds)[segment_indices]
    fractions = (subsegments.seconds / segment_seconds)[:, None]
    assignments = encode_one_hot(initial_labels)  # (N, S)
    for _ in range(_ITERATIONS):
        assignments = _prune_and_merge_speakers(segments, assignments)
        segment_llrs = compute_held_out_llrs(segments, np.arange(len(assignments)), assignments)
        segment_llrs = segment_llrs[segment_indices]
        weights = _SEGMENT_WEIGHT + segments.config.negative_llr_weight * (segment_llrs < 0)
        subsegment_llrs = compute_held_out_llrs(subsegments, segment_indices, assignments)
        llrs = subsegment_llrs + weights * fractions * segment_llrs
        priors = segments.seconds @ assignments + _PRIOR_SECONDS
        posteriors = run_forward_backward(llrs, change_probabilities, priors / priors.sum())
        assignments = _sum_by_group(posteriors * fractions, segment_indices)
    speaker_indices: Array = posteriors.argmax(axis=1)
    return speaker_indices


def compute_held_out_llrs(tests: EmbeddingSequence, groups: Array, assignments: Array) -> Array:
    """Return (tests, S) LLRs against speaker models that leave out each test's own group.

    `groups` is each test's group index, and `assignments` is (groups, S).
    """
    vectors, seconds = _sum_by_group(tests.vectors, groups), _sum_by_group(tests.seconds, groups)
    speaker_sums, directions = assignments.T @ vectors, l2_normalize(tests.vectors)
    squared_norms = (
        np.square(speaker_sums).sum(axis=1)
        - 2 * assignments * (vectors @ speaker_sums.T)
        + np.square(assignments) * np.square(vectors).sum(axis=1, keepdims=True)
    )
    own_products = (directions * vectors[groups]).sum(axis=1, keepdims=True)
    products = directions @ speaker_sums.T - assignments[groups] * own_products
    cosines = products / np.sqrt(squared_norms.clip(1e-3))[groups]
    speaker_seconds = (seconds @ assignments - assignments * seconds[:, None]).clip(0)[groups]
    return tests.compute_llrs(cosines.clip(-1, 1), tests.seconds[:, None], speaker_seconds)


def run_forward_backward(llrs: Array, change_probabilities: Array, priors: Array) -> Array:
    """Return (M, S) posteriors. At each step the state is kept, or redrawn from `priors`."""
    likelihoods = np.exp(llrs - llrs.max(axis=1, keepdims=True), dtype=np.float64)
    posteriors, changes = np.empty_like(likelihoods), change_probabilities.tolist()
    forward = priors
    for index, change in enumerate(changes):
        forward = likelihoods[index] * ((1 - change) * forward + change * priors)
        posteriors[index] = forward = forward / forward.sum()
    backward = np.ones(len(priors))
    for index in range(len(changes) - 1, 0, -1):
        backward = likelihoods[index] * backward
        backward = (1 - changes[index]) * backward / (priors @ backward) + changes[index]
        posteriors[index - 1] *= backward
    normalized: Array = posteriors / posteriors.sum(axis=1, keepdims=True)
    return normalized


def _prune_and_merge_speakers(segments: EmbeddingSequence, assignments: Array) -> Array:
    seconds = segments.seconds @ assignments
    is_supported = (assignments.max(axis=0) >= 0.5) & (seconds >= _MIN_SPEAKER_SECONDS)
    assignments = assignments[:, is_supported | (seconds == seconds.max())]
    labels = cluster_embeddings(segments.pool_clusters(assignments), assignments.shape[1])
    merged: Array = assignments @ encode_one_hot(labels)
    return merged


def _sum_by_group(values: Array, groups: Array) -> Array:
    """Sum the rows of `values` by `groups`, which must be sorted, from zero and without gaps."""
    first_indices = np.flatnonzero(np.diff(groups, prepend=-1))
    sums: Array = np.add.reduceat(values, first_indices).astype(np.float32)
    return sums
