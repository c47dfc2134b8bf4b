"""Clusters a recording's segments into speakers and turns, without using any enrollment."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import NamedTuple

import numpy as np

from edgeid.diarization.clustering import (
    BUILT_IN_CONFIG,
    ClusteringConfig,
    EmbeddingSequence,
    cluster_embeddings,
    pool_by_label,
)
from edgeid.diarization.resegmentation import resegment_speakers
from edgeid.diarization.segments import EmbeddedSegment, Subsegment
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.segmenter import PAUSE_SECONDS
from edgeid.scoring.embeddings import PooledEmbedding

SEGMENTS_PER_SECTION = 600  # about 15 minutes


class Turn(NamedTuple):
    start: int  # samples
    end: int
    embedding: PooledEmbedding


class Cluster(NamedTuple):
    """The turns that are attributed to one speaker."""

    embedding: PooledEmbedding
    turns: list[Turn]


def cluster_segments(
    config: ClusteringConfig, segments: Iterable[EmbeddedSegment]
) -> list[Cluster]:
    """Return clusters in order of first appearance. `config` is for the embedder of `segments`."""
    clusters: list[Cluster] = []
    for section in _split_into_sections(segments):
        new_clusters = _cluster_section(config, section)
        clusters = _link_clusters(config, clusters + new_clusters) if clusters else new_clusters
    return clusters


def _split_into_sections(segments: Iterable[EmbeddedSegment]) -> Iterator[list[EmbeddedSegment]]:
    """The last section may be longer, because a short one has too little data per speaker."""
    buffer: list[EmbeddedSegment] = []
    for segment in segments:
        buffer.append(segment)
        if len(buffer) > 1.5 * SEGMENTS_PER_SECTION:
            yield buffer[:SEGMENTS_PER_SECTION]
            del buffer[:SEGMENTS_PER_SECTION]
    if buffer:
        yield buffer


def _cluster_section(
    config: ClusteringConfig, segments: Sequence[EmbeddedSegment]
) -> list[Cluster]:
    parts = (_create_turn(segment, part) for segment in segments for part in segment.subsegments)
    turns_by_label: dict[int, list[Turn]] = defaultdict(list)
    previous_label = None
    for label, part in zip(_label_subsegments(config, segments).tolist(), parts, strict=True):
        turns = turns_by_label[label]
        if label == previous_label and part.start - turns[-1].end < PAUSE_SECONDS * SAMPLE_RATE:
            turns[-1] = Turn(turns[-1].start, part.end, turns[-1].embedding + part.embedding)
        else:
            turns.append(part)
        previous_label = label
    return [
        Cluster(reduce(add, (turn.embedding for turn in turns)), turns)
        for turns in turns_by_label.values()
    ]


def _label_subsegments(config: ClusteringConfig, segments: Sequence[EmbeddedSegment]) -> Array:
    """Return each subsegment's speaker index.

    A first clustering provides the speakers for the local mean and the pairs for WCCN.
    """
    subsegments = [part for segment in segments for part in segment.subsegments]
    subsegment_counts = [len(segment.subsegments) for segment in segments]
    segment_indices = np.repeat(np.arange(len(segments)), subsegment_counts)
    gap_samples = [current.start - previous.end for previous, current in pairwise(subsegments)]
    gap_seconds = np.array([0, *gap_samples]) / SAMPLE_RATE
    is_same_segment = np.diff(segment_indices) == 0
    is_contiguous = gap_seconds[1:][~is_same_segment] == 0  # for each segment and the next

    embeddings = [segment.embedding for segment in segments]
    initial = EmbeddingSequence.from_embeddings(config, embeddings, embeddings)
    labels = cluster_embeddings(initial.estimate_noise(is_contiguous))
    coarse = (
        EmbeddingSequence.from_embeddings(config, embeddings, pool_by_label(labels, embeddings))
        .estimate_noise(is_contiguous)
        .apply_wccn(np.diff(labels) == 0)
        .estimate_noise(is_contiguous)
    )
    labels = cluster_embeddings(coarse, labels.max() + 1)

    fine_embeddings = [subsegment.embedding for subsegment in subsegments]
    fine = EmbeddingSequence.from_embeddings(
        BUILT_IN_CONFIG, fine_embeddings, pool_by_label(labels[segment_indices], fine_embeddings)
    ).apply_wccn(is_same_segment)
    return resegment_speakers(coarse, fine, segment_indices, gap_seconds, labels)


def _create_turn(segment: EmbeddedSegment, subsegment: Subsegment) -> Turn:
    """Return `subsegment` as a turn, with its fraction of the embedding of `segment`."""
    fraction = subsegment.embedding.seconds / segment.embedding.seconds
    embedding = replace(
        subsegment.embedding,
        vector=fraction * segment.embedding.vector,
        narrowband_seconds=fraction * segment.embedding.narrowband_seconds,
    )
    return Turn(subsegment.start, subsegment.end, embedding)


def _link_clusters(config: ClusteringConfig, clusters: list[Cluster]) -> list[Cluster]:
    embeddings = [cluster.embedding for cluster in clusters]
    labels = cluster_embeddings(EmbeddingSequence.from_embeddings(config, embeddings, embeddings))
    linked_clusters = [Cluster(embedding, []) for embedding in pool_by_label(labels, embeddings)]
    for label, cluster in zip(labels, clusters, strict=True):
        linked_clusters[label].turns.extend(cluster.turns)
    return linked_clusters
