"""The embedder interface, from a chunk to a vector. Later stages depend only on this interface."""

from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from msgspec import Struct

from edgeid.dsp.arrays import Array
from edgeid.dsp.chunk import Chunk


class Embedding(NamedTuple):
    vector: Array  # (R,) at any scale; the back end centers, projects and normalizes it
    statistics: Any = None  # additive sufficient statistics, if the embedder has them


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """The display name."""

    @property
    def max_chunk_seconds(self) -> float:
        """A recording's chunks are merged up to this duration before they are embedded."""

    def load_model(self) -> None:
        """Do any slow initialization. Raise EdgeidError if this machine cannot run the embedder."""

    def embed_chunk(self, chunk: Chunk) -> Embedding:
        """Embed `chunk`, which lasts MIN_SPEECH_SECONDS or more. Must be thread-safe.

        An implementation may read `chunk.samples` or `chunk.frames`. With
        `get_preview_statistics`, it need only process the frames after `chunk.preview`.
        """


def get_embedding(embedder: Embedder, chunk: Chunk) -> Array:
    """Return the vector of `chunk`, cached so that systems that share `embedder` run it once."""
    if (key := id(embedder)) not in chunk.embeddings:
        chunk.embeddings[key] = embedder.embed_chunk(chunk)
    vector: Array = chunk.embeddings[key].vector
    return vector


def get_preview_statistics(embedder: Embedder, chunk: Chunk) -> Any:
    """Return the statistics of `chunk.preview`, or None if `embedder` has not embedded one."""
    embedding = chunk.preview.embeddings.get(id(embedder)) if chunk.preview else None
    return embedding.statistics if embedding else None


class JoinedEmbedder(Struct, frozen=True):
    """Concatenates the vectors of several embedders."""

    parts: list[Embedder]

    max_chunk_seconds: ClassVar[float] = 0

    @property
    def name(self) -> str:
        return " + ".join(part.name for part in self.parts)

    def load_model(self) -> None:
        for part in self.parts:
            part.load_model()

    def embed_chunk(self, chunk: Chunk) -> Embedding:
        return Embedding(np.concatenate([get_embedding(part, chunk) for part in self.parts]))
