import errno
import shutil
from argparse import Namespace

import pytest

from edgeid.audio.files import read_file
from edgeid.cli.bundles import build_bundle
from edgeid.cli.export import export_recordings
from edgeid.errors import ConfirmationRequiredError, EdgeidError
from edgeid.operations.export import export_device
from edgeid.storage import recordings
from tests.operations.devices import load_device, make_clips


@pytest.fixture
def kitchen(enrolled_data_directory, data_directory):
    """A device with Ada and Ben."""
    return load_device(shutil.copytree(enrolled_data_directory, data_directory))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "backups" / "people"


@pytest.fixture
def run_export(kitchen, data_directory, monkeypatch, tmp_path):
    """A function that runs the command's handler, and returns whether it reported a failure."""
    (tmp_path / "settings.yaml").write_text("device: kitchen")
    monkeypatch.setenv("EDGEID_CONFIG", str(tmp_path / "settings.yaml"))
    monkeypatch.setenv("EDGEID_DATA_DIR", str(data_directory))
    return lambda path, *names: export_recordings(Namespace(folder=path, names=names))


def count_files(directory):
    return {path.name: len(list(path.iterdir())) for path in directory.glob("[!.]*")}


@pytest.mark.parametrize("new_name", ["Adaeze", "ADA"])
def test_export_follows_rename(kitchen, output, new_name):
    export_device(kitchen, "kitchen", output)
    kitchen.rename_speaker("Ada", new_name)
    assert export_device(kitchen, "kitchen", output, [new_name]) == (1, 0, [], [])
    assert count_files(output) == {new_name: 1, "Ben": 1}


def test_export_follows_swapped_names(kitchen, output):
    export_device(kitchen, "kitchen", output)
    [recording_path] = (output / "Ada").iterdir()
    for old_name, new_name in (("Ada", "Cat"), ("Ben", "Ada"), ("Cat", "Ben")):
        kitchen.rename_speaker(old_name, new_name)
    export_device(kitchen, "kitchen", output)
    assert count_files(output) == {"Ada": 1, "Ben": 1}
    assert (output / "Ben" / recording_path.name).is_file()


def test_export_removes_only_requested_speakers_recordings(kitchen, output, corpus):
    addition = kitchen.enroll_speaker("Ada", make_clips(corpus.get_speech("Ada", 3)), True)
    export_device(kitchen, "kitchen", output)
    kitchen.remove_recordings("Ada", addition.recording_ids)
    kitchen.forget_speaker("Ben", False)
    assert export_device(kitchen, "kitchen", output, ["ada"]).removed_count == 1
    assert count_files(output) == {"Ada": 1, "Ben": 1}
    kitchen.forget_speaker("Ada", False)
    assert export_device(kitchen, "kitchen", output).removed_count == 2
    assert list(output.iterdir()) == []


def test_export_keeps_files_that_it_did_not_write(kitchen, output):
    export_device(kitchen, "kitchen", output)
    shutil.copy(next((output / "Ada").iterdir()), output / "Ada" / f"{16 * 'a'}.flac")
    next((output / "Ben").iterdir()).write_bytes(b"fLaC, edited")
    for name in ("Ada", "Ben"):
        kitchen.forget_speaker(name, False)
    assert len(export_device(kitchen, "kitchen", output).warnings) == 2
    assert count_files(output) == {"Ada": 1, "Ben": 1}


def test_export_keeps_files_of_other_and_reinstalled_devices(kitchen, output, tmp_path, corpus):
    clone = load_device(shutil.copytree(tmp_path / "data", tmp_path / "hall"))
    export_device(kitchen, "kitchen", output)
    export_device(clone, "hall", output)
    clone.forget_speaker("Ada", False)
    export_device(clone, "hall", output)
    reinstalled = load_device(tmp_path / "reinstalled")
    reinstalled.enroll_speaker("Cat", make_clips(corpus.get_enrollment("Cat", 9)), True)
    export_device(reinstalled, "kitchen", output)
    assert count_files(output) == {"Ada": 1, "Ben": 1, "Cat": 1}


def test_export_command_fails_without_claiming_success(
    run_export, output, data_directory, monkeypatch, capsys
):
    def fail_write(path, _):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    with pytest.raises(EdgeidError, match="no recordings of Adda on kitchen"):
        run_export(output, "Ben", "Adda")
    with pytest.raises(EdgeidError, match="own recordings"):
        run_export(data_directory / "recordings")
    with pytest.raises(EdgeidError, match="it is not a directory"):
        run_export(data_directory / "state")
    with monkeypatch.context() as patch:
        patch.setattr(recordings, "write_atomically", fail_write)
        with pytest.raises(OSError, match="No space"):
            run_export(output)
    assert not output.exists()
    next((data_directory / "recordings" / "Ada").iterdir()).write_bytes(b"corrupt")
    assert run_export(output)
    assert capsys.readouterr().out == ""
    assert not run_export(output, "Ben")
    assert capsys.readouterr().out.startswith("Exported 1 voice,")


@pytest.mark.parametrize("suffix", [".flac", ".ogg"])
def test_build_refuses_one_recording_under_two_names(kitchen, output, corpus, run_export, suffix):
    export_device(kitchen, "kitchen", output, ["Ada"])
    [path] = (output / "Ada").iterdir()
    corpus.save_audio(output / "Mum" / path.with_suffix(suffix).name, read_file(path)[9999:])
    with pytest.raises(EdgeidError, match="Ada and Mum have the same recording"):
        build_bundle(Namespace(voices=output, out=output / "b", model=None, force=True))


@pytest.mark.real_speech
def test_build_refuses_one_voice_under_two_names(output, corpus, run_export):
    corpus.save_audio(output / "Ben" / "a.wav", corpus.get_enrollment("Ben"))
    corpus.save_audio(output / "Dad" / "a.wav", corpus.get_speech("Ben", 20))
    with pytest.raises(ConfirmationRequiredError, match="Ben and Dad appear to be the same"):
        build_bundle(Namespace(voices=output, out=output / "b", model=None, force=False))


def test_build_refuses_to_replace_recording(tmp_path):
    (path := tmp_path / "take.wav").write_bytes(b"RIFF")
    with pytest.raises(EdgeidError, match="is not an edgeid bundle"):
        build_bundle(Namespace(voices=tmp_path, out=path))
