"""Diarization of speech, and enrollment from a part of a diarized recording."""

from itertools import pairwise

import numpy as np
import pytest
import soxr

from edgeid import EdgeidError, Recognizer
from edgeid.diarization import speakers
from edgeid.diarization.pipeline import Labelling, diarize_audio
from edgeid.diarization.segments import MAX_SUBSEGMENT_SECONDS
from edgeid.streaming.engine import choose_engine
from tests.support.corpus import RATE, build_bundle, generate_silence

# Each turn's speaker, duration, offset in their recording and following gap, in seconds.
SCRIPT = [
    ("Ada", 6, 0, 1),
    ("stranger", 6, 0, 0.4),
    ("Ben", 5, 0, 0),
    ("Cat", 6, 0, 0.5),
    ("stranger", 5, 6, 0),
    ("Ada", 4, 6, 0.6),
    ("Ben", 4, 5, 0.3),
    ("Cat", 5, 6, 1),
]


@pytest.fixture(scope="module")
def meeting(corpus):
    blocks = []
    for name, seconds, skip_seconds, gap_seconds in SCRIPT:
        blocks += corpus.get_speech(name, seconds, skip_seconds), generate_silence(gap_seconds)
    return np.concatenate(blocks)


@pytest.fixture(scope="module")
def enrolled_recognizer(voices_directory, tmp_path_factory):
    recognizer = Recognizer(tmp_path_factory.mktemp("data"))
    for name in ("Ada", "Ben"):
        recognizer.enroll(name, voices_directory / name)
    return recognizer


def get_labels(result):
    return [segment.label for segment in result.segments]


@pytest.mark.real_speech
def test_enrolled_speakers_are_identified_and_others_clustered(enrolled_recognizer, meeting):
    result = enrolled_recognizer.label(meeting)
    names, seconds, _, gap_seconds = zip(*SCRIPT, strict=True)
    unknown_labels = {"stranger": "stranger-1", "Cat": "stranger-2"}
    assert get_labels(result) == [unknown_labels.get(name, name) for name in names]
    expected_ends = np.cumsum(np.add(seconds, gap_seconds)) - gap_seconds
    assert [segment.end for segment in result.segments] == pytest.approx(expected_ends, abs=0.5)
    assert all(first.end <= second.start for first, second in pairwise(result.segments))
    expected_durations = {"Ada": 10, "Ben": 9, "stranger-1": 11, "stranger-2": 11}
    durations = {speaker.label: speaker.seconds for speaker in result.speakers}
    assert durations == pytest.approx(expected_durations, abs=1)
    assert all(bool(speaker.speaker) != bool(speaker.reason) for speaker in result.speakers)


def test_result_is_independent_of_block_boundaries(enrolled_recognizer, meeting, rng):
    blocks = np.split(meeting, np.sort(rng.integers(len(meeting), size=50)))
    assert enrolled_recognizer.label(blocks) == enrolled_recognizer.label(meeting)


def test_clusters_are_linked_across_sections(enrolled_recognizer, meeting, monkeypatch):
    monkeypatch.setattr(speakers, "SEGMENTS_PER_SECTION", 30)
    result = enrolled_recognizer.label([meeting] * 3)
    durations = sorted(speaker.seconds for speaker in result.speakers)
    assert durations[-4:] == pytest.approx([27, 30, 33, 33], abs=3)


@pytest.mark.real_speech
def test_campplus_detects_short_turn(campplus_model, corpus):
    bundle = build_bundle(campplus_model, {"Ada": corpus.get_enrollment("Ada")})
    ada, ben, gap = corpus.get_speech("Ada", 12), corpus.get_speech("Ben", 7), generate_silence(0.1)
    short_turn = ben[6 * RATE :][: int(0.6 * RATE)]
    blocks = [ben[: 6 * RATE], ada[: 6 * RATE], gap, short_turn, gap, ada[6 * RATE :]]
    result = diarize_audio(campplus_model, choose_engine(campplus_model), bundle.speakers, blocks)
    assert get_labels(result) == ["stranger-1", "Ada", "stranger-1", "Ada"]
    _, second, third, _ = result.segments
    assert (third.start, third.end) == pytest.approx((12.1, 12.7), abs=0.3)
    assert second.start == pytest.approx(6, abs=MAX_SUBSEGMENT_SECONDS)  # no gap marks this change


def test_narrowband_audio_is_clustered_but_not_identified(enrolled_recognizer, corpus):
    turns = [corpus.get_speech(name, 6, skip) for skip in (0, 6) for name in ("Ada", "Ben")]
    result = enrolled_recognizer.label(soxr.resample(np.concatenate(turns), RATE, 8000), 8000)
    assert get_labels(result) == 2 * ["stranger-1", "stranger-2"]
    assert {speaker.reason for speaker in result.speakers} == {"narrowband"}


def test_monologue_is_one_cluster(enrolled_recognizer, corpus):
    result = enrolled_recognizer.label(corpus.get_speech("Cat", 25))
    assert [speaker.label for speaker in result.speakers] == ["stranger-1"]


@pytest.mark.parametrize("seconds", [0, 0.01, 0.5, 5])
def test_silence_has_no_speakers(enrolled_recognizer, seconds):
    assert enrolled_recognizer.label(generate_silence(seconds)) == Labelling(seconds, [], [])


def test_enrollment_by_label_keeps_other_labels_stable(meeting, corpus, tmp_path):
    recognizer = Recognizer(tmp_path)
    expected = [f"stranger-{number}" for number in (1, 2, 3, 4, 2, 1, 3, 4)]
    assert get_labels(recognizer.label(meeting)) == expected
    recognizer.enroll("Ada", meeting, label="stranger-1")
    recognizer.enroll("Ben", iter([meeting]), label="Stranger-3")
    assert get_labels(recognizer.label(meeting))[:4] == ["Ada", "stranger-2", "Ben", "stranger-4"]
    scores = recognizer.identify(corpus.get_enrollment("Ben")).scores
    assert scores["Ben"] > scores["Ada"] + 3
    with pytest.raises(EdgeidError, match=r"choose from .*stranger-2"):
        recognizer.enroll("Cat", meeting, label="stranger-9")


def test_generated_label_never_equals_enrolled_name(corpus, tmp_path):
    recognizer = Recognizer(tmp_path)
    recognizer.enroll("Stranger-1", corpus.get_enrollment("Ada"))
    assert get_labels(recognizer.label(corpus.get_speech("Ben", 5))) == ["stranger-2"]


def test_enrollment_by_range_uses_only_that_range(meeting, tmp_path):
    recognizer = Recognizer(tmp_path)
    report = recognizer.enroll("Cat", meeting, range="0:18.5-0:24, 39-")
    assert 8 < report.total_seconds < 11
    result = recognizer.label(meeting)  # shows which audio was enrolled
    assert [speaker.label for speaker in result.speakers if speaker.speaker] == ["Cat"]
    assert get_labels(result)[3] == "Cat"
    with pytest.raises(EdgeidError, match=r"starts at 1:05.* ends at 0:44\.8"):
        recognizer.enroll("Dan", meeting, range=(65, 90))


def test_label_command_continues_after_missing_file(edgeid, corpus, tmp_path):
    samples = corpus.get_speech("Ada", 3)
    paths = [corpus.save_audio(tmp_path / directory / "talk.wav", samples) for directory in "ab"]
    result = edgeid("label", "--format", "rttm", paths[0], "missing.wav", paths[1], succeeds=False)
    assert "missing.wav: No such file" in result.stderr
    assert {line.split()[1] for line in result.stdout.splitlines()} == set(map(str, paths))
