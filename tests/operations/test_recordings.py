"""Removing recordings and undoing additions."""

import shutil

import pytest

from edgeid.errors import EdgeidError
from tests.operations.devices import get_speech_seconds, install_bundle, make_clips


def list_ids(device):
    return [recording.id for recording in device.list_recordings("Ada")]


def add_speech(device, corpus, *offsets, seconds=3):
    signals = [corpus.get_speech("Ada", seconds, skip=offset) for offset in offsets]
    return device.enroll_speaker("Ada", make_clips(*signals), True)


def test_undo_removes_only_its_addition_after_later_addition_and_rename(device, corpus):
    initial_ids = list_ids(device)
    first, second = add_speech(device, corpus, 0, 4), add_speech(device, corpus, 8)
    device.rename_speaker("Ada", "ADA")
    result = device.undo_addition(first.speaker_id, first.recording_ids)
    assert [recording.id for recording in result.recordings] == first.recording_ids
    assert len(first.recording_ids) == 2
    with pytest.raises(EdgeidError, match="nothing was removed"):
        device.undo_addition(first.speaker_id, first.recording_ids + second.recording_ids)
    assert list_ids(device) == initial_ids + second.recording_ids


def test_removal_that_leaves_too_little_speech_changes_nothing(device, data_directory, corpus):
    [first_id] = list_ids(device)
    with pytest.raises(EdgeidError, match="forget Ada"):
        device.undo_enrollment("Ada")
    add_speech(device, corpus, 0)
    with pytest.raises(EdgeidError, match="a voice needs 5 s"):
        device.remove_recordings("Ada", [first_id])
    assert len(list_ids(device)) == len(list(data_directory.rglob("*.flac"))) == 2


def test_undo_keeps_recording_that_the_addition_only_repaired(device, data_directory, corpus):
    [path] = data_directory.rglob("*.flac")
    path.write_bytes(b"corrupt")
    clips = make_clips(corpus.get_enrollment("Ada"), corpus.get_speech("Ada", 6))
    assert len(device.enroll_speaker("Ada", clips, True).recording_ids) == 1
    device.undo_enrollment("Ada")
    assert (list_ids(device), device.check_recordings()) == ([path.stem], [])


def test_undo_keeps_copy_in_bundle(device, export_directory, build_bundle):
    install_bundle(device, build_bundle(export_directory))
    initial_seconds = get_speech_seconds(device)
    assert "own copy of 1 recording," in device.undo_enrollment("Ada").warnings[0]
    assert get_speech_seconds(device) == initial_seconds


def test_bundle_of_removed_recordings_adds_no_speaker_without_speech(
    device, export_directory, build_bundle, corpus, tmp_path
):
    small_directory = shutil.copytree(export_directory, tmp_path / "small")
    corpus.save_audio(export_directory / "Ada" / "more.wav", corpus.get_speech("Ada", 8))
    install_bundle(device, build_bundle(export_directory))
    device.remove_recordings("Ada", list_ids(device)[:1])
    assert install_bundle(device, build_bundle(small_directory)).lost == ["Ada"]
    assert device.list_speakers() == []
    assert device.roll_back_bundle(False).gained == ["Ada"]


def test_create_speaker_refuses_existing_name_even_if_forced(device, corpus):
    with pytest.raises(EdgeidError) as raised:
        device.create_speaker("ADA", make_clips(corpus.get_speech("Ben", 6)), True)
    assert raised.value.code == "speaker_exists"
