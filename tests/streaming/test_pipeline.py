"""The streaming pipeline on speech, through `Recognizer.listen`."""

import time
from datetime import UTC, datetime
from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from edgeid import Recognizer
from tests.support.corpus import RATE, generate_silence, read_audio

NAMES = ["Ada", "Ben", "Cat", "stranger"]


@pytest.fixture(scope="module")
def recognizer(corpus, tmp_path_factory):
    recognizer = Recognizer(tmp_path_factory.mktemp("data"))
    for name in ("Ada", "Ben", "Cat"):
        recognizer.enroll(name, corpus.get_enrollment(name))
    return recognizer


def get_speaker_sequence(events):
    return [name for name, _ in groupby(event.speaker for event in events if event.final)]


def scale_band_to_dbfs(samples, dbfs):
    """Scale `samples` so that their power from 130 to 2300 Hz is `dbfs`."""
    hz, spectrum = np.fft.rfftfreq(len(samples), 1 / RATE), np.fft.rfft(samples)
    power = np.fft.irfft(spectrum * ((hz > 130) & (hz < 2300))).var()
    return samples * 10 ** (dbfs / 20) / np.sqrt(power)


def test_each_turn_of_conversation_is_identified(recognizer, corpus):
    parts = [
        (corpus.get_speech(name, 5), generate_silence(1)) for name in ("Ada", "stranger", "Ben")
    ]
    events = list(recognizer.listen(np.concatenate(sum(parts, ()))))
    assert get_speaker_sequence(events) == ["Ada", None, "Ben"]
    assert all(bool(event.reason) != bool(event.speaker) for event in events)


@pytest.mark.parametrize(("second", "expected"), [("Ben", "Ben"), ("stranger", None)])
def test_speaker_change_is_detected_after_long_turn(recognizer, corpus, second, expected):
    events = list(recognizer.listen([corpus.get_speech("Ada", 25), corpus.get_speech(second, 5)]))
    assert events[0].speaker == "Ada"
    assert events[-1].speaker == expected
    assert max(event.end for event in events if event.speaker == "Ada") < 26


def test_one_second_command_is_finalized_at_next_pause(recognizer, corpus):
    command = corpus.get_enrollment("Ben", 1.1, skip=22)  # after the 20 s that are enrolled
    events = list(recognizer.listen([generate_silence(1), command, generate_silence(9)]))
    assert (events[-1].speaker, events[-1].final) == ("Ben", True)
    assert events[-1].at < 3.3


@given(st.lists(st.integers(0, 9 * RATE), max_size=40))
def test_events_are_independent_of_block_boundaries(recognizer, corpus, boundaries):
    samples = np.concatenate(
        [corpus.get_speech("Ada", 4), generate_silence(1), corpus.get_speech("Ben", 4)]
    )

    def get_comparable_events(blocks):
        return [
            replace(event, time="", start_time="", turn=event.turn.split("-")[1])
            for event in recognizer.listen(blocks)
        ]

    expected = get_comparable_events(samples)
    assert get_comparable_events(np.split(samples, sorted(boundaries))) == expected != []


@pytest.mark.parametrize(("level_dbfs", "noise_dbfs"), [(-20, -60), (-48, -60), (-30, -48)])
def test_event_reports_speech_level_and_snr(recognizer, corpus, rng, level_dbfs, noise_dbfs):
    dc_offset = 0.05  # must not count as noise
    samples = scale_band_to_dbfs(rng.normal(size=10 * RATE), noise_dbfs) + dc_offset
    samples[4 * RATE : 8 * RATE] += scale_band_to_dbfs(corpus.get_speech("Ada", 4), level_dbfs)
    [final] = [event for event in recognizer.listen(samples) if event.final]
    assert final.level_dbfs == pytest.approx(level_dbfs, abs=1)
    assert final.snr_db == pytest.approx(level_dbfs - noise_dbfs, abs=2)


def test_all_events_of_turn_have_same_start_time(recognizer, corpus, monkeypatch):
    samples, clock = np.concatenate((generate_silence(3), corpus.get_speech("Ada", 4))), [1.8e9]
    monkeypatch.setattr(time, "time", lambda: clock[0])

    def generate_blocks():
        for block in np.split(samples, 14):
            clock[0] += 0.5
            yield block
        clock[0] += 60  # the source stalls, so the final event is late

    first, *_, final = recognizer.listen(generate_blocks())
    start_time = datetime.fromisoformat(first.start_time)
    assert start_time.tzinfo == UTC and final.start_time == first.start_time
    assert start_time.timestamp() - 1.8e9 == pytest.approx(3, abs=0.1)


UTTERANCES = st.tuples(st.sampled_from(NAMES), st.floats(0.2, 6), st.floats(0, 1.2))


@given(st.lists(UTTERANCES, min_size=1, max_size=6))
def test_turn_invariants_hold_on_speech(recognizer, corpus, script):
    blocks = [corpus.get_speech("Cat", 1)]
    for name, seconds, gap_seconds in script:
        blocks += corpus.get_speech(name, seconds), generate_silence(gap_seconds)
    events = list(recognizer.listen(blocks))
    finals = [event for event in events if event.final]
    assert finals
    assert all(first.end <= second.start for first, second in pairwise(finals))
    turns = [list(group) for _, group in groupby(events, lambda event: event.turn)]
    assert len(turns) == len({event.turn for event in events})
    assert [event.at for event in events] == sorted(event.at for event in events)
    for turn in turns:
        assert [event.final for event in turn] == [False] * (len(turn) - 1) + [True]
        names = [name for name, _ in groupby(event.speaker for event in turn)]
        assert len(names) == 1 or (len(names) == 2 and names[0] is None)
        assert all(event.start < event.end <= event.at for event in turn)


@given(st.permutations(NAMES), st.floats(1, 6))
def test_turns_cover_continuous_speech(recognizer, corpus, names, seconds):
    events = recognizer.listen([corpus.get_speech(name, seconds) for name in names])
    total_seconds = sum(event.end - event.start for event in events if event.final)
    assert 4 * seconds - 0.7 < total_seconds <= 4 * seconds


@pytest.mark.parametrize("name", ["Ada", "Ben", "stranger"])
def test_monologue_is_one_turn(recognizer, corpus, name):
    samples = np.resize(corpus.get_speech(name, 25), 25 * RATE)
    [final] = [event for event in recognizer.listen(samples) if event.final]
    assert (final.speaker or "stranger", round(final.end - final.start)) == (name, 25)


def test_speaker_on_quieter_channel_is_identified(recognizer, corpus):
    ada, ben = corpus.get_speech("Ada", 5), 0.1 * corpus.get_speech("Ben", 5)
    left = np.concatenate((ada, 0.1 * generate_silence(6)))
    right = np.concatenate((0.1 * generate_silence(6), ben))
    assert get_speaker_sequence(recognizer.listen(np.column_stack((left, right)))) == ["Ada", "Ben"]


def test_nonspeech_is_never_identified(recognizer, corpus):
    seconds = np.arange(10 * RATE) / RATE
    sounds = [read_audio(path) for path in (corpus.path / "nonspeech").iterdir()]
    sounds += [
        0 * seconds,
        0.1 * np.sign(np.sin(100 * np.pi * seconds)),
        0.9 * (seconds % 0.25 == 0),
    ]
    for sound in sounds:
        assert not any(event.speaker for event in recognizer.listen(sound))
        assert recognizer.identify(sound).speaker is None
