"""Pretrained networks that are added to a device, and their calibration files."""

from pathlib import Path

from msgspec.structs import replace

from edgeid.bundle import conversion, embedder_conversion, schema
from edgeid.bundle.embedding_space import compute_embedding_space_id
from edgeid.bundle.format import read_model_file
from edgeid.bundle.migrations import format1, format2
from edgeid.embedding.pretrained import PretrainedEmbedder
from edgeid.errors import EdgeidError
from edgeid.scoring.model import TrainingRun
from edgeid.scoring.system import System
from edgeid.serialization.file_format import FileFormat, return_unchanged

CAMPPLUS = "campplus"
CAMPPLUS_CALIBRATION_PATH = Path(__file__).with_name("campplus.calibration")
SUPERSEDED_CAMPPLUS_SPACE_ID = "a2c9eb6902afcc68"  # with sherpa-onnx's filter banks
# Calibration's few children are too easy for a large network, so its fitted weight is too weak:
# with it, CAM++ names 10% of other children's turns.
_MAX_CHILD_WEIGHT = -8.0
_MIN_FINGERPRINT_COSINE = 0.999  # between two exports of the same weights


def _load_network(stored: schema.Systems) -> System:
    [system] = conversion.load_systems(stored)
    if system.role != "neural":
        raise ValueError(f"role must be 'neural', got {system.role!r}")
    return system


def _load_format2(stored: format2.Systems) -> System:
    return _load_network(format2.migrate_systems(stored))


NETWORK_FORMAT = FileFormat(
    b"EDGENN",
    "a neural model",
    "add it again with `edgeid model add`",
    {
        1: (
            format1.System[format1.Network],
            lambda stored: _load_format2(format1.migrate_network(stored)),
        ),
        2: (format2.Systems, _load_format2),
        3: (schema.Systems, _load_network),
    },
    lambda system: conversion.dump_systems([system]),
)
# Version 1 is unsupported: it was fitted on different embeddings from those a network now returns.
CALIBRATION_FORMAT: FileFormat[schema.NetworkCalibration] = FileFormat(
    b"EDGECA",
    "a calibration",
    "make one with `edgeid-train calibrate`",
    {
        2: (format2.NetworkCalibration, format2.migrate_calibration),
        3: (schema.NetworkCalibration, return_unchanged),
    },
)


def serialize_calibration(system: System, run: TrainingRun) -> bytes:
    network = system.embedder
    assert isinstance(network, PretrainedEmbedder)
    return CALIBRATION_FORMAT.serialize(
        schema.NetworkCalibration(
            fingerprint=network.compute_fingerprint(),
            fbanks=embedder_conversion.dump_fbanks(network.fbanks),
            backend=conversion.dump_backend(system.backend),
            calibration=conversion.dump_calibration(system.calibration),
            training_runs=conversion.dump_training_runs([run]),
        )
    )


def build_pretrained_system(name: str, onnx: bytes, calibration_file: Path | None = None) -> System:
    """Build a system from `onnx` and `calibration_file`, which defaults to that of CAM++."""
    from edgeid.embedding.onnx_import import import_pretrained_embedder

    return _calibrate_network(import_pretrained_embedder(name, onnx), calibration_file)


def _calibrate_network(network: PretrainedEmbedder, calibration_file: Path | None) -> System:
    """Thresholds do not transfer between networks, so the calibration's fingerprint must match."""
    path = calibration_file or CAMPPLUS_CALIBRATION_PATH
    stored = CALIBRATION_FORMAT.deserialize(read_model_file(path), str(path))
    network = replace(network, fbanks=embedder_conversion.load_fbanks(stored.fbanks))
    fingerprint = network.compute_fingerprint()
    is_comparable = stored.fingerprint.shape == fingerprint.shape
    if not (is_comparable and stored.fingerprint @ fingerprint > _MIN_FINGERPRINT_COSINE):
        raise EdgeidError(
            f"no calibration for model {network.name}: {path.name} was fitted on different weights",
            hint="run `edgeid-train calibrate MODEL.onnx CORPUS --out FILE`, "
            "then add the model with `--calibration FILE`",
            code="calibration_not_found",
        )
    if calibration_file is None:
        network = replace(network, name=CAMPPLUS)
    try:
        backend = conversion.load_backend(stored.backend)
        calibration = conversion.load_calibration(stored.calibration, backend)
    except ValueError as error:
        raise CALIBRATION_FORMAT.build_error(f"{path} is malformed ({error})") from None
    child_weight = min(calibration.weights["child"], _MAX_CHILD_WEIGHT)
    return System(
        role="neural",
        # Every export of the same weights returns the same vectors, so the graph is not hashed.
        embedding_space_id=compute_embedding_space_id(stored.fingerprint, backend.projection),
        embedder=network,
        backend=backend,
        calibration=replace(calibration, weights=calibration.weights | {"child": child_weight}),
    )


def is_outdated_campplus(system: System) -> bool:
    """Return whether `system` is CAM++ with the shipped calibration of an earlier release."""
    network = system.embedder
    if not isinstance(network, PretrainedEmbedder):
        return False
    is_superseded = (
        network.pads_pooling or system.embedding_space_id == SUPERSEDED_CAMPPLUS_SPACE_ID
    )
    return network.name == CAMPPLUS and is_superseded


def upgrade_campplus(system: System) -> System:
    """Return the network of `system` with the current filter banks and calibration of CAM++."""
    network = system.embedder
    assert isinstance(network, PretrainedEmbedder)
    if network.weights:  # the graph has been optimized already
        return _calibrate_network(network, None)
    return build_pretrained_system(CAMPPLUS, bytes(network.graph))
