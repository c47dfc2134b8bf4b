"""A speaker's identity across bundles and renames."""

import shutil

import pytest

from edgeid.bundle.networks import NETWORK_FORMAT
from edgeid.errors import ConfirmationRequiredError, EdgeidError
from edgeid.speakers.enrollment import Clip
from tests.operations.devices import (
    get_speech_seconds,
    install_bundle,
    load_device,
    make_clips,
    recover_device,
)


def test_speaker_is_union_of_bundled_and_local_recordings(
    device, export_directory, build_bundle, corpus
):
    initial_seconds = get_speech_seconds(device)["Ada"]
    assert install_bundle(device, build_bundle(export_directory)).changes == []
    corpus.save_audio(export_directory / "Ada" / "more.wav", corpus.get_speech("Ada", 15))
    assert install_bundle(device, build_bundle(export_directory)).changes == ["changed Ada"]
    assert 12 < get_speech_seconds(device)["Ada"] - initial_seconds <= 15

    shutil.rmtree(export_directory / "Ada")
    corpus.save_audio(
        export_directory / "Ada" / "longer.wav", corpus.get_enrollment("Ada", 30)[321:]
    )
    install_bundle(device, build_bundle(export_directory))
    assert 6 < get_speech_seconds(device)["Ada"] - initial_seconds <= 10
    device.remove_recordings("Ada", [device.list_recordings("Ada")[1].id])
    assert get_speech_seconds(device)["Ada"] == initial_seconds


def test_speaker_id_is_stable_across_local_and_bundle_renames(
    device, data_directory, export_directory, build_bundle
):
    [original] = device.list_speakers()
    install_bundle(device, bundle_data := build_bundle(export_directory))
    device.rename_speaker("Ada", "Adaeze")
    install_bundle(device, bundle_data)
    assert get_speech_seconds(device) == {"Adaeze": original.seconds}
    (export_directory / "Ada").rename(export_directory / "Ada Obi")
    result = install_bundle(device, build_bundle(export_directory))
    assert result.changes == ["changed Ada Obi (was Adaeze)"]
    [renamed] = device.list_speakers()
    assert (renamed.id, renamed.name, renamed.seconds) == (original.id, "Ada Obi", original.seconds)
    assert [path.name for path in (data_directory / "recordings").iterdir()] == ["Ada Obi"]


@pytest.mark.real_speech
def test_install_skips_different_speaker_with_same_name(device, build_bundle, corpus, tmp_path):
    corpus.save_audio(tmp_path / "others" / "Ada" / "a.wav", corpus.get_enrollment("Ben"))
    initial_seconds = get_speech_seconds(device)
    assert "does not match" in install_bundle(device, build_bundle(tmp_path / "others")).warnings[0]
    assert get_speech_seconds(device) == initial_seconds
    device.rename_speaker("Ada", "Adaeze")
    assert list(get_speech_seconds(device)) == ["Ada", "Adaeze"]


@pytest.mark.real_speech
def test_similar_namesake_is_refused_from_every_source(
    data_directory, build_bundle, corpus, tmp_path
):
    device = load_device(data_directory)
    ben = device.enroll_speaker("Ben", make_clips(corpus.get_speech("Ben", 6)), False)
    device.enroll_speaker(
        "Ada", make_clips(corpus.get_speech("Ada", 6)), False
    )  # raises joint LLRs
    [clip] = make_clips(samples := corpus.get_speech("stranger", 10))
    for source_name in ("that turn", f"Ben/{'0' * 16}.flac"):  # the second is an export
        with pytest.raises(ConfirmationRequiredError, match="does not match"):
            device.add_recordings(ben.speaker_id, [Clip(source_name, clip.samples)], False)
    corpus.save_audio(tmp_path / "others" / "Ben" / "a.wav", samples)
    bundle_data = build_bundle(tmp_path / "others")
    assert "does not match" in install_bundle(device, bundle_data).warnings[0]
    (data_directory / "state").unlink()
    device = recover_device(data_directory)
    assert [recording.id for recording in device.list_recordings("Ben")] == ben.recording_ids
    assert "merged" in device.install_bundle(bundle_data, "bundle", True, []).warnings[0]


@pytest.mark.real_speech
def test_bundled_namesake_is_compared_without_the_added_network(
    device, campplus_model, build_bundle, corpus, tmp_path
):
    device.add_network(NETWORK_FORMAT.serialize(campplus_model.get_system("neural")), False)
    corpus.save_audio(tmp_path / "others" / "Ada" / "a.wav", corpus.get_enrollment("Ben", 8))
    assert "does not match" in install_bundle(device, build_bundle(tmp_path / "others")).warnings[0]


def test_rollback_is_refused_if_device_changed_after_preview(
    device, export_directory, build_bundle
):
    install_bundle(device, build_bundle(export_directory))
    preview = device.preview_rollback()
    device.rename_speaker("Ada", "Adaeze")
    with pytest.raises(EdgeidError, match="after the preview"):
        device.roll_back_bundle(False, preview.change_id)
    assert device.roll_back_bundle(False, device.preview_rollback().change_id).bundle == "built-in"


def test_names_match_regardless_of_case_and_invisible_characters(
    device, export_directory, build_bundle, corpus
):
    device.enroll_speaker("a\u200bda\u200d", make_clips(corpus.get_speech("Ada", 6)), False)
    corpus.save_audio(export_directory / "ADA" / "more.wav", corpus.get_speech("Ada", 8, skip=10))
    install_bundle(device, build_bundle(export_directory))
    assert len(device.list_speakers()) == 1
    assert len(device.list_recordings("ada")) == 3
