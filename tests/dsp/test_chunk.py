import numpy as np

from edgeid.dsp.chunk import Chunk, merge_chunks, split_at_gaps
from tests.support.corpus import RATE

HOP_SAMPLES = 320


def build_chunk(is_speech, band="wide"):
    is_speech = np.array(is_speech, bool)
    samples, frames = np.arange(len(is_speech) * HOP_SAMPLES), np.zeros((len(is_speech), 1))
    seconds = is_speech.sum() * HOP_SAMPLES / RATE
    return Chunk(samples, frames, is_speech, seconds, RATE, RATE + len(samples), band)


def test_merge_stops_at_max_seconds_and_at_band_change():
    chunks = [build_chunk([1] * 50, band) for band in ("wide", "wide", "wide", "narrow")]
    merged = [(chunk.seconds, chunk.band) for chunk in merge_chunks(chunks, 2)]
    assert merged == [(2, "wide"), (1, "wide"), (1, "narrow")]


def test_split_at_gaps_drops_fragments():
    gap = [0] * 10
    parts = split_at_gaps(build_chunk([1] * 20 + gap + [1] * 5 + gap + [1] * 15))
    frame_ranges = [[(part.start - RATE) / HOP_SAMPLES, len(part.frames)] for part in parts]
    assert frame_ranges == [[0, 20], [45, 15]]
    assert parts[1].samples[0] == 45 * HOP_SAMPLES
