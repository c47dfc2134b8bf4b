"""The decision policy: from each speaker's LLR to a name, or to the reason for a rejection."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from edgeid.dsp.arrays import Array
from edgeid.scoring.embeddings import PooledEmbedding

MIN_DECISION_SECONDS = 0.3  # shorter audio may be a cough, and carries too little evidence
MAX_NARROWBAND_FRACTION = 1 / 3  # the bandwidth estimator misclassifies occasional chunks

Reason = Literal[
    "no_speech",
    "no_voices",
    "too_short",
    "unknown_voice",
    "uncertain",
    "ambiguous",
    "several_voices",
    "narrowband",
    "failed",
]


@dataclass(frozen=True, slots=True)
class Decision:
    speaker: str | None
    confidence: float  # the highest posterior of any enrolled speaker
    reason: Reason | None  # why `speaker` is None
    names: Sequence[str]
    scores: Array  # (N,) normalized cosines, each independent of the other speakers
    llrs: Array  # (N,)
    # By embedding space id, set once the speech has ended. The history and corrections store them.
    embeddings: Mapping[str, PooledEmbedding] = field(default_factory=dict)
    required_confidence: float | None = None  # for a name; None if no confidence is sufficient
    speech_seconds: float = 0

    @property
    def closest(self) -> str | None:
        """The speaker with the highest LLR, whether or not they were named."""
        return self.names[int(self.llrs.argmax())] if self.names else None

    def get_scores_by_name(self) -> dict[str, float]:
        pairs = zip(self.names, self.scores.tolist(), strict=True)
        return {name: round(score, 4) for name, score in pairs}

    def get_llr(self, name: str) -> float:
        return float(self.llrs[self.names.index(name)])

    def to_rejection(self, reason: Reason) -> "Decision":
        return Decision(None, 0.0, reason, self.names, self.scores, self.llrs)


def create_empty_decision(reason: Reason) -> Decision:
    return Decision(None, 0.0, reason, (), np.empty(0), np.empty(0))


def compute_prior_log_odds(speaker_count: int) -> float:
    """Return one speaker's log odds against an unknown one, so that they fall as more enroll."""
    return -math.log(speaker_count + 1)


def compute_posteriors(llrs: Array) -> Array:
    """Return each speaker's (..., N) posterior. The remaining mass is an unknown speaker's."""
    odds = np.exp(np.minimum(llrs, 60) + compute_prior_log_odds(llrs.shape[-1]))
    probabilities: Array = odds / (1 + odds.sum(axis=-1, keepdims=True))
    return probabilities


def make_decision(
    names: Sequence[str], scores: Array, llrs: Array, embedding: PooledEmbedding, threshold: float
) -> Decision:
    probabilities, seconds = compute_posteriors(llrs), embedding.seconds
    best_index = int(probabilities.argmax())
    confidence = float(probabilities[best_index])
    reason = _find_rejection_reason(confidence, float(probabilities.sum()), threshold, seconds)
    decision = Decision(
        None if reason else names[best_index],
        confidence,
        reason,
        names,
        scores,
        llrs,
        required_confidence=None if reason == "too_short" else threshold,
        speech_seconds=seconds,
    )
    if embedding.narrowband_seconds > MAX_NARROWBAND_FRACTION * seconds:
        return decision.to_rejection("narrowband")
    return decision


def _find_rejection_reason(
    confidence: float, enrolled_probability: float, threshold: float, seconds: float
) -> Reason | None:
    if seconds < MIN_DECISION_SECONDS:
        return "too_short"
    if confidence >= threshold:
        return None
    if enrolled_probability >= threshold and confidence < 0.9 * enrolled_probability:
        return "ambiguous"
    return "uncertain" if enrolled_probability >= 0.5 else "unknown_voice"
