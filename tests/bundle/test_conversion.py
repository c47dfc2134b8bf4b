import numpy as np
import pytest
from msgspec.structs import fields, replace

from edgeid.bundle import conversion
from edgeid.bundle.embedder_conversion import dump_embedder
from edgeid.bundle.embedding_space import compute_embedding_space_id
from edgeid.bundle.format import BUNDLE_FORMAT, Bundle
from edgeid.bundle.networks import CALIBRATION_FORMAT, CAMPPLUS_CALIBRATION_PATH
from edgeid.embedding.pretrained import TRAINING_FBANKS, PretrainedEmbedder
from edgeid.errors import EdgeidError
from edgeid.serialization.codec import PackedArray


def test_load_rejects_unknown_calibration_feature(model):
    system = model.systems[0]
    weights = system.calibration.weights | {"inverse_duration": 1.0}
    system = replace(system, calibration=replace(system.calibration, weights=weights))
    data = BUNDLE_FORMAT.serialize(Bundle(replace(model, systems=[system])))
    with pytest.raises(EdgeidError, match="weights must have the keys"):
        BUNDLE_FORMAT.deserialize(data, "bundle")


def test_every_runtime_field_has_a_stored_field(model):
    def count_fields(value):
        if isinstance(value, list | dict):
            return list(map(count_fields, value.values() if isinstance(value, dict) else value))
        if isinstance(value, PackedArray) or not hasattr(value, "__struct_fields__"):
            return None
        return [count_fields(getattr(value, field.name)) for field in fields(value)]

    system, pretrained = model.systems[0], PretrainedEmbedder("name", b"", {}, TRAINING_FBANKS)
    for value, dump in [
        (model.vad, conversion.dump_vad),
        (system.embedder, dump_embedder),
        (model.systems[1].embedder, dump_embedder),
        (pretrained, dump_embedder),
        (system.backend, conversion.dump_backend),
    ]:
        assert count_fields(value) == count_fields(dump(value))


def test_calibration_round_trips(model):
    system = model.get_system("fused")
    stored = conversion.dump_calibration(system.calibration)
    assert conversion.load_calibration(stored, system.backend) == system.calibration


@pytest.mark.parametrize("shape", [(3, 3, 7, 16), (4, 3, 1, 16)], ids=["channels", "taps"])
def test_load_rejects_inconsistent_network_layer(model, shape):
    system = model.get_system("network")
    first, *others = system.embedder.spectral
    layers = [replace(first, weights=np.zeros(shape, np.float16)), *others]
    system = replace(system, embedder=replace(system.embedder, spectral=layers))
    data = BUNDLE_FORMAT.serialize(Bundle(model.replace_system(system)))
    with pytest.raises(EdgeidError, match=r"layer\.weights"):
        BUNDLE_FORMAT.deserialize(data, "bundle")


def test_campplus_embedding_space_id_is_pinned():
    stored = CALIBRATION_FORMAT.deserialize(CAMPPLUS_CALIBRATION_PATH.read_bytes(), "calibration")
    projection = conversion.load_backend(stored.backend).projection
    assert compute_embedding_space_id(stored.fingerprint, projection) == "d82d894b8baf9e7c"


def test_built_in_embedding_space_ids_are_reproducible(model):
    for system in model.systems:
        assert (
            compute_embedding_space_id(system.embedder, system.backend.projection)
            == system.embedding_space_id
        )
