"""A device's first start after an upgrade that changes the built-in model and CAM++'s features."""

import pytest
from msgspec.structs import replace

from edgeid.bundle.format import Bundle, write_bundle
from edgeid.bundle.networks import NETWORK_FORMAT, SUPERSEDED_CAMPPLUS_SPACE_ID
from edgeid.embedding.pretrained import TRAINING_FBANKS, FbankConvention
from edgeid.storage.data_directory import DataDirectory
from edgeid.storage.snapshot import DeviceSnapshot

SHERPA_ONNX_FBANKS = TRAINING_FBANKS | {"3d-speaker": FbankConvention("povey", 400, False)}
NETWORK_ID = "0" * 16


@pytest.fixture(scope="module")
def old_campplus(campplus_model):
    system = campplus_model.get_system("neural")
    embedder = replace(system.embedder, fbanks=SHERPA_ONNX_FBANKS)
    return replace(system, embedder=embedder, embedding_space_id=SUPERSEDED_CAMPPLUS_SPACE_ID)


def write_old_device(data_path, old_campplus, bundle=None):
    """Add `old_campplus`, and embed the recordings for it and for `bundle`'s model alone."""
    directory = DataDirectory(data_path)
    directory.write_network(NETWORK_ID, NETWORK_FORMAT.serialize(old_campplus))
    state = directory.read_state()
    state = replace(state, network_id=NETWORK_ID, network_bundle_id=state.bundle_id)
    snapshot = DeviceSnapshot(state, bundle or directory.read_bundle(state.bundle_id), old_campplus)
    directory.write_state(snapshot.rebuild_embeddings(directory.recordings).state)


def read_added_network(data_path):
    directory = DataDirectory(data_path)
    return directory.read_network(directory.read_state().network_id)


def test_local_voices_are_rebuilt_for_the_new_models(
    enrolled_device, old_campplus, model, save_clip
):
    old_systems = [replace(system, embedding_space_id=system.role) for system in model.systems]
    write_old_device(
        enrolled_device.data, old_campplus, Bundle(replace(model, systems=old_systems))
    )
    assert enrolled_device.identify_speaker(save_clip("Ben")) == "Ben"
    assert [speaker["usable"] for speaker in enrolled_device.read_json("voices")] == [True, True]
    assert read_added_network(enrolled_device.data).embedder.fbanks == TRAINING_FBANKS


def test_campplus_keeps_its_options_while_a_bundle_has_vectors_without_audio(
    enrolled_device, old_campplus, model, corpus, save_clip, tmp_path
):
    write_bundle(Bundle(model.replace_system(old_campplus)), tmp_path / "old")
    corpus.save_audio(tmp_path / "voices/Ada/other-day.wav", corpus.get_speech("Ada", 15, 10))
    enrolled_device(
        "bundle",
        "build",
        "--model",
        tmp_path / "old",
        "--voices",
        tmp_path / "voices",
        "--out",
        "b",
    )
    enrolled_device("bundle", "install", "b", "--force")
    expected = enrolled_device.read_json("voices")
    assert expected[0]["in_bundle"]
    write_old_device(enrolled_device.data, old_campplus)
    assert enrolled_device.read_json("voices") == expected
    assert enrolled_device.identify_speaker(save_clip("Ada")) == "Ada"
    assert read_added_network(enrolled_device.data).embedder.fbanks == SHERPA_ONNX_FBANKS
