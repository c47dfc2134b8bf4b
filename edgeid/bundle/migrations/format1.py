"""Format version 1 of bundles, added networks and state files, and its migration to version 2.

Migration preserves every vector and score. The room map and the thresholds are dropped.
"""

import hashlib
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from edgeid.bundle import schema
from edgeid.bundle.migrations import format2
from edgeid.bundle.schema import Weight
from edgeid.dsp.arrays import Array
from edgeid.serialization import codec
from edgeid.speakers.names import clean_name, get_name_key, strip_invisible


class Vad(Struct):
    front_end: schema.FrontEnd = field(name="frames")
    weights: schema.Layers
    biases: schema.Layers


class UbmModel(schema.UbmModel):
    posterior_scale: Annotated[float, Meta(gt=0, le=1)] = field(name="sharpness")


class Ivector(Struct, tag="ivector"):
    ubm_model: UbmModel = field(name="background")
    subspaces: schema.Subspaces


class Network(Struct, tag="onnx"):
    name: str
    onnx: bytes


class Scorer(Struct):
    cohort: Array
    adaptive_top_k: Annotated[int, Meta(ge=2)] = field(name="nearest")
    normalization: schema.Normalization = field(default="adaptive", name="normalisation")


class CalibrationWeights(Struct):
    slope: Weight
    duration_slope: Weight = field(name="slope_per_brevity")
    duration_offset: Weight = field(name="offset_per_brevity")
    offset: Weight


class Calibration(Struct):
    continuity: CalibrationWeights


class System[E](Struct):
    id: str
    extractor: E
    projection: schema.Projection
    scorer: Scorer
    calibration: Calibration


class Model(Struct):
    vad: Vad = field(name="detector")
    ivector: System[Ivector]
    description: str
    neural: System[Network] | None = None


class Speaker(Struct):
    name: str
    seconds: schema.Seconds
    vectors: schema.VectorsBySpace


class Bundle(Struct):
    model: Model
    speakers: Annotated[list[Speaker], Meta(max_length=schema.MAX_SPEAKERS)] = field(
        default_factory=list, name="voices"
    )


class LocalSpeaker(Struct):
    speaker: Speaker = field(name="voice")
    recordings: list[str]  # file names in the speaker's directory


class State(Struct):
    bundle: str
    previous: str | None
    network: str | None
    network_added_under: str | None
    speakers: list[LocalSpeaker] = field(name="voices")
    tombstones: list[str] = field(name="forgotten")
    salt: bytes


def migrate_name(name: str) -> str:
    """Normalize `name`. Version 1 allowed invisible characters, and names made only of them."""
    return clean_name(name if strip_invisible(name) else "?")


def migrate_recording(speaker: Speaker) -> schema.Recording:
    """Represent all the speech of `speaker` as one recording, whose id hashes its vectors."""
    recording_id = hashlib.sha256(codec.encode(speaker.vectors)).hexdigest()[:16]
    return schema.Recording(recording_id, speaker.seconds, speaker.vectors)


def migrate_bundle(bundle: Bundle) -> format2.Bundle:
    model, extractor = bundle.model, bundle.model.ivector.extractor
    embedders: list[format2.Embedder] = [schema.Ivector(extractor.ubm_model, extractor.subspaces)]
    systems = [_migrate_system(model.ivector, 0)]
    if model.neural:
        embedders.append(_migrate_embedder(model.neural.extractor))
        systems.append(_migrate_system(model.neural, 1))
    vad = schema.Vad(model.vad.front_end, model.vad.weights, model.vad.biases)
    speakers: dict[str, schema.Speaker] = {}
    for speaker in bundle.speakers:
        name = migrate_name(speaker.name)
        merged = speakers.setdefault(get_name_key(name), schema.Speaker(name, []))
        merged.recordings.append(migrate_recording(speaker))
    return format2.Bundle(embedders, systems, vad, model.description, list(speakers.values()))


def migrate_network(system: System[Network]) -> format2.Systems:
    return format2.Systems([_migrate_embedder(system.extractor)], [_migrate_system(system, 0)])


def _migrate_embedder(network: Network) -> format2.Pretrained:
    return format2.Pretrained(network.name, network.onnx, {}, mimics_sherpa_onnx=True)


def _migrate_system(
    system: System[Ivector] | System[Network], embedder_index: int
) -> format2.System:
    scorer, calibration = system.scorer, system.calibration
    role: Literal["ivector", "neural"] = (
        "neural" if isinstance(system.extractor, Network) else "ivector"
    )
    return format2.System(
        role,
        system.id,
        [embedder_index],
        schema.Backend(
            system.projection, scorer.cohort, scorer.adaptive_top_k, scorer.normalization, None
        ),
        format2.Calibration(_migrate_weights(calibration.continuity)),
    )


def _migrate_weights(weights: CalibrationWeights) -> dict[str, float]:
    return {
        "score": weights.slope,
        "score_brevity": weights.duration_slope,
        "brevity": weights.duration_offset,
        "one": weights.offset,
    }
