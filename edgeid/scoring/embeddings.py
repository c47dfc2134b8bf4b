"""The embedding of any amount of one speaker's speech."""

import math
from dataclasses import dataclass

from edgeid.dsp.arrays import Array


@dataclass(frozen=True, slots=True)
class PooledEmbedding:
    """The duration-weighted sum of chunk embeddings that are attributed to one speaker.

    The dot product of `vector` with an enrollment is the weighted sum of the chunks' cosine scores.
    Dividing by the norm of `vector` keeps that sum on the scale of one cosine.
    """

    vector: Array  # (K,) the sum of each chunk's unit vector times its seconds
    seconds: float
    narrowband_seconds: float = 0
    energy: float = 0  # power times seconds

    @property
    def level_db(self) -> float:
        return 10 * math.log10(self.energy / self.seconds) if self.energy else 0

    def __add__(self, other: "PooledEmbedding") -> "PooledEmbedding":
        return PooledEmbedding(
            self.vector + other.vector,
            self.seconds + other.seconds,
            self.narrowband_seconds + other.narrowband_seconds,
            self.energy + other.energy,
        )
