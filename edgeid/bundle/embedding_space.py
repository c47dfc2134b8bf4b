"""Embedding space ids. They hash the stored schema, so renaming a runtime field changes none."""

import hashlib

import numpy as np
from msgspec.structs import fields

from edgeid.bundle.conversion import dump_projection
from edgeid.bundle.embedder_conversion import dump_embedder
from edgeid.dsp.arrays import Array
from edgeid.embedding.embedder import Embedder, JoinedEmbedder
from edgeid.scoring.backend import Projection
from edgeid.serialization import codec


def compute_embedding_space_id(source: Embedder | Array | str, projection: Projection) -> str:
    """Hash only what determines a vector, so that recalibration keeps enrolled vectors valid.

    `source` is the embedder, or a value that identifies it: a network's fingerprint or another id.
    """
    identifier = source if isinstance(source, np.ndarray | str) else _describe_embedder(source)
    return hashlib.sha256(codec.encode((identifier, dump_projection(projection)))).hexdigest()[:16]


def _describe_embedder(embedder: Embedder) -> dict[str, object]:
    """Return the stored fields of `embedder`, without its type tag."""
    if isinstance(embedder, JoinedEmbedder):
        return {"parts": [_describe_embedder(part) for part in embedder.parts]}
    stored = dump_embedder(embedder)
    return {field.encode_name: getattr(stored, field.name) for field in fields(stored)}
