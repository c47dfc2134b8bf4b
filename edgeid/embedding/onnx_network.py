"""A small network that is stored as an ONNX graph. Its input is the front end's frames."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from msgspec import Struct

from edgeid.dsp.arrays import l2_normalize
from edgeid.dsp.chunk import Chunk
from edgeid.embedding.embedder import Embedding, get_preview_statistics
from edgeid.embedding.onnx_runtime import OnnxSession


class OnnxNetworkEmbedder(Struct, frozen=True, dict=True):
    """The graph pools its input `frames` from index `first`, and adds the statistics `earlier`."""

    graph: bytes  # ONNX

    name: ClassVar[str] = "network"
    max_chunk_seconds: ClassVar[float] = 0  # it was trained on single chunks

    @cached_property
    def _session(self) -> OnnxSession:
        return OnnxSession(self.graph, "the bundle's network")

    def load_model(self) -> None:
        _ = self._session

    def embed_chunk(self, chunk: Chunk) -> Embedding:
        prefix_statistics = get_preview_statistics(self, chunk)
        prefix_length = len(chunk.preview.frames) if chunk.preview else 0
        if prefix_statistics is None or prefix_length == len(chunk.frames):
            prefix_length = 0
            prefix_statistics = np.zeros(self._session.inputs[-1].shape, np.float32)
        # Stored graphs fix these input names.
        inputs = {
            "frames": chunk.frames[None],
            "first": np.array(prefix_length),
            "earlier": prefix_statistics,
        }
        vectors, statistics = self._session.run_graph(inputs)
        return Embedding(l2_normalize(vectors[0]), statistics)
