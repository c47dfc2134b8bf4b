"""Detects enrollment audio that contains more than one speaker."""

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from edgeid.bundle import BUILT_IN_ID, BUILT_IN_PATH
from edgeid.bundle.format import BUNDLE_FORMAT
from edgeid.dsp.arrays import Array
from edgeid.scoring.comparison import Channel, Comparison, Points
from edgeid.scoring.model import Model
from edgeid.scoring.scorer import Scorer
from edgeid.speakers.enrollment import Recording
from edgeid.speakers.speaker_model import SpeakerModel
from edgeid.streaming.engine import choose_engine

MIN_SAME_SPEAKER_LLR = -1.0  # near the equal error rate of additions to a speaker
MIN_CLUSTER_SECONDS = 3  # a second speaker with less speech is not detected
_MIN_CLUSTER_FRACTION = 0.1
_MIN_CHUNK_SECONDS = 0.8
_MIN_EVIDENCE = -1.7  # of one speaker; no single session among 300 scored lower


def has_multiple_speakers(model: Model, recordings: Sequence[Recording]) -> bool:
    if not _detect_mixture(model, recordings):
        return False
    # A weak model splits any speaker, so the built-in model must agree.
    built_in = BUNDLE_FORMAT.deserialize(BUILT_IN_PATH.read_bytes(), BUILT_IN_ID).model
    if built_in.systems[0].embedding_space_id == model.systems[0].embedding_space_id:
        return True
    reanalyzed = [
        Recording.from_samples(recording.samples, built_in.vad) for recording in recordings
    ]
    return _detect_mixture(built_in, reanalyzed)


def _detect_mixture(model: Model, recordings: Sequence[Recording]) -> bool:
    system, is_one_recording = choose_engine(model, "fused").rescoring_system, len(recordings) == 1
    # Separate clips may be single words, so their short chunks cannot be ignored.
    min_seconds = _MIN_CHUNK_SECONDS if is_one_recording else 0
    chunks = [chunk for recording in recordings for chunk in recording.chunks]
    embeddings = [system.embed_chunk(chunk) for chunk in chunks if chunk.seconds >= min_seconds]
    if len(embeddings) < 4:
        return False
    comparison = system.calibration.comparison
    points = comparison.project_embeddings(embeddings)
    clusters = _bisect_principal_axis(*points)
    if not clusters or _weigh_clusters(comparison, points, clusters) >= _MIN_EVIDENCE:
        return False
    if is_one_recording:
        return True
    # Clips also cluster by session, so the clusters must differ as two sessions would not.
    first, second = (reduce(operator.add, (embeddings[i] for i in indices)) for indices in clusters)
    speaker = SpeakerModel("", first.seconds, {system.embedding_space_id: first.vector})
    return bool(Scorer(system, [speaker]).compute_llrs(second)[0] < MIN_SAME_SPEAKER_LLR)


def _weigh_clusters(comparison: Comparison, points: Points, clusters: list[Array]) -> float:
    """Return the mean LLR across the two `clusters`, less half of that within them.

    A shared room or children's voices raise both, which one recording cannot otherwise reveal.
    """
    llrs = comparison.compare_all_pairs(points, Channel(np.zeros_like(points.vectors[0]), 0))
    np.fill_diagonal(llrs, np.nan)
    within = np.mean([np.nanmean(llrs[np.ix_(indices, indices)]) for indices in clusters])
    return float(llrs[np.ix_(*clusters)].mean() - within / 2)


def _bisect_principal_axis(vectors: Array, seconds: Array) -> list[Array]:
    """Return the two clusters' indices that maximize between-cluster variance, or no clusters."""
    total_seconds = seconds.sum()
    deviations = vectors - seconds @ vectors / total_seconds
    axis = np.linalg.svd(deviations * np.sqrt(seconds)[:, None], full_matrices=False)[2][0]
    order = np.argsort(deviations @ axis)

    # One entry for each boundary that leaves at least two chunks on each side.
    left_seconds = np.cumsum(seconds[order])[1:-2]
    right_seconds = total_seconds - left_seconds
    left_sums = np.cumsum((deviations.T * seconds).T[order], axis=0)[1:-2]
    min_seconds = max(MIN_CLUSTER_SECONDS, _MIN_CLUSTER_FRACTION * total_seconds)
    is_valid = np.minimum(left_seconds, right_seconds) >= min_seconds
    if not is_valid.any():
        return []
    variances = is_valid * (left_sums**2).sum(axis=1) / (left_seconds * right_seconds)
    return np.split(order, [2 + int(np.argmax(variances))])
