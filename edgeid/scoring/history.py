"""One microphone's recent turns, and the speakers among them. H is the number of turns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array, l2_normalize
from edgeid.scoring.comparison import Channel, Comparison, Points
from edgeid.scoring.embeddings import PooledEmbedding

MAX_TURNS = 60
LIFETIME_SAMPLES = 12 * 3600 * SAMPLE_RATE
FULL_WEIGHT_SECONDS = 3  # a speaker with less speech counts as a fraction of one
_SAME_SPEAKER_LLR = 1.25  # lenient, because a speaker who counts twice biases the channel more


class PastTurn(NamedTuple):
    vector: Array  # (L,) unit
    seconds: float
    level_db: float
    position: int = 0  # the sample position at which it was added
    rescorer_embedding: PooledEmbedding | None = None  # if the rescorer processed this turn


class History:
    """Immutable, so any thread may read it."""

    def __init__(
        self, comparison: Comparison, enrolled: Channel, turns: Sequence[PastTurn] = ()
    ) -> None:
        """`enrolled` has the enrolled speakers, who may share this microphone's channel."""
        self._comparison, self._enrolled, self.turns = comparison, enrolled, turns
        vectors = np.array([turn.vector for turn in turns], np.float32)
        self.points = Points(
            vectors.reshape(len(turns), comparison.projection.matrix.shape[1]),
            np.array([turn.seconds for turn in turns], np.float32),
        )
        is_same_speaker = comparison.compare_all_pairs(self.points, enrolled) > _SAME_SPEAKER_LLR
        self.weights = compute_speaker_weights(is_same_speaker, self.points.seconds)
        self.speaker_count = float(self.weights.sum())
        self.channel = Channel(
            enrolled.vector_sum + self.weights @ self.points.vectors,
            enrolled.speaker_count + self.speaker_count,
        )
        levels_db = sorted(turn.level_db for turn in turns)
        self.median_level_db = levels_db[len(turns) // 2] if turns else 0

    def compare_points(self, first: Points, second: Points) -> Array:
        """Return the LLRs of speech that this microphone heard in one session."""
        return self._comparison.compare_points(first, second, self.channel, shares_session=True)

    def find_neighbors(self, point: Points) -> tuple[Points, float]:
        """Pool the turns that may have the speaker of `point`. Also return the posterior of any.

        A priori, each speaker in the history is as likely as a new one. Requires a turn.
        """
        odds = self.weights * np.exp(np.minimum(self.compare_points(self.points, point), 30))
        total_odds = odds.sum()
        fractions = odds / total_odds
        seconds = fractions @ self.points.seconds / (fractions @ fractions)
        pooled = Points(l2_normalize(fractions @ self.points.vectors), seconds)
        return pooled, float(total_odds / (1 + total_odds))

    def replace_turns(self, turns: Sequence[PastTurn]) -> "History":
        return History(self._comparison, self._enrolled, turns)

    def add_turn(self, turn: PastTurn) -> "History":
        return self.replace_turns([*self.turns[1 - MAX_TURNS :], turn])

    def drop_expired_turns(self, position: int) -> "History":
        """Return the history at the sample `position`, which is `self` if no turn has expired."""
        min_position = position - LIFETIME_SAMPLES
        if not self.turns or self.turns[0].position >= min_position:
            return self
        return self.replace_turns([turn for turn in self.turns if turn.position >= min_position])


def compute_speaker_weights(is_same_speaker: Array, seconds: Array) -> Array:
    """Return (H,) weights that give each speaker a total of at most one.

    With a weight per turn, the channel's estimate would converge to someone who lives alone.
    """
    seconds = np.minimum(seconds, FULL_WEIGHT_SECONDS)
    weights: Array = seconds / np.maximum(is_same_speaker @ seconds, FULL_WEIGHT_SECONDS)
    return weights
