"""The public results. Their field names are the JSON, MQTT and Python API contract."""

from typing import Self

from msgspec import Struct

from edgeid.scoring.decision import Decision, Reason
from edgeid.streaming.misses import Hint, explain_miss


class Identity(Struct, frozen=True):
    """The result of identifying one recording."""

    speaker: str | None
    confidence: float
    reason: Reason | None
    scores: dict[str, float]
    closest: str | None = None  # this and the next two are set only when `speaker` is None
    required_confidence: float | None = None
    hint: Hint | None = None

    @classmethod
    def from_decision(cls, decision: Decision, *, recommends_campplus: bool = False) -> Self:
        return cls(
            decision.speaker,
            round_confidence(decision.confidence),
            decision.reason,
            decision.get_scores_by_name(),
            *explain_miss(decision, recommends_campplus=recommends_campplus),
        )


class Event(Struct, frozen=True):
    """An update on one turn of a stream."""

    speaker: str | None
    confidence: float
    reason: Reason | None
    score: float | None  # of the closest speaker
    turn: str
    final: bool
    start: float  # stream seconds
    end: float
    at: float
    time: str
    satellite: str | None = None  # None for the device's own microphone
    start_time: str | None = None  # when the speech began, in UTC
    level_dbfs: float | None = None  # of the speech; None if there was none
    snr_db: float | None = None
    blocked: bool = False  # the satellite's rules rejected the command
    closest: str | None = None  # as in `Identity`
    required_confidence: float | None = None
    hint: Hint | None = None


def round_confidence(confidence: float) -> float:
    return min(round(confidence, 3), 0.999)  # never report certainty
