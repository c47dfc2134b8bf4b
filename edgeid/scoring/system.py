"""A system: an embedder with its own back end and calibration."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from edgeid.dsp.chunk import Chunk, merge_chunks
from edgeid.embedding.embedder import Embedder, get_embedding
from edgeid.errors import EdgeidError
from edgeid.scoring.backend import Backend
from edgeid.scoring.calibration import Calibration
from edgeid.scoring.embeddings import PooledEmbedding

# The key by which an engine selects a system from its model.
Role = Literal["ivector", "network", "fused", "neural"]


class System(Struct, frozen=True, dict=True):
    role: Role
    embedding_space_id: str  # an embedding is scored only in the space that produced it
    embedder: Embedder
    backend: Backend
    calibration: Calibration

    @cached_property
    def load_error(self) -> EdgeidError | None:
        """Why this machine cannot run the system, or None. The first access loads the embedder."""
        try:
            self.embedder.load_model()
        except EdgeidError as error:
            return error
        return None

    def embed_chunk(self, chunk: Chunk) -> PooledEmbedding:
        if (vector := chunk.embeddings.get(self.embedding_space_id)) is None:
            vector = self.backend.projection(get_embedding(self.embedder, chunk))
            chunk.embeddings[self.embedding_space_id] = vector
        return PooledEmbedding(
            vector * chunk.seconds,
            chunk.seconds,
            chunk.seconds * chunk.is_narrowband,
            chunk.seconds * chunk.power,
        )

    def pool_chunks(self, chunks: Iterable[Chunk]) -> PooledEmbedding:
        """Embed and sum one speaker's `chunks`, in constant memory."""
        zero = PooledEmbedding(np.zeros(self.backend.size, np.float32), 0)
        return sum(
            map(self.embed_chunk, merge_chunks(chunks, self.embedder.max_chunk_seconds)), start=zero
        )
