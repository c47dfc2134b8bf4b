"""A pretrained network, such as CAM++: a 3D-Speaker or WeSpeaker export for sherpa-onnx."""

from functools import cached_property
from typing import ClassVar, Literal

import msgspec
import numpy as np
from msgspec import Struct

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array, l2_normalize
from edgeid.dsp.chunk import Chunk
from edgeid.dsp.filterbank import FbankOptions, Window, compute_fbank
from edgeid.embedding.embedder import Embedding
from edgeid.embedding.onnx_runtime import OnnxSession, build_model_error

# CAM++ pools over segments of 2 s, so this duration exercises a partial segment.
_FINGERPRINT_SECONDS = 2.5


Framework = Literal["3d-speaker", "wespeaker"]


class Metadata(Struct, frozen=True):
    """The ONNX metadata that sherpa-onnx's export scripts write."""

    framework: Framework
    sample_rate: Literal[8000, 16000]
    normalize_samples: bool  # false if the network expects the int16 range
    feature_normalize_type: Literal["", "global-mean"] = ""


class FbankConvention(Struct, frozen=True):
    """The filter bank options for any sample rate. None defers to the network's metadata."""

    window: Window
    high_margin_hz: int  # below the Nyquist frequency
    snip_edges: bool
    sample_scale: int | None = None
    removes_mean: bool | None = None

    def resolve_options(self, metadata: Metadata) -> FbankOptions:
        rate, removes_mean = metadata.sample_rate, self.removes_mean
        return FbankOptions(
            rate,
            self.sample_scale or (1 if metadata.normalize_samples else 32768),
            bool(metadata.feature_normalize_type) if removes_mean is None else removes_mean,
            self.window,
            rate // 2 - self.high_margin_hz,
            self.snip_edges,
        )


# What each framework trains on. sherpa-onnx's differ, and cost CAM++ a fifth more errors.
TRAINING_FBANKS: dict[Framework, FbankConvention] = {
    "3d-speaker": FbankConvention("povey", 0, snip_edges=True),
    "wespeaker": FbankConvention("hamming", 0, True, sample_scale=32768, removes_mean=True),
}


class PretrainedEmbedder(Struct, frozen=True, dict=True):
    name: str
    graph: bytes | memoryview  # ONNX
    # Graph inputs, which onnxruntime reads in place. It would copy initializers.
    weights: dict[str, Array]
    # Stored with the network, because enrolled vectors are valid only with the same options.
    fbanks: dict[Framework, FbankConvention]
    pads_pooling: bool = False  # as sherpa-onnx 2.0 does

    # These networks are trained on whole sentences, and are more accurate on one long input.
    max_chunk_seconds: ClassVar[float] = 10

    @cached_property
    def _session_and_options(self) -> tuple[OnnxSession, FbankOptions]:
        graph = bytes(self.graph)
        if self.pads_pooling:
            from edgeid.embedding.onnx_rewrite import pad_pooling_windows

            graph = pad_pooling_windows(graph, self.name)
        session = OnnxSession(graph, self.name)
        try:
            metadata = msgspec.convert(session.metadata, Metadata, strict=False)
        except msgspec.ValidationError as error:
            raise build_model_error(self.name, error) from None
        return session, self.fbanks[metadata.framework].resolve_options(metadata)

    def load_model(self) -> None:
        _ = self._session_and_options

    def embed_chunk(self, chunk: Chunk) -> Embedding:
        """There are no additive statistics, so the samples of `chunk.preview` are reprocessed."""
        return Embedding(self.embed_samples(chunk.samples))

    def embed_samples(self, samples: Array) -> Array:
        session, options = self._session_and_options
        inputs = {session.inputs[0].name: compute_fbank(samples, options)[None], **self.weights}
        return l2_normalize(session.run_graph(inputs)[0].ravel())

    def compute_fingerprint(self) -> Array:
        """Return the embedding of a fixed signal, which identifies the weights in any export."""
        indices = np.arange(int(_FINGERPRINT_SECONDS * SAMPLE_RATE))
        seconds = indices / SAMPLE_RATE
        phase = 2 * np.pi * (110 * seconds + 30 * seconds**2)
        chirp = sum(np.sin(n * phase) * np.sin(n * seconds) ** 2 / n for n in range(1, 33))
        return self.embed_samples((0.1 * chirp + 0.003 * np.sin(indices**2 * 0.37)).astype("f4"))
