import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.chunk import Chunk
from edgeid.dsp.fingerprint import compute_fingerprint, find_repeated_blocks
from edgeid.errors import EdgeidError
from edgeid.speakers.enrollment import Recording, validate_recordings


def make_source(name, seconds, band):
    samples = np.zeros(int(seconds * SAMPLE_RATE), np.int16)
    chunk = Chunk(samples, np.empty(0), np.empty(0), seconds, 0, len(samples), band)
    return name, Recording(name, samples, [chunk])


def test_validation_skips_one_narrowband_word_among_wideband_words():
    sources = [make_source(name, 0.5, "wide") for name in "ab"] + [make_source("c", 0.5, "narrow")]
    recordings, [warning] = validate_recordings(sources)
    assert [recording.id for recording in recordings] == ["a", "b"]
    assert warning.startswith("c was skipped")


@pytest.mark.parametrize(("seconds", "narrowband_count"), [(6, 1), (0.5, 3)])
def test_validation_rejects_long_or_mostly_narrowband_audio(seconds, narrowband_count):
    sources = [make_source("wide", 2, "wide")] * 2
    sources += [make_source("narrow", seconds, "narrow")] * narrowband_count
    with pytest.raises(EdgeidError, match="narrowband"):
        validate_recordings(sources)


@given(st.integers(0, 10 * SAMPLE_RATE), st.floats(0.05, 1))
def test_fingerprint_matches_same_audio_at_any_offset_and_gain_only(corpus, offset, gain):
    known_fingerprint = compute_fingerprint(corpus.get_enrollment("Ada"))
    excerpt = gain * corpus.get_enrollment("Ada")[offset:][: 4 * SAMPLE_RATE]
    assert find_repeated_blocks(compute_fingerprint(excerpt), known_fingerprint).mean() > 0.75
    other_session = corpus.get_speech("Ada", 4, skip=offset / SAMPLE_RATE)
    assert not find_repeated_blocks(compute_fingerprint(other_session), known_fingerprint).any()
