"""`enroll` with a label selects the speech that `label` last showed under it."""

import numpy as np
import pytest

from edgeid import EdgeidError, Recognizer
from edgeid.diarization.pipeline import Labelling
from edgeid.operations.access import open_device
from edgeid.storage import label_history
from edgeid.storage.label_history import LabelHistory
from tests.support.corpus import generate_silence


@pytest.fixture(scope="module")
def talk(corpus):
    turns = [(corpus.get_speech(name, 6), generate_silence(1)) for name in ("Ada", "Ben", "Cat")]
    return np.concatenate([samples for turn in turns for samples in turn])


def select_audio(recognizer, talk, label):
    [clip] = recognizer.read_clips(talk, label=label)
    return clip.samples.tobytes()


def test_label_keeps_its_speech_after_any_change(talk, corpus, tmp_path, other_model_path):
    recognizer = Recognizer(directory := tmp_path / "data")
    labels = [segment.label for segment in recognizer.label(talk).segments]
    assert labels == ["stranger-1", "stranger-2", "stranger-3"]
    expected = select_audio(recognizer, talk, "stranger-2")
    recognizer.enroll("Ada", corpus.get_enrollment("Ada"))
    assert select_audio(Recognizer(directory), talk, "stranger-2") == expected

    labels = [segment.label for segment in recognizer.label(talk).segments]
    assert labels == ["Ada", "stranger-1", "stranger-2"]
    assert select_audio(recognizer, talk, "ada") != expected
    assert b"Ada" not in next((directory / "labels").iterdir()).read_bytes()
    with open_device(directory) as device:
        device.forget_speaker("Ada", False)
        device.install_bundle(other_model_path.read_bytes(), "bundle", False, [])
    recognizer = Recognizer(directory, engine="ivector")
    assert select_audio(recognizer, talk, "stranger-1") == expected

    recognizer.enroll("Ada", corpus.get_enrollment("Cat", 10))
    with pytest.raises(EdgeidError, match="no speaker with label 'Ada'"):
        select_audio(recognizer, talk, "Ada")


def test_label_is_refused_if_it_cannot_be_stored(talk, tmp_path, caplog):
    (tmp_path / "labels").touch()
    recognizer, speech = Recognizer(tmp_path), talk[:96_000]
    assert recognizer.label(speech).speakers
    assert "cannot store these labels" in caplog.text
    with pytest.raises(EdgeidError, match="cannot use the data directory"):
        recognizer.enroll("Ada", speech, label="stranger-1")


def test_history_size_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(label_history, "MAX_RECORDINGS", 2)
    for audio_id in "abc":
        LabelHistory(tmp_path, {}).write_labels(audio_id, Labelling(0, [], []))
    assert len(list((tmp_path / "labels").iterdir())) == 2


def test_damaged_file_is_reported_once(talk, corpus, tmp_path, caplog):
    data = (path := corpus.save_audio(tmp_path / "talk.flac", talk[:96_000])).read_bytes()
    path.write_bytes(data[:30_000] + bytes(400) + data[30_400:])
    select_audio(Recognizer(tmp_path / "data"), path, "stranger-1")
    assert caplog.text.count("is damaged") == 1
