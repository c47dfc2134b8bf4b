"""Online and offline chunking, and the trainer's batch analysis, agree."""

from itertools import pairwise

import numpy as np

from edgeid.dsp.chunk import MIN_SPEECH_SECONDS
from edgeid.dsp.chunker import extract_chunks
from edgeid.dsp.frames import FrameAnalyzer
from edgeid.dsp.offline_segmenter import OfflineSegmenter
from edgeid.dsp.vad import pad_context
from tests.support.corpus import RATE

HOP_SAMPLES = 320


def test_online_and_offline_chunks_match_batch_analysis(model, corpus):
    samples = corpus.get_enrollment("Ada", 10)
    frames = FrameAnalyzer(model.front_end)(samples)
    is_speech = model.vad.compute_log_odds(pad_context(frames)) > 0
    segmenter = OfflineSegmenter(model.vad, samples)
    online_chunks = list(extract_chunks(model.vad, np.array_split(samples, 37)))
    assert len(online_chunks) >= 3
    for online in online_chunks:
        span = range(online.start // HOP_SAMPLES, online.end // HOP_SAMPLES)
        offline = segmenter.extract_chunk(span)
        assert (offline.seconds, offline.band) == (online.seconds, online.band)
        for chunk in online, offline:
            np.testing.assert_array_equal(chunk.samples, samples[online.start : online.end])
            np.testing.assert_allclose(chunk.frames, frames[span], atol=1e-3)
            np.testing.assert_array_equal(chunk.is_speech, is_speech[span])


def test_offline_split_partitions_span_within_length_limits(model, corpus):
    segmenter = OfflineSegmenter(model.vad, corpus.get_speech("Ada", 6))
    parts = segmenter.split_span(range(10, 290), max_seconds=1.2)
    assert (parts[0].start, parts[-1].stop) == (10, 290)
    assert all(first.stop == second.start for first, second in pairwise(parts))
    assert all(20 <= len(part) <= 60 for part in parts)


def test_offline_chunk_pads_short_span_but_keeps_its_position(model, corpus):
    segmenter = OfflineSegmenter(model.vad, corpus.get_speech("Ada", 1), origin=RATE)
    for start in 0, 20, segmenter.frame_count - 2:
        chunk = segmenter.extract_chunk(range(start, start + 2))
        assert (chunk.start - RATE, chunk.end - chunk.start) == (start * HOP_SAMPLES, 640)
        assert len(chunk.samples) == MIN_SPEECH_SECONDS * RATE
