"""Explains a miss: why speech got no name, how close it came, and what would help."""

import math
from typing import Literal, NamedTuple, Protocol

from edgeid.scoring.decision import Decision, Reason

type Hint = Literal["speak_longer", "add_recording", "add_campplus"]

EXPLANATIONS: dict[Reason, str] = {
    "no_speech": "no speech",
    "no_voices": "nobody is enrolled yet",
    "too_short": "too short to tell",
    "unknown_voice": "no close match",
    "uncertain": "not sure enough",
    "ambiguous": "two voices are too alike",
    "several_voices": "more than one person speaks",
    "narrowband": "telephone, headset or low-bit-rate audio, which makes people sound alike",
    "failed": "the audio could not be scored",
}
# Less than one chunk of speech is scored with more noise, so more of it is the cheapest fix.
_SHORT_SPEECH_SECONDS = 1.5


class Miss(NamedTuple):
    """The fields that `Identity` and `Event` add when there is no name."""

    closest: str | None = None
    required_confidence: float | None = None
    hint: Hint | None = None


class Result(Protocol):
    """An `Identity` or an `Event`."""

    @property
    def confidence(self) -> float: ...
    @property
    def reason(self) -> Reason | None: ...
    @property
    def closest(self) -> str | None: ...
    @property
    def required_confidence(self) -> float | None: ...


def explain_miss(decision: Decision, *, recommends_campplus: bool) -> Miss:
    if decision.speaker or decision.closest is None:
        return Miss()
    if decision.reason == "too_short":
        return Miss(decision.closest, None, "speak_longer")
    if decision.required_confidence is None:  # the reason already says what to change
        return Miss(decision.closest)
    hint: Hint = "add_campplus" if recommends_campplus else "add_recording"
    if decision.speech_seconds < _SHORT_SPEECH_SECONDS:
        hint = "speak_longer"
    # Rounded up, so that it stays above the rounded confidence.
    return Miss(decision.closest, math.ceil(decision.required_confidence * 10_000) / 10_000, hint)


def format_miss(result: Result) -> str | None:
    """Return text such as "not sure enough: closest is Ada at 91%, needs 96%", or None if named."""
    if result.reason is None:
        return None
    explanation = EXPLANATIONS[result.reason]
    if result.closest is None:
        return explanation
    if result.required_confidence is None:
        return f"{explanation}: closest is {result.closest}"
    # Add a decimal where whole percentages would be equal, or would read as 100%.
    scale = 100 if result.confidence + 0.01 < result.required_confidence <= 0.99 else 1000
    required = math.ceil(result.required_confidence * scale - 1e-6)
    actual = min(math.floor(result.confidence * scale + 1e-6), required - 1)
    return (
        f"{explanation}: closest is {result.closest} at {100 * actual / scale:g}%, "
        f"needs {100 * required / scale:g}%"
    )
