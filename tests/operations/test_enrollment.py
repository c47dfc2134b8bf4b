import os
import pty
import subprocess
import sys

import numpy as np
import pytest

from edgeid.audio.files import find_speaker_directories
from edgeid.errors import ConfirmationRequiredError
from tests.operations.devices import get_speech_seconds, load_device, make_clips
from tests.support.corpus import RATE, read_audio


@pytest.fixture
def read_words(corpus):
    """A function that returns a speaker's 24 single words."""
    files_by_name = find_speaker_directories(corpus.path / "commands")
    return lambda name: [read_audio(path) for path in files_by_name[name] if path.stem.isdigit()]


@pytest.mark.real_speech
def test_enroll_rejects_other_speakers_and_stores_nothing(
    device, data_directory, corpus, build_bundle, tmp_path
):
    ben, cat = corpus.get_enrollment("Ben", 10), corpus.get_enrollment("Cat", 10)
    mixture, original_paths = np.concatenate((ben, cat)), set(data_directory.rglob("*"))
    for expected_message, name, signals in [
        ("does not match", "Ada", [ben]),
        ("more than one", "Bo", [mixture]),
        ("more than one", "Bo", np.split(mixture, 10)),
        ("different speakers", "Bo", [ben, cat]),
        ("different speakers", "Bo", [ben, *np.split(cat[: 6 * RATE], 3)]),
    ]:
        with pytest.raises(ConfirmationRequiredError, match=expected_message):
            device.enroll_speaker(name, make_clips(*signals), False)
    assert set(data_directory.rglob("*")) == original_paths
    corpus.save_audio(tmp_path / "mixed" / "Bo" / "a.wav", mixture)
    with pytest.raises(ConfirmationRequiredError, match="--force"):
        build_bundle(tmp_path / "mixed")
    assert (
        device.enroll_speaker("Ada", make_clips(corpus.get_speech("Ada", 10)), False).added_seconds
        > 8
    )


def test_first_enrollment_accepts_short_clips_that_total_enough(data_directory, corpus):
    clips = make_clips(*np.split(corpus.get_enrollment("Ada", 12), 8))
    assert load_device(data_directory).enroll_speaker("Ada", clips, False).total_seconds > 8


@pytest.mark.real_speech
def test_first_enrollment_rejects_most_mixtures_of_single_words(tmp_path, read_words):
    rejected_count = 0
    for number in range(1, 6):
        words = read_words(f"ar-{number:02}")[:12] + read_words(f"ar-{number + 7:02}")[12:]
        try:
            load_device(tmp_path / str(number)).enroll_speaker("Bo", make_clips(*words), False)
        except ConfirmationRequiredError:
            rejected_count += 1
    assert rejected_count >= 3  # about three in four are detected


@pytest.mark.real_speech
def test_first_enrollment_accepts_words_despite_one_misclassified_as_narrowband(
    data_directory, read_words
):
    result = load_device(data_directory).enroll_speaker(
        "Bo", make_clips(*read_words("ar-18")), False
    )
    assert result.total_seconds > 8
    assert any("appears to be narrowband" in warning for warning in result.warnings)


@pytest.mark.real_speech
def test_first_enrollment_skips_brief_clip_that_does_not_match(data_directory, corpus):
    device = load_device(data_directory)
    clips = make_clips(corpus.get_enrollment("Ada", 10), corpus.get_speech("Ben", 2))
    assert "did not match" in device.enroll_speaker("Ada", clips, False).warnings[0]
    assert len(device.list_recordings("Ada")) == len(list(data_directory.rglob("*.flac"))) == 1


def test_confirmation_overrides_validation_and_undo_reverts_it(enrolled_device, save_clip):
    enrolled_device.start("--input", "-")
    expected_results = enrolled_device.read_json("identify", save_clip("Ada"))
    assert "--force" in enrolled_device.run_expecting_error("enroll", "Ada", save_clip("Ben", 9))
    controller, terminal = pty.openpty()
    os.write(controller, b"y\n")
    command = [sys.executable, "-m", "edgeid", "enroll", "Ada", save_clip("Ben", 9)]
    subprocess.run(
        command, env=enrolled_device.environment, stdin=terminal, stderr=terminal, check=True
    )
    assert b"more like Ben" in os.read(controller, 1000)
    assert len(enrolled_device.read_json("recordings", "Ada")) == 2
    enrolled_device("undo", "Ada")
    assert enrolled_device.read_json("identify", save_clip("Ada")) == expected_results
    assert len(list(enrolled_device.data.rglob("*.flac"))) == 2


def test_enroll_counts_duplicate_speech_once(device, corpus):
    session, initial_seconds = corpus.get_enrollment("Ada", 30), get_speech_seconds(device)["Ada"]
    for excerpt in (0.5 * session[1234 : 19 * RATE], session[5 * RATE + 77 : 8 * RATE]):
        assert "already" in device.enroll_speaker("Ada", make_clips(excerpt), False).warnings[0]
    tail = session[12 * RATE + 99 :]
    result = device.enroll_speaker("Ada", make_clips(tail, tail[500:]), False)
    assert 5 < result.total_seconds - initial_seconds < 10
