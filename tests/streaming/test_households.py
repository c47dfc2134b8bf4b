"""Accuracy in household conditions: a poor microphone, visitors, a television, short commands."""

import numpy as np
import pytest

from edgeid.streaming.clips import identify_clip
from edgeid.streaming.engine import choose_engine
from tests.support.corpus import RATE, build_bundle, collect_events, generate_silence, read_audio
from tests.support.signals import add_mains_buzz, apply_lowpass, scale_to_dbfs

TURN_SECONDS = 4


@pytest.fixture(scope="module")
def held_out_speakers(corpus):
    """Enrollment and test audio by name, of children absent from training and calibration."""
    return {
        directory.name: [scale_to_dbfs(read_audio(path)) for path in sorted(directory.iterdir())]
        for directory in sorted((corpus.path / "children").iterdir())
    }


@pytest.mark.parametrize("apply_channel", [np.asarray, apply_lowpass, add_mains_buzz])
def test_targets_are_accepted_and_nontargets_rejected(model, held_out_speakers, apply_channel, rng):
    turn_samples, correct_accepts, false_accepts = TURN_SECONDS * RATE, [], []
    for enrolled_names in np.reshape(list(held_out_speakers), (-1, 5))[::2].tolist():
        enrollments = {name: apply_channel(held_out_speakers[name][0]) for name in enrolled_names}
        script = [(name, index * turn_samples) for name in held_out_speakers for index in range(3)]
        script = [script[index] for index in rng.permutation(len(script))]
        turns = (
            np.resize(held_out_speakers[name][1][start:], turn_samples) for name, start in script
        )
        blocks = [apply_channel(np.concatenate((turn, generate_silence(1)))) for turn in turns]
        events = collect_events(build_bundle(model, enrollments), blocks)
        for turn_index, (name, _) in enumerate(script):
            predicted = {
                event.speaker
                for event in events
                if event.speaker and (event.start + 0.5) // (TURN_SECONDS + 1) == turn_index
            }
            if name in enrolled_names:
                correct_accepts.append(predicted == {name})
            else:
                false_accepts.append(bool(predicted))
    assert np.mean(correct_accepts) > 0.35
    assert np.mean(false_accepts) <= 0.03


@pytest.mark.real_speech
def test_command_over_television_is_segmented_and_identified(model, corpus):
    samples = scale_to_dbfs(np.tile(corpus.get_speech("stranger", 15), 2), -40)
    command = corpus.get_enrollment("Ben", 2, skip=22)  # after the 20 s that are enrolled
    samples[10 * RATE : 12 * RATE] += scale_to_dbfs(command)
    bundle = build_bundle(model, {"Ben": corpus.get_enrollment("Ben")})
    [turn] = [event for event in collect_events(bundle, [samples]) if event.final and event.speaker]
    assert 9 < turn.start < 11 and 11.3 < turn.end < 13


def test_single_word_is_identified_after_recent_turn(campplus_model, corpus):
    enrollments = {name: corpus.get_enrollment(name) for name in ("Ada", "Ben")}
    blocks = [corpus.get_speech("Ben", 8), generate_silence(1)]
    for index in range(8):
        blocks += corpus.get_speech("Ben", 0.5, 10 + index), generate_silence(1)
    events = collect_events(build_bundle(campplus_model, enrollments), blocks)
    names = [event.speaker for event in events if event.final and event.start > 8.5]
    assert names.count("Ben") >= 4 and "Ada" not in names


@pytest.mark.parametrize("names", [("stranger", "Ada"), ("Ben", "stranger"), ("Ada", "Ben")])
def test_clip_with_two_speakers_is_rejected(model, corpus, names):
    bundle = build_bundle(model, {name: corpus.get_enrollment(name) for name in ("Ada", "Ben")})
    engine, gap = choose_engine(model).create_engine(bundle.speakers), generate_silence(0.5)
    first, second = (
        scale_to_dbfs(corpus.get_speech(name, 1.5 if name == "stranger" else 4)) for name in names
    )
    assert identify_clip(model.vad, engine, [first, gap, second]).speaker is None
    target = max(first, second, key=len)
    assert identify_clip(model.vad, engine, [target[:RATE], gap, target[RATE:]]).speaker in names


@pytest.fixture(scope="module")
def dev_speakers(corpus):
    directories = sorted((corpus.path / "dev").iterdir())
    return [path.name for path in directories if len(list(path.iterdir())) > 1][::3]


def test_own_enrollment_is_named_and_repetition_keeps_a_name(model, corpus, dev_speakers):
    bundle = build_bundle(model, {name: corpus.get_enrollment(name) for name in dev_speakers})
    engine, named_count = choose_engine(model).create_engine(bundle.speakers), 0
    for name in dev_speakers:
        assert identify_clip(model.vad, engine, [corpus.get_enrollment(name)]).speaker == name
        if identify_clip(model.vad, engine, [clip := corpus.get_speech(name, 5)]).speaker == name:
            assert identify_clip(model.vad, engine, [clip] * 6).speaker == name
            named_count += 1
    assert named_count >= len(dev_speakers) / 2
