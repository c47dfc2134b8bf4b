"""A system whose embeddings are chosen by the test, for testing scoring without audio."""

import numpy as np

from edgeid.dsp.arrays import l2_normalize
from edgeid.dsp.chunk import Chunk
from edgeid.embedding.embedder import Embedding
from edgeid.scoring.backend import Backend, Projection
from edgeid.scoring.calibration import Calibration
from edgeid.scoring.comparison import Comparison, Plda
from edgeid.scoring.embeddings import PooledEmbedding
from edgeid.scoring.features import TYPICAL_WEIGHTS
from edgeid.scoring.system import System
from edgeid.speakers.speaker_model import SpeakerModel
from tests.support.corpus import RATE

SIZE = 32
ADA, BEN, UNKNOWN = np.eye(SIZE, dtype=np.float32)[:3]


class PassthroughEmbedder:
    """Returns `chunk.samples` as the embedding."""

    name, max_chunk_seconds = "passthrough", 0

    def __init__(self):
        self.call_count = 0

    def load_model(self):
        pass

    def embed_chunk(self, chunk):
        self.call_count += 1
        return Embedding(chunk.samples)


def build_system(role="ivector"):
    """Return a system in which every LLR is 20 * cosine - 10."""
    identity = Projection.create_identity(SIZE)
    plda = Plda(session=0, channel=1e-6, noise=0, scale=20, boundary=0.5)
    weights = dict.fromkeys(TYPICAL_WEIGHTS, 0.0) | {"llr": 1.0}
    calibration = Calibration(Comparison(identity, plda), weights, 0.9, 0.99)
    backend = Backend(identity, identity.matrix[-8:], 2, "none")
    return System(role, role, PassthroughEmbedder(), backend, calibration)


def build_speakers(*systems):
    return [
        SpeakerModel(name, 20, {system.embedding_space_id: vector for system in systems})
        for name, vector in (("Ada", ADA), ("Ben", BEN))
    ]


def build_embedding(vector, seconds=2.0):
    return PooledEmbedding(l2_normalize(vector) * seconds, seconds)


def build_chunk(vector, start_seconds, seconds=2.0):
    start, end = round(start_seconds * RATE), round((start_seconds + seconds) * RATE)
    return Chunk(vector, np.empty((0, 0)), np.empty(0, bool), seconds, start, end)
