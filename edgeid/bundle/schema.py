"""The stored schema of bundles, added networks and calibrations, in format version 3.

These structs define the format and have no behavior. Their encoded names and tags never change:
use `field(name=...)` to rename an attribute. `conversion` maps them to the runtime types, and
`shapes` validates their arrays.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from edgeid.dsp.arrays import Array
from edgeid.serialization.codec import PackedArray

MAX_SPEAKERS = 10_000

Fraction = Annotated[float, Meta(ge=0, le=1)]
Confidence = Annotated[float, Meta(ge=0.5, lt=1)]
Weight = Annotated[float, Meta(ge=-1e4, le=1e4)]
Positive = Annotated[float, Meta(ge=1e-3, le=1e4)]
Count = Annotated[int, Meta(ge=0, le=64)]
Stride = Annotated[int, Meta(ge=1, le=2)]
Layers = Annotated[list[Array], Meta(min_length=1, max_length=16)]
RecordingId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
VectorsBySpace = Annotated[dict[str, Array], Meta(max_length=8)]
EmbedderIndices = Annotated[list[Annotated[int, Meta(ge=0)]], Meta(min_length=1, max_length=4)]
Normalization = Literal["adaptive", "z", "t", "zt", "none"]


class FrontEnd(Struct):
    window_ms: Annotated[int, Meta(ge=20, le=64)]
    hop_ms: Annotated[int, Meta(ge=5, le=20)]
    bands: Annotated[int, Meta(ge=16, le=128)]
    low_hz: Annotated[int, Meta(ge=0, le=500)]
    high_hz: Annotated[int, Meta(ge=3000, le=8000)]
    mel_corner_hz: Annotated[int, Meta(ge=100, le=5000)]


class Vad(Struct):
    front_end: FrontEnd
    weights: Layers
    biases: Layers


class Features(Struct):
    cepstra: Annotated[int, Meta(ge=4, le=64)]
    deltas: Count
    accelerations: Count
    alignment_cepstra: Annotated[int, Meta(ge=2, le=64)] = field(name="aligning_cepstra")
    voice_source: bool
    mean_removal: Fraction
    floor_db: Annotated[float, Meta(ge=10, le=100)]


class Gmm(Struct):
    weights: Array
    means: Array
    variances: Array


class UbmModel(Struct):
    features: Features
    ubm: Gmm
    posterior_scale: Annotated[float, Meta(gt=0, le=1)]
    means: Array
    whiteners: Array


class Subspace(Struct):
    kind: Literal["ppca", "pca"]
    variability: PackedArray


Subspaces = Annotated[list[Subspace], Meta(min_length=1, max_length=2)]


class Ivector(Struct, tag="ivector"):
    ubm_model: UbmModel = field(name="background")
    subspaces: Subspaces


class Layer(Struct):
    weights: PackedArray
    biases: Array
    stride: tuple[Stride, Stride]
    dilation: Annotated[int, Meta(ge=1, le=16)]
    residual_span: Annotated[int, Meta(ge=0, le=2)]


NetworkLayers = Annotated[list[Layer], Meta(min_length=1, max_length=32)]


class Network(Struct, tag="network"):
    mean_removal: Fraction
    spectral: NetworkLayers
    temporal: NetworkLayers
    attention: NetworkLayers
    head: NetworkLayers


class OnnxNetwork(Struct, tag="onnx_network"):
    graph: bytes


class Fbank(Struct):
    window: Literal["povey", "hamming"]
    high_margin_hz: Annotated[int, Meta(ge=0, le=1000)]
    snip_edges: bool
    sample_scale: Annotated[int, Meta(ge=1, le=32768)] | None
    removes_mean: bool | None


Fbanks = Annotated[dict[Literal["3d-speaker", "wespeaker"], Fbank], Meta(min_length=2)]


class Pretrained(Struct, tag="pretrained"):
    name: str
    graph: memoryview
    weights: dict[str, Array]
    fbanks: Fbanks
    pads_pooling: bool


Embedder = Ivector | Network | OnnxNetwork | Pretrained


class Projection(Struct):
    mean: Array = field(name="centre")
    matrix: Array
    fused: tuple[int, Annotated[float, Meta(gt=0, lt=1)]] | None = None


class Backend(Struct):
    projection: Projection
    cohort: Array
    adaptive_top_k: Annotated[int, Meta(ge=2)] = field(name="nearest")
    normalization: Normalization = field(name="normalisation")
    reported_normalization: Normalization | None = field(name="reported")


class Plda(Struct):
    session: Positive
    channel: Positive
    noise: Positive
    scale: Positive
    boundary: Positive


class Calibration(Struct):
    projection: Projection
    plda: Plda
    weights: dict[str, Weight]
    min_confidence: Confidence
    early_confidence: Confidence


class System(Struct):
    role: Literal["ivector", "network", "fused", "neural"]
    embedding_space_id: str = field(name="space")
    # Indices into the file's embedders, which systems share. Several are concatenated.
    embedder_indices: EmbedderIndices = field(name="embedders")
    backend: Backend
    calibration: Calibration


SystemList = Annotated[list[System], Meta(min_length=1, max_length=4)]


class Systems(Struct):
    embedders: Annotated[list[Embedder], Meta(max_length=4)]
    systems: SystemList


class Recording(Struct, frozen=True):
    id: RecordingId
    seconds: Seconds
    vectors: VectorsBySpace
    pitch_hz: Annotated[float, Meta(ge=0, le=1000)] = 0
    fingerprint: Annotated[bytes, Meta(max_length=100_000)] = b""


class Speaker(Struct):
    name: str
    recordings: Annotated[list[Recording], Meta(min_length=1)]


Speakers = Annotated[list[Speaker], Meta(max_length=MAX_SPEAKERS)]


class TrainingRun(Struct):
    version: str
    commit: str | None
    recipe: str
    teacher_sha256: str | None


class Bundle(Systems):
    vad: Vad
    description: str
    training_runs: list[TrainingRun]
    speakers: Speakers = field(name="voices")


class NetworkCalibration(Struct):
    """The system of a pretrained network, without the network itself."""

    fingerprint: Array
    fbanks: Fbanks
    backend: Backend
    calibration: Calibration
    training_runs: list[TrainingRun]
