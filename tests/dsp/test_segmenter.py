import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeid.dsp.frames import FrontEnd
from edgeid.dsp.segmenter import Segmenter, SegmentKind

# Each run is (is_speech, frame_count, level_db). There are 50 frames per second.
RUNS = st.lists(st.tuples(st.booleans(), st.integers(1, 150), st.integers(0, 30)), max_size=30)


def expand_runs(runs):
    flags = [is_speech for is_speech, frame_count, _ in runs for _ in range(frame_count)]
    return flags, [level_db for _, frame_count, level_db in runs for _ in range(frame_count)]


def segment_runs(runs, *, conversation=True):
    segmenter = Segmenter(FrontEnd(), conversation=conversation)
    segments = segmenter.feed_frames(*expand_runs(runs)) + segmenter.finish_stream()
    return [(segment.kind, segment.start, segment.end) for segment in segments]


def get_chunk_ranges(segments):
    return [(start, end) for kind, start, end in segments if kind is SegmentKind.CHUNK]


def test_continuous_speech_yields_one_preview_then_chunks_then_pause():
    assert segment_runs([(True, 230, 0)]) == [
        (SegmentKind.PREVIEW, 0, 55),
        (SegmentKind.CHUNK, 0, 100),
        (SegmentKind.CHUNK, 100, 200),
        (SegmentKind.CHUNK, 200, 230),
        (SegmentKind.PAUSE, 265, 265),
    ]


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        pytest.param([(True, 40, 0), (False, 20, 0), (True, 30, 0)], [(0, 40), (60, 90)], id="gap"),
        pytest.param([(True, 60, 0), (True, 30, 10)], [(0, 60), (60, 90)], id="onset"),
    ],
)
def test_gap_or_onset_ends_chunk_only_in_conversation(runs, expected):
    assert get_chunk_ranges(segment_runs(runs)) == expected
    assert get_chunk_ranges(segment_runs(runs, conversation=False)) == [(0, 90)]


@given(RUNS, st.booleans())
def test_each_speech_frame_is_in_exactly_one_chunk(runs, conversation):
    is_speech = np.array(expand_runs(runs)[0], bool)
    chunk_counts = np.zeros(len(is_speech))
    for start, end in get_chunk_ranges(segment_runs(runs, conversation=conversation)):
        chunk_counts[start:end] += 1
    assert (chunk_counts[is_speech] == 1).all()


@given(RUNS)
def test_segments_are_independent_of_batch_size(runs):
    flags, levels_db = expand_runs(runs)
    batched, incremental = (Segmenter(FrontEnd(), conversation=True) for _ in range(2))
    actual = []
    for is_speech, level_db in zip(flags, levels_db, strict=True):
        actual += incremental.feed_frames([is_speech], [level_db])
    assert actual == batched.feed_frames(flags, levels_db)
