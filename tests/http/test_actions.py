"""The page's actions, on a device in this process."""

import shutil

import pytest

from edgeid.config.settings import Settings
from edgeid.errors import ConfirmationRequiredError, EdgeidError
from edgeid.http.actions import (
    Actions,
    EmptyRequest,
    EnrollRequest,
    EnrollTurnRequest,
    RollbackRequest,
    SpeakerRequest,
    TurnRequest,
    UploadedFile,
)
from edgeid.http.corrections import Corrections
from edgeid.http.monitor import Monitor
from edgeid.operations.access import open_device
from edgeid.scoring.decision import create_empty_decision
from edgeid.streaming.events import Event


@pytest.fixture
def device(enrolled_data_directory, corpus, tmp_path):
    with open_device(shutil.copytree(enrolled_data_directory, tmp_path / "data")) as device:
        yield device


@pytest.fixture
def actions(device, corpus):
    """Its monitor holds the unnamed turn "turn", in which Ben speaks."""
    monitor = Monitor(str)
    monitor.poll_state()
    monitor.record_audio(corpus.get_speech("Ben", 5), 0)
    event = Event(None, 0.1, "uncertain", 1, "turn", True, 0, 5, 5, "")
    monitor.record_event(event, create_empty_decision("uncertain"))
    return Actions(device, monitor, Corrections({}), Settings())


@pytest.mark.parametrize("source", ["file", "turn"])
def test_wrong_voice_is_added_only_with_the_message_that_was_shown(
    source, actions, device, save_clip
):
    ada, files = device.list_speakers()[0], [UploadedFile("a.wav", save_clip("Ben").read_bytes())]

    def add_audio(confirmed_message):
        if source == "turn":
            return actions.enroll_turn(EnrollTurnRequest("turn", ada.id, confirmed_message))
        return actions.enroll_speaker(EnrollRequest("Ada", files, ada.id, confirmed_message))

    with pytest.raises(ConfirmationRequiredError, match="Ben") as doubt:
        add_audio("the audio appears to contain more than one speaker")
    assert device.list_speakers()[0] == ada
    assert add_audio(doubt.value.message).added_seconds > 3


def test_new_speaker_never_joins_a_namesake(actions, save_clip):
    files = [UploadedFile("a.wav", save_clip("Ada", 6).read_bytes())]
    with pytest.raises(EdgeidError) as error:
        actions.enroll_speaker(EnrollRequest(" ADA", files))
    assert error.value.code == "speaker_exists"


def test_forget_follows_the_id_and_discards_turn_audio_at_once(actions, device):
    ben = device.list_speakers()[1]
    device.rename_speaker("Ben", "Benjamin")
    device.rename_speaker("Ada", "Ben")
    assert actions.get_turn_audio(TurnRequest("turn")).pcm
    actions.forget_speaker(SpeakerRequest(ben.id))
    assert [speaker.name for speaker in device.list_speakers()] == ["Ben"]
    with pytest.raises(EdgeidError, match="discarded"):
        actions.get_turn_audio(TurnRequest("turn"))


def test_rollback_is_refused_if_speakers_changed_after_the_preview(
    actions, device, other_model_path
):
    installed = device.install_bundle(other_model_path.read_bytes(), "other", False, [])
    preview = actions.preview_rollback(EmptyRequest())
    device.rename_speaker("Ben", "Benjamin")
    with pytest.raises(EdgeidError) as error:
        actions.roll_back_bundle(RollbackRequest(preview.change_id, force=True))
    assert (error.value.code, device.get_bundle_id()) == ("bundle_changed", installed.bundle)


def test_damaged_upload_is_reported_to_the_page_and_not_logged(actions, corpus, tmp_path, caplog):
    data = corpus.save_audio(tmp_path / "Cat.flac", corpus.get_speech("Cat", 8)).read_bytes()
    file = UploadedFile("Cat.flac", data[:40_000] + bytes(400) + data[40_400:])
    for result in (
        actions.analyze_recording(file),
        actions.enroll_speaker(EnrollRequest("Cat", [file])),
    ):
        assert sum("Cat.flac is damaged" in warning for warning in result.warnings) == 1
    assert "Cat" not in caplog.text
