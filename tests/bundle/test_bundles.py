import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeid import EdgeidError
from edgeid.bundle import BUILT_IN_PATH
from edgeid.bundle.format import BUNDLE_FORMAT, load_and_test_bundle, read_bundle

BUILT_IN_DATA = BUILT_IN_PATH.read_bytes()


def test_built_in_bundle_is_small_and_round_trips():
    assert len(BUILT_IN_DATA) <= 6_000_000
    assert BUNDLE_FORMAT.serialize(read_bundle(BUILT_IN_PATH)) == BUILT_IN_DATA


@given(
    st.integers(0, len(BUILT_IN_DATA) - 1) | st.integers(0, 60), st.integers(1, 255), st.booleans()
)
def test_load_rejects_any_corruption(offset, xor_mask, truncate):
    corrupt = bytearray(BUILT_IN_DATA)
    corrupt[offset] ^= xor_mask
    with pytest.raises(EdgeidError):
        load_and_test_bundle(bytes(corrupt[:offset] if truncate else corrupt), "bundle")


def test_info_on_newer_format_suggests_upgrade(edgeid, tmp_path):
    (tmp_path / "new").write_bytes(BUILT_IN_DATA[:6] + b"\0\x09" + BUILT_IN_DATA[8:])
    assert "upgrade edgeid" in edgeid.run_expecting_error("info", tmp_path / "new")


def test_install_adds_bundled_speakers_and_rollback_removes_them(
    edgeid, voices_directory, save_clip
):
    edgeid("bundle", "build", "--voices", voices_directory, "--out", "home.edgeid")
    assert edgeid.read_json("info", "home.edgeid")[0]["voices"] == ["Ada", "Ben"]
    edgeid("bundle", "install", "home.edgeid")
    assert edgeid.identify_speaker(save_clip("Ben")) == "Ben"
    edgeid("bundle", "rollback")
    assert edgeid.list_names() == []


def test_install_does_not_copy_built_in_bundle(edgeid, other_model_path):
    edgeid("bundle", "install", other_model_path)
    edgeid("bundle", "install", "built-in")
    assert edgeid.read_json("info")[0]["bundle"] == "built-in"
    assert len(list((edgeid.data / "bundles").iterdir())) == 1  # the previous bundle


def test_install_rebuilds_local_embeddings_for_new_model(
    enrolled_device, other_model_path, save_clip
):
    [before] = enrolled_device.read_json("identify", save_clip("Ada"))
    enrolled_device("bundle", "install", other_model_path)
    [after] = enrolled_device.read_json("identify", save_clip("Ada"))
    assert after["scores"] == pytest.approx(before["scores"], abs=0.01)
    assert after["speaker"] == "Ada"


def test_install_requires_force_when_speaker_has_no_recordings(
    enrolled_device, other_model_path, save_clip
):
    next((enrolled_device.data / "recordings" / "Ada").iterdir()).unlink()
    assert "Ada" in enrolled_device.run_expecting_error("bundle", "install", other_model_path)
    assert enrolled_device.identify_speaker(save_clip("Ada")) == "Ada"
    assert "Ada" in enrolled_device("bundle", "install", other_model_path, "--force").stderr
    assert list(enrolled_device.read_json("identify", save_clip("Ada"))[0]["scores"]) == ["Ben"]
    enrolled_device("bundle", "rollback")
    assert enrolled_device.identify_speaker(save_clip("Ada")) == "Ada"


def test_forget_removes_speaker_from_all_bundles_and_blocks_reinstall(
    edgeid, voices_directory, other_model_path
):
    edgeid("bundle", "build", "--voices", voices_directory, "--out", "one")
    edgeid(
        "bundle", "build", "--voices", voices_directory, "--out", "two", "--model", other_model_path
    )
    edgeid("bundle", "install", "one")
    edgeid("bundle", "install", "two")
    edgeid("forget", "ada")
    bundles = map(read_bundle, (edgeid.data / "bundles").iterdir())
    assert [[speaker.name for speaker in bundle.speakers] for bundle in bundles] == [["Ben"]] * 2
    edgeid("bundle", "rollback")
    assert "Ada" in edgeid("bundle", "install", "two").stderr
    assert edgeid.list_names() == ["Ben"]
    edgeid("bundle", "install", "two", "--restore", "Ada")
    assert edgeid.list_names() == ["Ada", "Ben"]


def test_corrupt_active_bundle_falls_back_to_previous(enrolled_device, other_model_path, save_clip):
    enrolled_device("bundle", "install", other_model_path)
    next((enrolled_device.data / "bundles").iterdir()).write_bytes(BUILT_IN_DATA[:1000])
    assert "falling back" in enrolled_device("voices").stderr
    assert enrolled_device.identify_speaker(save_clip("Ada")) == "Ada"
