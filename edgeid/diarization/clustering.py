"""Agglomerative clustering of embeddings, in a space that is adapted to their recording.

An embedding is modeled as its speaker's direction plus noise whose power falls with duration. The
expected target cosine therefore rises with duration, and so does the merge threshold: a word may
join a cluster at 0.2, but two long clusters need 0.5 to 0.7.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from edgeid.dsp.arrays import Array, l2_normalize
from edgeid.scoring.embeddings import PooledEmbedding
from edgeid.scoring.history import compute_speaker_weights

_DURATION_EXPONENT = 0.85  # below 1, because the words of one session are correlated
_EFFECTIVE_DIMENSIONS = 40  # of an embedding; it sets the scale of an LLR
_NOISE_SECONDS = 0.8  # the duration at which phonetic and speaker variance are equal
_PRIOR_SPEAKER_COUNT = 1.5  # a pseudo-count at the origin, so one speaker cannot become the mean
_WHITENING_STRENGTH = 0.8
_BASE_SPEAKER_COUNT = 6  # up to this count, the merge threshold is an LLR of 0
_NOISE_PRIOR_PAIRS, _WHITENING_PRIOR_PAIRS = 10, 200
# The mean of a few speakers is mostly speaker information, but less so on a telephone channel.
_NARROWBAND_SAME_SPEAKER_COSINE, _NARROWBAND_SHRINKAGE_EXPONENT = 0.8, 2


class ClusteringConfig(NamedTuple):
    """Parameters for one kind of embedder. Noise is a power relative to the speaker component."""

    default_noise: float  # for one second of speech
    noise_floor: float  # for any duration
    noise_gain: float  # scales the noise that is observed between adjacent segments
    same_speaker_cosine: float  # above it, two embeddings count as one speaker in the local mean
    mean_shrinkage_exponent: float  # a higher value subtracts less of a mean of few speakers
    negative_llr_weight: float  # added to the weight of a segment's LLR where that is negative


BUILT_IN_CONFIG = ClusteringConfig(3.0, 0.1, 1.43, 0.65, 3, 0)
PRETRAINED_CONFIG = ClusteringConfig(1.2, 0.35, 0.56, 0.7, 2, 0.6)


class EmbeddingSequence(NamedTuple):
    """N embeddings in time order, with their noise model."""

    vectors: Array  # (N, K) each with a norm of about its seconds, so that a sum pools them
    seconds: Array  # (N,)
    config: ClusteringConfig
    noise: float  # for one second of speech

    @classmethod
    def from_embeddings(
        cls,
        config: ClusteringConfig,
        embeddings: Sequence[PooledEmbedding],
        speakers: Sequence[PooledEmbedding],
    ) -> Self:
        """Center `embeddings` on the local mean of `speakers`."""
        directions = l2_normalize(
            np.array([embedding.vector for embedding in embeddings], np.float32)
        )
        seconds = np.array([embedding.seconds for embedding in embeddings], np.float32)
        same_speaker_cosine, exponent = config.same_speaker_cosine, config.mean_shrinkage_exponent
        if sum(embedding.narrowband_seconds for embedding in embeddings) > seconds.sum() / 2:
            same_speaker_cosine = _NARROWBAND_SAME_SPEAKER_COSINE
            exponent = _NARROWBAND_SHRINKAGE_EXPONENT
        centered = l2_normalize(
            directions - _estimate_channel(speakers, same_speaker_cosine, exponent)
        )
        return cls(centered * seconds[:, None], seconds, config, config.default_noise)

    def apply_wccn(self, is_same_speaker: Array) -> Self:
        """Attenuate the directions of this recording's within-speaker variability.

        `is_same_speaker` is (N - 1,) bool, for each embedding and the next.
        """
        directions, indices = l2_normalize(self.vectors), np.flatnonzero(is_same_speaker)
        differences, size = (
            l2_normalize(directions[indices] - directions[indices + 1]),
            directions.shape[1],
        )
        # On clean speech, whitening reduces accuracy.
        strength = _WHITENING_STRENGTH * min(self.noise / self.config.default_noise, 1) ** 2
        weight = strength * size / (len(indices) + _WHITENING_PRIOR_PAIRS)
        scatter = weight * differences.T @ differences + np.eye(size, dtype=np.float32)
        whitener = np.linalg.inv(np.linalg.cholesky(scatter))
        return self._replace(vectors=l2_normalize(directions @ whitener.T) * self.seconds[:, None])

    def estimate_noise(self, is_contiguous: Array) -> Self:
        """Set `noise` from the adjacent pairs that (N - 1,) `is_contiguous` selects."""
        directions, indices = l2_normalize(self.vectors), np.flatnonzero(is_contiguous)
        if not len(indices):
            return self
        seconds = float(np.sqrt(self.seconds[indices] * self.seconds[indices + 1]).mean())
        scale = 1 / (self.config.noise_gain * seconds**_DURATION_EXPONENT)
        cosine_sum = float((directions[indices] * directions[indices + 1]).sum())
        cosine_sum += _NOISE_PRIOR_PAIRS / (1 + scale * self.config.default_noise)
        mean_cosine = max(cosine_sum / (len(indices) + _NOISE_PRIOR_PAIRS), 0.05)
        return self._replace(noise=(1 / mean_cosine - 1) / scale)

    def pool_clusters(self, assignments: Array) -> Self:
        """Return one embedding per cluster, weighted by the (N, clusters) soft `assignments`."""
        return self._replace(
            vectors=assignments.T @ self.vectors, seconds=self.seconds @ assignments
        )

    def compute_llrs(self, cosines: Array, seconds: Array, other_seconds: Array) -> Array:
        """Return the LLRs that two Gaussian vectors have the target correlation, against none."""
        expected = self._compute_reliability(seconds) * self._compute_reliability(other_seconds)
        residual = 1 - expected**2
        llrs: Array = expected * (cosines - expected) / residual - np.log(residual) / 2
        return _EFFECTIVE_DIMENSIONS * llrs

    def _compute_reliability(self, seconds: Array) -> Array:
        """Return the expected cosine between an embedding and its speaker's true direction."""
        signal, floor = seconds**_DURATION_EXPONENT, self.config.noise_floor
        reliability: Array = np.sqrt(signal / ((1 + floor) * signal + self.noise))
        return reliability


def _estimate_channel(
    speakers: Sequence[PooledEmbedding], same_speaker_cosine: float, exponent: float
) -> Array:
    """Return the shrunk mean of `speakers`, in which similar ones have a total weight of one."""
    vectors = l2_normalize(np.array([speaker.vector for speaker in speakers], np.float32))
    seconds = np.array([speaker.seconds for speaker in speakers], np.float32)
    disattenuated = vectors * np.sqrt(1 + _NOISE_SECONDS / seconds)[:, None]
    is_same_speaker = disattenuated @ disattenuated.T > same_speaker_cosine
    weights = compute_speaker_weights(is_same_speaker, seconds)
    total_weight = weights.sum() + _PRIOR_SPEAKER_COUNT
    mean: Array = weights @ vectors / total_weight * (weights.sum() / total_weight) ** exponent
    return mean


def cluster_embeddings(embeddings: EmbeddingSequence, speaker_count: int = 1) -> Array:
    """Return (N,) cluster indices, numbered in order of first appearance.

    The merge threshold rises with the estimated `speaker_count`, as chance matches become likelier.
    """
    threshold = max(0, np.log(speaker_count / _BASE_SPEAKER_COUNT))
    sums, seconds = embeddings.vectors.copy(), embeddings.seconds.copy()
    directions, indices = l2_normalize(sums), np.arange(len(sums))
    labels = indices.copy()
    llrs = embeddings.compute_llrs(directions @ directions.T, seconds[:, None], seconds)
    np.fill_diagonal(llrs, -np.inf)
    while llrs.flat[best_index := llrs.argmax()] > threshold:
        target, source = sorted(divmod(int(best_index), len(sums)))
        sums[target] += sums[source]
        seconds[target] += seconds[source]
        directions[target], labels[labels == source] = l2_normalize(sums[target]), target
        cosines = directions @ directions[target]
        merged_llrs = embeddings.compute_llrs(cosines, seconds, seconds[target])
        merged_llrs[labels != indices] = merged_llrs[target] = -np.inf
        llrs[target] = llrs[:, target] = merged_llrs
        llrs[source] = llrs[:, source] = -np.inf
    return np.unique(labels, return_inverse=True)[1]


def encode_one_hot(labels: Array) -> Array:
    return np.eye(labels.max() + 1, dtype=np.float32)[labels]


def pool_by_label(labels: Array, embeddings: Sequence[PooledEmbedding]) -> list[PooledEmbedding]:
    """Return the sum of each label's `embeddings`, in order of first appearance."""
    sums: dict[int, PooledEmbedding] = {}
    for label, embedding in zip(labels.tolist(), embeddings, strict=True):
        sums[label] = sums[label] + embedding if label in sums else embedding
    return list(sums.values())
