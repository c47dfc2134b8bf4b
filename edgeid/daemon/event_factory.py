"""Converts the engine's turn events to public events, with wall-clock times and unique ids."""

import os
import time
from collections.abc import Callable
from datetime import UTC, datetime

from edgeid.dsp import SAMPLE_RATE
from edgeid.streaming.events import Event, round_confidence
from edgeid.streaming.misses import explain_miss
from edgeid.streaming.turns import TurnEvent


class EventFactory:
    def __init__(self) -> None:
        self._run_id = os.urandom(6).hex()  # makes turn ids unique across restarts

    def create_event(
        self,
        event: TurnEvent,
        *,
        recommends_campplus: Callable[[], bool],
        satellite: str | None = None,
        start_time: float | None = None,
    ) -> Event:
        """Convert `event`, whose speech began at the Unix time `start_time`.

        Without `start_time`, `event.at` is taken to be the current time. `recommends_campplus` may
        run a benchmark, so it is called only for a miss.
        """
        decision, loudness, now = event.decision, event.loudness, time.time()
        is_miss = decision.speaker is None and decision.required_confidence is not None
        miss = explain_miss(decision, recommends_campplus=is_miss and recommends_campplus())
        return Event(
            speaker=decision.speaker,
            confidence=round_confidence(decision.confidence),
            reason=decision.reason,
            score=round(float(decision.scores.max()), 2) if decision.names else None,
            turn=f"{self._run_id}-{event.turn}",
            final=event.final,
            start=round(event.start / SAMPLE_RATE, 3),
            end=round(event.end / SAMPLE_RATE, 3),
            at=round(event.at / SAMPLE_RATE, 3),
            time=_format_utc(now),
            satellite=satellite,
            start_time=_format_utc(start_time or now - (event.at - event.start) / SAMPLE_RATE),
            level_dbfs=round(loudness.level_dbfs, 1) if loudness.frame_count else None,
            snr_db=round(loudness.snr_db, 1) if loudness.frame_count else None,
            **miss._asdict(),
        )


def _format_utc(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).isoformat(timespec="milliseconds")
