"""Format version 2 of bundles, added networks and calibrations, and its migration to version 3.

Migration preserves every vector and score. Version 2 did not store a pretrained network's filter
bank options, so the ones that it used become data. Its calibration is replaced.
"""

from typing import Annotated

from msgspec import Meta, Struct, field

from edgeid.bundle import schema
from edgeid.bundle.migrations.calibration import derive_calibration, find_released_calibration
from edgeid.dsp.arrays import Array
from edgeid.scoring.system import Role

_SHERPA_ONNX_FBANK = schema.Fbank("povey", 400, False, sample_scale=None, removes_mean=None)
_WESPEAKER_FBANK = schema.Fbank("hamming", 0, True, sample_scale=32768, removes_mean=True)
_FBANKS: schema.Fbanks = {"3d-speaker": _SHERPA_ONNX_FBANK, "wespeaker": _WESPEAKER_FBANK}


class Network(Struct, tag="network"):
    graph: bytes


class Pretrained(Struct, tag="pretrained"):
    name: str
    graph: bytes
    weights: dict[str, Array]
    mimics_sherpa_onnx: bool


Embedder = schema.Ivector | Network | Pretrained


class Calibration(Struct):
    continuity: dict[str, schema.Weight]


class System(Struct):
    role: Role
    embedding_space_id: str = field(name="space")
    embedder_indices: schema.EmbedderIndices = field(name="embedders")
    backend: schema.Backend
    calibration: Calibration


class Systems(Struct):
    embedders: Annotated[list[Embedder], Meta(max_length=4)]
    systems: Annotated[list[System], Meta(min_length=1, max_length=4)]


class Bundle(Systems):
    vad: schema.Vad
    description: str
    speakers: schema.Speakers = field(name="voices")


class NetworkCalibration(Struct):
    fingerprint: Array
    backend: schema.Backend
    calibration: Calibration


def migrate_systems(stored: Systems) -> schema.Systems:
    systems = [
        schema.System(
            system.role,
            system.embedding_space_id,
            system.embedder_indices,
            system.backend,
            find_released_calibration(system.embedding_space_id)
            or derive_calibration(system.backend, system.calibration.continuity),
        )
        for system in stored.systems
    ]
    return schema.Systems(list(map(_migrate_embedder, stored.embedders)), systems)


def migrate_bundle(stored: Bundle) -> schema.Bundle:
    migrated = migrate_systems(stored)
    return schema.Bundle(
        migrated.embedders, migrated.systems, stored.vad, stored.description, [], stored.speakers
    )


def migrate_calibration(stored: NetworkCalibration) -> schema.NetworkCalibration:
    calibration = derive_calibration(stored.backend, stored.calibration.continuity)
    return schema.NetworkCalibration(stored.fingerprint, _FBANKS, stored.backend, calibration, [])


def _migrate_embedder(stored: Embedder) -> schema.Embedder:
    match stored:
        case Network():
            return schema.OnnxNetwork(stored.graph)
        case Pretrained(mimics_sherpa_onnx=is_mimic):
            fbanks = dict.fromkeys(_FBANKS, _SHERPA_ONNX_FBANK) if is_mimic else _FBANKS
            return schema.Pretrained(
                stored.name, memoryview(stored.graph), stored.weights, fbanks, is_mimic
            )
        case _:
            return stored
