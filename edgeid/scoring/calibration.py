"""Calibration: the fitted numbers that turn a system's embeddings into names."""

from msgspec import Struct

from edgeid.scoring.comparison import Comparison
from edgeid.scoring.features import Weights

WORD_SECONDS = 0.5


class Calibration(Struct, frozen=True):
    comparison: Comparison
    weights: Weights
    min_confidence: float  # for a name from long speech
    early_confidence: float  # for a name from one word, or from a preview

    def compute_threshold(self, seconds: float, min_confidence: float | None = None) -> float:
        """Return the confidence that a name needs, optionally with another `min_confidence`.

        Words are frequent, and one word resembles the same word in any enrollment, so the extra
        log odds that they need fall in inverse proportion to `seconds`.
        """
        threshold = min_confidence or self.min_confidence
        odds, early_odds = (p / (1 - p) for p in (threshold, max(threshold, self.early_confidence)))
        odds *= (early_odds / odds) ** min(1, WORD_SECONDS / seconds)
        return float(odds / (1 + odds))
