from types import SimpleNamespace

import numpy as np
import pytest

from edgeid.daemon.status import Status
from edgeid.http import monitor as monitor_module
from edgeid.http.monitor import (
    AUDIO_TTL_SECONDS,
    POLL_TIMEOUT_SECONDS,
    STALL_TIMEOUT_SECONDS,
    Monitor,
)
from edgeid.operations.changes import SpeakerNameMap
from edgeid.operations.results import SpeakerInfo
from edgeid.scoring.decision import create_empty_decision
from edgeid.streaming.events import Event
from tests.support.corpus import RATE

ADA, BEN = (SpeakerInfo(name, 20, "device", True, name, False) for name in ("Ada", "Ben"))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(monitor_module, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("cause", "elapsed_seconds"),
    [("expiry", AUDIO_TTL_SECONDS + 1), ("page closed", POLL_TIMEOUT_SECONDS + 1), ("mute", 1)],
)
def test_monitor_discards_audio_of_unnamed_turn(cause, elapsed_seconds, clock, rng):
    monitor, samples = Monitor(str), rng.normal(0, 0.1, 40 * RATE)
    monitor.poll_state()
    for start in range(0, len(samples), RATE):
        monitor.record_audio(samples[start : start + RATE], start)
    event = Event(None, 0.1, "uncertain", 1, "turn", True, 35, 38, 39, "")
    monitor.record_event(event, create_empty_decision("uncertain"))
    assert np.corrcoef(monitor.get_turn_audio("turn"), samples[35 * RATE : 38 * RATE])[0, 1] > 0.999

    clock.seconds = elapsed_seconds
    if cause == "expiry":
        assert monitor.poll_state().turns[0].has_audio
    monitor.update_status(Status("", "", "", 1, "ok", muted=cause == "mute"))
    assert not monitor.poll_state().turns[0].has_audio


@pytest.mark.parametrize(
    ("speakers", "is_discarded"), [([ADA], True), ([ADA, BEN], False)], ids=["forget", "enroll"]
)
def test_only_deletion_discards_unnamed_speech(speakers, is_discarded, clock, rng):
    monitor, samples = Monitor(str), rng.normal(0, 0.1, 4 * RATE)
    changes = SpeakerNameMap([], {}).track_changes([ADA, BEN] if is_discarded else [ADA])
    monitor.apply_speaker_changes(changes)
    monitor.poll_state()
    monitor.record_audio(samples, 0)

    def record_turn(turn_id, speaker=None, satellite=None):
        reason = None if speaker else "uncertain"
        event = Event(speaker, 0.1, reason, 1, turn_id, True, 0, 4, 4, "", satellite)
        monitor.record_event(event, create_empty_decision(reason))
        return event

    record_turn("named", "Ada")
    record_turn("ended")
    monitor.apply_speaker_changes(changes.track_changes(speakers))
    clock.seconds = 1
    record_turn("open")  # this and the next began before the change, and end after it
    monitor.attach_satellite_audio(record_turn("satellite", satellite="hall"), [samples])

    has_audio = {turn.event.turn: turn.has_audio for turn in monitor.poll_state().turns}
    if is_discarded:
        assert has_audio == {"named": False, "open": False, "satellite": False}
        assert not len(monitor.get_recent_audio())
    else:
        assert has_audio == {"named": False, "ended": True, "open": True, "satellite": True}


def test_monitor_reports_blocked_main_loop(clock):
    monitor = Monitor(str)
    clock.seconds = STALL_TIMEOUT_SECONDS + 1
    assert monitor.poll_state().is_stalled
    monitor.update_status(Status("", "", "", 1, "ok"))
    assert not monitor.poll_state().is_stalled
