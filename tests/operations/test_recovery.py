"""Recovery from a restored or corrupt state file, corrupt recordings and failed writes."""

import shutil
import subprocess

import pytest

from edgeid.errors import EdgeidError
from edgeid.operations.access import open_device, serve_device
from edgeid.storage.data_directory import DataDirectory
from edgeid.storage.state import State
from tests.operations.devices import (
    contains_vector,
    get_speech_seconds,
    install_bundle,
    load_device,
    make_clips,
    recover_device,
)


def test_recover_adopts_recordings_missing_from_restored_state(enrolled_device, corpus, tmp_path):
    backup = shutil.copytree(enrolled_device.data, tmp_path / "backup")
    clip_path = corpus.save_audio(tmp_path / "cat.wav", corpus.get_enrollment("Cat"))
    enrolled_device("enroll", "Cat", clip_path)
    enrolled_device("rename", "Ada", "Adaeze")
    shutil.copytree(backup, enrolled_device.data, dirs_exist_ok=True)
    assert "Cat's directory" in enrolled_device("voices").stderr
    assert "edgeid recover" in load_device(enrolled_device.data).check_recordings()[0].hint
    enrolled_device("recover")
    assert enrolled_device.list_names() == ["Ada", "Ben", "Cat"]
    assert len(list(enrolled_device.data.rglob("*.flac"))) == 3


def test_recover_rebuilds_corrupt_state_with_its_bundle(
    enrolled_device, other_model_path, save_clip
):
    enrolled_device("bundle", "install", other_model_path)
    expected_info = enrolled_device.read_json("info")
    [expected] = enrolled_device.read_json("identify", save_clip("Ada"))
    (enrolled_device.data / "state").write_bytes(b"EDGEST corrupt")
    assert "edgeid recover" in enrolled_device.run_expecting_error("voices")
    enrolled_device("recover")
    assert enrolled_device.read_json("info") == expected_info
    [actual] = enrolled_device.read_json("identify", save_clip("Ada"))
    assert actual["scores"] == pytest.approx(expected["scores"], abs=0.1)


@pytest.mark.parametrize("fault", ["corrupt", "missing", "old state", "old directory"])
def test_forgotten_speaker_stays_forgotten_after_state_is_lost(
    device, data_directory, export_directory, build_bundle, tmp_path, fault
):
    install_bundle(device, bundle_data := build_bundle(export_directory))
    device.apply_forget_request("Eve", "first")  # the backup then has older tombstones
    _, vector = device.get_active_bundle().speakers[0].vectors.copy().popitem()
    backup = shutil.copytree(data_directory, tmp_path / "backup")
    device.apply_forget_request("Ada", "second")
    match fault:
        case "corrupt":
            (data_directory / "state").write_bytes(b"EDGEST corrupt")
        case "missing":
            (data_directory / "state").unlink()
            shutil.copytree(
                backup / "recordings", data_directory / "recordings", dirs_exist_ok=True
            )
        case "old state":
            shutil.copy(backup / "state", data_directory)
        case "old directory":
            shutil.copytree(backup, data_directory, dirs_exist_ok=True)
    device = recover_device(data_directory)
    assert device.list_speakers() == list(data_directory.rglob("*.flac")) == []
    assert not contains_vector(data_directory, vector)
    assert "forgotten" in install_bundle(device, bundle_data).warnings[0]
    assert device.apply_forget_request("Ada", "second").names == []  # it is still a repetition


def test_restored_tombstones_do_not_erase_speaker_who_enrolled_again(
    device, data_directory, corpus, tmp_path
):
    device.forget_speaker("Ada", False)
    backup = shutil.copytree(data_directory, tmp_path / "backup")
    device.enroll_speaker("Ada", make_clips(corpus.get_enrollment("Ada")), False)
    shutil.copytree(backup, data_directory, dirs_exist_ok=True)
    assert list(get_speech_seconds(recover_device(data_directory))) == ["Ada"]


def test_recover_separates_two_speakers_who_had_one_name(device, data_directory, corpus):
    old_state = (data_directory / "state").read_bytes()
    device.rename_speaker("Ada", "Adaeze")
    device.enroll_speaker("Ada", make_clips(corpus.get_enrollment("Ben", 8)), False)
    ada_seconds, adaeze_seconds = get_speech_seconds(device).values()
    (data_directory / "state").write_bytes(old_state)
    assert get_speech_seconds(recover_device(data_directory)) == pytest.approx(
        {"Ada": adaeze_seconds, "Ada (2)": ada_seconds}, abs=0.3
    )


def test_damaged_bundle_is_reported_across_restarts_until_installed_again(
    data_directory, other_model_path
):
    data = other_model_path.read_bytes()
    bundle_id = install_bundle(load_device(data_directory), data).bundle
    [path] = (data_directory / "bundles").iterdir()
    path.write_bytes(data[:-1])
    error = load_device(data_directory).get_fallback_error()
    assert error.code == "damaged_bundle"
    assert bundle_id in error.message
    with serve_device(data_directory, iter), open_device(data_directory) as remote:
        with pytest.raises(EdgeidError, match=r"previous bundle .* is damaged"):
            remote.roll_back_bundle(False)
        assert remote.get_fallback_error() == error
        install_bundle(remote, data)
    assert load_device(data_directory).get_fallback_error() is None


def test_damaged_network_is_reported_until_removed(data_directory):
    data_directory.mkdir()
    DataDirectory(data_directory).write_state(State(network_id="0" * 16))
    device = load_device(data_directory)
    assert device.get_fallback_error().code == "damaged_model"
    device.remove_network("campplus", False)
    assert device.get_fallback_error() is None


def test_truncated_recording_is_moved_on_rename_and_reported(
    enrolled_device, voices_directory, tmp_path
):
    [path] = (enrolled_device.data / "recordings" / "Ada").iterdir()
    path.write_bytes(truncated := path.read_bytes()[:100_000])
    enrolled_device("rename", "Ada", "Adaeze")
    assert (enrolled_device.data / "recordings" / "Adaeze" / path.name).read_bytes() == truncated
    assert "truncated" in enrolled_device.run_expecting_error("export", tmp_path / "out")
    assert [file.parent.name for file in (tmp_path / "out").rglob("*.flac")] == ["Ben"]
    assert "truncated" in load_device(enrolled_device.data).check_recordings()[0].message
    enrolled_device("enroll", "Adaeze", voices_directory / "Ada")
    assert load_device(enrolled_device.data).check_recordings() == []


def test_set_muted_retries_write_after_failure(small_disk):
    device = load_device(small_disk / "data")
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    with pytest.raises(OSError):
        device.set_muted(True)
    subprocess.run(["mount", "-o", "remount,rw", small_disk], check=True)
    device.set_muted(True)
    assert load_device(small_disk / "data").is_muted()
