import os
import shutil
from itertools import count

import pytest

from edgeid.bundle.format import read_bundle
from edgeid.errors import EdgeidError
from edgeid.storage.data_directory import DataDirectory
from tests.operations.devices import (
    contains_vector,
    get_speech_seconds,
    install_bundle,
    load_device,
    make_clips,
)
from tests.support.processes import require_programs


class SimulatedCrash(BaseException):
    pass


@pytest.fixture
def unprivileged_edgeid(edgeid, device, data_directory):
    """The command with Ada enrolled, subject to file permissions even if the tests run as root."""
    shutil.copytree(data_directory, edgeid.data)
    if os.geteuid() == 0:
        require_programs("setpriv")
        capabilities = "-dac_override,-dac_read_search"
        options = f"--bounding-set={capabilities}", f"--inh-caps={capabilities}"
        edgeid.prefix = ("setpriv", *options, *edgeid.prefix)
    return edgeid


def test_forget_fails_until_recordings_can_be_deleted(unprivileged_edgeid):
    edgeid, recordings = unprivileged_edgeid, unprivileged_edgeid.data / "recordings"
    (edgeid.data / "bundles").mkdir()
    for directory, mode in [
        (recordings, 0o000),
        (recordings, 0o400),
        (recordings / "Ada", 0o000),
        (recordings / "Ada", 0o500),
        (edgeid.data / "bundles", 0o000),
    ]:
        directory.chmod(mode)
        result = edgeid("forget", "Ada", succeeds=False)
        directory.chmod(0o700)
        [line] = [line for line in result.stderr.splitlines() if "next start" not in line]
        assert "Permission denied" in line
        assert result.stderr == f"{line}\n" or directory.name == "bundles"
    assert edgeid.list_names() == ["Ada"]
    edgeid("forget", "Ada")
    assert list(recordings.iterdir()) == []


def test_daemon_starts_with_unreadable_recordings_and_refuses_forget(unprivileged_edgeid):
    edgeid = unprivileged_edgeid
    (edgeid.data / "recordings").chmod(0o000)
    edgeid.start("--input", "-")
    assert "Permission denied" in edgeid.run_expecting_error("forget", "Ada")
    assert edgeid.list_names() == ["Ada"]
    (edgeid.data / "recordings").chmod(0o700)


def test_forget_blocks_reinstall_under_any_name(
    device, data_directory, export_directory, build_bundle, corpus
):
    vector = next(iter(device.get_active_bundle().speakers[0].vectors.values()))
    install_bundle(device, bundle_data := build_bundle(export_directory))
    device.roll_back_bundle(False)
    device.rename_speaker("Ada", "Adaeze")
    [speaker] = device.list_speakers()
    device.forget_speaker("Adaeze", False)
    assert not contains_vector(data_directory, vector)
    device.roll_back_bundle(False)
    (export_directory / "Ada").rename(export_directory / "Eve")
    assert "Eve" in install_bundle(device, build_bundle(export_directory)).warnings[0]
    with pytest.raises(EdgeidError, match="forgotten"):
        device.add_recordings(speaker.id, make_clips(corpus.get_speech("Ada", 6)), False)
    assert device.list_speakers() == []

    device.enroll_speaker("Ada", make_clips(corpus.get_speech("Ada", 8)), False)
    install_bundle(device, bundle_data)
    assert get_speech_seconds(device)["Ada"] <= 8


def test_forget_keeps_recording_shared_with_another_speaker(
    device, export_directory, build_bundle, corpus
):
    install_bundle(device, bundle_data := build_bundle(export_directory))
    device.enroll_speaker("Duplicate", make_clips(corpus.get_enrollment("Ada")), False)
    device.forget_speaker("Duplicate", False)
    assert install_bundle(device, bundle_data).warnings == []
    assert [speaker.in_bundle for speaker in device.list_speakers()] == [True]


def test_forget_is_atomic_across_crash_at_any_fsync(
    device, data_directory, export_directory, build_bundle, tmp_path, monkeypatch
):
    install_bundle(device, build_bundle(export_directory))
    [bundle_path] = (data_directory / "bundles").iterdir()
    _, vector = read_bundle(bundle_path).speakers[0].vectors.popitem()
    outcomes, real_fsync = set(), os.fsync
    for crash_index in count():
        directory = shutil.copytree(data_directory, tmp_path / str(crash_index))
        device, call_indices = load_device(directory), count()

        def fsync_or_crash(descriptor, call_indices=call_indices, crash_index=crash_index):
            if next(call_indices) >= crash_index:
                raise SimulatedCrash
            real_fsync(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync_or_crash)
            patch.setattr(DataDirectory, "allocate_reserve", lambda _: None)
            try:
                device.forget_speaker("Ada", False)
                break
            except SimulatedCrash:
                pass
        is_enrolled = bool(load_device(directory).list_speakers())
        assert contains_vector(directory, vector) == any(directory.rglob("*.flac")) == is_enrolled
        outcomes.add(is_enrolled)
    assert outcomes == {True, False}


def test_forget_succeeds_on_full_disk(small_disk, voices_directory, build_bundle):
    device = load_device(directory := small_disk / "data")
    install_bundle(device, build_bundle(voices_directory))
    for speaker in device.get_active_bundle().speakers:
        with (
            pytest.raises(OSError),
            (small_disk / "filler").open("ab", buffering=0) as filler,
        ):
            while True:
                filler.write(bytes(4096))
        load_device(directory).forget_speaker(speaker.name, False)
        assert not contains_vector(directory, next(iter(speaker.vectors.values())))
    assert load_device(directory).list_speakers() == []
