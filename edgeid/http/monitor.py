"""The daemon's live state as the page shows it. Nothing here is written to disk."""

import heapq
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from edgeid.daemon.status import Status
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError
from edgeid.operations.changes import SpeakerNameMap
from edgeid.operations.results import SpeakerInfo
from edgeid.scoring.decision import Decision
from edgeid.speakers.enrollment import quantize_samples
from edgeid.streaming.events import Event
from edgeid.streaming.misses import format_miss

MAX_TURNS, TURN_TTL_SECONDS = 30, 3600
AUDIO_TTL_SECONDS = 300  # for which an unnamed turn can be added to a speaker
POLL_TIMEOUT_SECONDS = 15  # without a poll, after which the page is considered closed
STALL_TIMEOUT_SECONDS = 10  # without a status; a change of engine can block the main loop briefly
_MAX_CLIP_SAMPLES = 20 * SAMPLE_RATE
_MIN_CLIP_SAMPLES = SAMPLE_RATE
_MAX_SCORES = 20
_LEVEL_TTL_SECONDS = 1
_ENROLLABLE_REASONS = ("no_voices", "unknown_voice", "uncertain", "ambiguous")


class TurnView(Struct):
    event: Event
    miss_text: str | None
    scores: list[tuple[str, float]]  # in descending order
    age_seconds: float
    has_audio: bool


class MonitorState(Struct):
    status: Status | None
    is_stalled: bool  # the main loop is blocked, so the other fields are out of date
    broker: str
    level_dbfs: float | None
    revision: int  # incremented when the speakers, the bundle or the corrections change
    turns: list[TurnView]  # newest first


@dataclass
class _Turn:
    event: Event
    decision: Decision | None  # retained only for a named turn, which can be corrected
    scores: list[tuple[str, float]]
    update_time: float
    audio: Array | None = None

    def to_view(self, current_time: float) -> TurnView:
        return TurnView(
            self.event,
            format_miss(self.event),
            self.scores,
            current_time - self.update_time,
            self.audio is not None,
        )


class Monitor:
    """Buffers audio only while a page is open, and retains it only for unnamed turns."""

    def __init__(self, get_broker_state: Callable[[], str]) -> None:
        self._get_broker_state, self._lock = get_broker_state, threading.Lock()
        self._turns: dict[str, _Turn] = {}
        self._blocks: deque[Array] = deque()
        self._buffer_start = self._buffer_end = 0  # in stream samples
        self._status: Status | None = None
        self._revision = int.from_bytes(os.urandom(5))  # random, so that a page detects a restart
        self._speakers: Sequence[SpeakerInfo] = ()
        self._last_poll_time = self._last_audio_time = self._last_discard_time = -math.inf
        self._last_status_time = time.monotonic()

    def poll_state(self) -> MonitorState:
        """Return the current state, and mark the page as open."""
        with self._lock:
            self._last_poll_time = current_time = time.monotonic()
            has_level = self._blocks and current_time - self._last_audio_time < _LEVEL_TTL_SECONDS
            level_dbfs = 20 * math.log10(self._blocks[-1].std() + 1e-6) if has_level else None
            turns = [turn.to_view(current_time) for turn in reversed(self._turns.values())]
        is_stalled = current_time - self._last_status_time > STALL_TIMEOUT_SECONDS
        broker_state = self._get_broker_state()
        return MonitorState(
            self._status, is_stalled, broker_state, level_dbfs, self._revision, turns
        )

    def get_turn_audio(self, turn_id: str) -> Array:
        turn = self._turns.get(turn_id)
        if (audio := turn.audio if turn else None) is None:
            raise EdgeidError(
                "the audio of that turn has been discarded",
                hint="speak again with this page open",
                code="turn_expired",
            )
        return audio

    def get_turn_decision(self, turn_id: str) -> Decision:
        if (turn := self._turns.get(turn_id)) is None or turn.decision is None:
            raise EdgeidError(
                "that turn has expired or has no speaker",
                hint="correct the next turn",
                code="turn_expired",
            )
        return turn.decision

    def get_recent_audio(self) -> Array:
        with self._lock:
            return np.concatenate([np.empty(0, np.float32), *self._blocks])

    def remove_turn(self, turn_id: str) -> None:
        with self._lock:
            self._turns.pop(turn_id, None)

    def discard_unnamed_speech(self) -> None:
        """Drop the buffer and every unnamed turn, since any may be a forgotten speaker's."""
        with self._lock:
            self._blocks.clear()
            self._turns = {key: turn for key, turn in self._turns.items() if turn.event.speaker}
            self._last_discard_time = time.monotonic()

    def increment_revision(self) -> None:
        with self._lock:
            self._revision += 1

    def record_audio(self, block: Array, position: int) -> None:
        if not (len(block) and self._is_page_open):
            return
        with self._lock:
            if position != self._buffer_end or not self._blocks:
                self._blocks.clear()
                self._buffer_start = position
            self._blocks.append(block)
            self._buffer_end, self._last_audio_time = position + len(block), time.monotonic()
            while self._buffer_end - self._buffer_start - len(self._blocks[0]) > _MAX_CLIP_SAMPLES:
                self._buffer_start += len(self._blocks.popleft())

    def record_event(self, event: Event, decision: Decision) -> None:
        scores = heapq.nlargest(
            _MAX_SCORES, decision.get_scores_by_name().items(), key=lambda item: item[1]
        )
        with self._lock:
            self._turns[event.turn] = _Turn(
                event, decision if event.speaker else None, scores, time.monotonic()
            )
            if len(self._turns) > MAX_TURNS:
                del self._turns[next(iter(self._turns))]
            if event.final and not event.satellite:
                blocks = self._slice_buffer(
                    int(event.start * SAMPLE_RATE), int(event.end * SAMPLE_RATE)
                )
                self._attach_audio(event, list(blocks))

    def attach_satellite_audio(self, event: Event, blocks: list[Array]) -> None:
        """Attach `blocks` to a satellite's turn, whose audio is not in the microphone buffer."""
        start_time = time.monotonic() - sum(map(len, blocks)) / SAMPLE_RATE
        with self._lock:
            if start_time > self._last_discard_time:
                self._attach_audio(event, blocks)

    def update_status(self, status: Status) -> None:
        """Store `status`, and evict expired turns and audio."""
        current_time = time.monotonic()
        should_discard_audio = status.muted or not self._is_page_open
        with self._lock:
            self._status, self._last_status_time = status, current_time
            if should_discard_audio:
                self._blocks.clear()
            for turn_id, turn in list(self._turns.items()):
                age_seconds = current_time - turn.update_time
                if should_discard_audio or age_seconds > AUDIO_TTL_SECONDS:
                    turn.audio = None
                if age_seconds > TURN_TTL_SECONDS:
                    del self._turns[turn_id]

    def apply_speaker_changes(self, changes: SpeakerNameMap) -> None:
        """Apply renames to the stored turns, and remove deleted speakers from them."""
        previous, self._speakers = self._speakers, changes.speakers
        deleted_ids = {speaker.id for speaker in previous} - {
            speaker.id for speaker in changes.speakers
        }
        # Forgetting someone who is only in the previous bundle leaves the list unchanged.
        if deleted_ids or changes.speakers == previous:
            self.discard_unnamed_speech()
        new_names = changes.names
        with self._lock:
            self._revision += 1
            for turn_id, turn in list(self._turns.items()):
                if (event := changes.update_event(turn.event)) is None:
                    del self._turns[turn_id]
                    continue
                turn.event = event
                turn.decision = turn.decision and replace(turn.decision, speaker=event.speaker)
                turn.scores = [
                    (new_names[name], score) for name, score in turn.scores if name in new_names
                ]

    @property
    def _is_page_open(self) -> bool:
        return time.monotonic() - self._last_poll_time < POLL_TIMEOUT_SECONDS

    def _slice_buffer(self, start: int, end: int) -> Iterator[Array]:
        block_start = self._buffer_start
        for block in self._blocks:
            yield block[max(0, start - block_start) : max(0, end - block_start)]
            block_start += len(block)

    def _attach_audio(self, event: Event, blocks: list[Array]) -> None:
        is_enrollable = (
            event.reason in _ENROLLABLE_REASONS and sum(map(len, blocks)) >= _MIN_CLIP_SAMPLES
        )
        if is_enrollable and self._is_page_open and event.turn in self._turns:
            self._turns[event.turn].audio = quantize_samples(
                np.concatenate(blocks)[:_MAX_CLIP_SAMPLES]
            )
