"""Splits a recording's speech into segments and subsegments, and embeds them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from edgeid.dsp.arrays import Array
from edgeid.dsp.offline_segmenter import create_segmenters
from edgeid.dsp.vad import Vad
from edgeid.scoring.embeddings import PooledEmbedding
from edgeid.scoring.system import System

MAX_SEGMENT_SECONDS, MAX_SUBSEGMENT_SECONDS = 2.4, 0.75
_MAX_GAP_SECONDS = 0.2  # within a segment; the speaker often changes at a longer gap


class Subsegment(NamedTuple):
    start: int  # samples
    end: int
    embedding: PooledEmbedding


class EmbeddedSegment(NamedTuple):
    embedding: PooledEmbedding
    subsegments: list[Subsegment]


def extract_segments(
    vad: Vad, segment_system: System, subsegment_system: System, blocks: Iterable[Array]
) -> Iterator[EmbeddedSegment]:
    for segmenter in create_segmenters(vad, blocks):
        for speech_span in segmenter.find_speech_spans(_MAX_GAP_SECONDS):
            for span in segmenter.split_span(speech_span, MAX_SEGMENT_SECONDS):
                chunk = segmenter.extract_chunk(span)
                subspans = segmenter.split_span(span, MAX_SUBSEGMENT_SECONDS)
                parts = [chunk] if len(subspans) == 1 else map(segmenter.extract_chunk, subspans)
                subsegments = [
                    Subsegment(part.start, part.end, subsegment_system.embed_chunk(part))
                    for part in parts
                ]
                yield EmbeddedSegment(segment_system.embed_chunk(chunk), subsegments)
