"""Identifies the speaker of one command in a background thread, while its audio still arrives."""

import itertools
import logging
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from edgeid.audio.samples import MAX_CHANNELS, convert_blocks
from edgeid.config.settings import Satellite
from edgeid.daemon.event_factory import EventFactory
from edgeid.daemon.listener import get_monotonic_samples
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.chunker import extract_chunks
from edgeid.dsp.loudness import Loudness
from edgeid.dsp.vad import Vad
from edgeid.errors import EdgeidError
from edgeid.scoring.decision import Decision, Reason, create_empty_decision
from edgeid.streaming.clips import identify_chunks
from edgeid.streaming.engine import Engine
from edgeid.streaming.events import Event
from edgeid.streaming.foreground import FULL_RANGE, find_foreground
from edgeid.streaming.misses import Miss
from edgeid.streaming.turns import TurnEvent
from edgeid.wyoming.rules import is_command_allowed

log = logging.getLogger(__name__)

MAX_SECONDS = 30  # are scored; later audio still reaches the speech-to-text server
MAX_BYTES = 6_000_000
RESULT_TIMEOUT_SECONDS = 2  # the longest that a transcript or buffered audio waits for the result
ALL_BYTES = range(sys.maxsize)


class _AudioFormat(msgspec.Struct):
    rate: int
    width: Literal[2, 4]
    channels: Annotated[int, msgspec.Meta(ge=1, le=MAX_CHANNELS)]

    @property
    def bytes_per_frame(self) -> int:
        return self.width * self.channels

    def to_byte_offset(self, sample_index: int) -> int:
        """Convert `sample_index`, at the engine's sample rate, to an offset in this format."""
        return sample_index * self.rate // SAMPLE_RATE * self.bytes_per_frame


@dataclass(frozen=True)
class Host:
    """The proxy's interface to the daemon."""

    get_engine: Callable[[str], tuple[Vad, Engine]]  # by satellite
    is_muted: Callable[[], bool]
    emit_event: Callable[[Event, Decision, list[Array]], None]
    end_command: Callable[[Event, bool], None]  # an emitted event; whether its transcript follows
    recommends_campplus: Callable[[], bool]
    event_factory: EventFactory = field(default_factory=EventFactory)
    turn_ids: Iterator[int] = field(default_factory=lambda: itertools.count(1))


class AccessDecision(NamedTuple):
    speaker: str | None
    is_allowed: bool

    @classmethod
    def from_failure(cls, rules: Satellite) -> Self:
        """Return the decision for a command that could not be identified."""
        return cls(None, is_command_allowed(rules, None, "failed"))


class _UtteranceResult(NamedTuple):
    decision: Decision
    loudness: Loudness = Loudness()
    start_time: float | None = None  # Unix time
    byte_range: range = ALL_BYTES  # the audio that `decision` covers


class Utterance:
    """Emits exactly one event, with a name or a reason, unless it is muted or closed early."""

    def __init__(
        self, host: Host, satellite: str, rules: Satellite, audio_format: dict[str, object]
    ) -> None:
        self._host, self._satellite, self._rules = host, satellite, rules
        self._audio_queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()  # None ends it
        self._received_byte_count, self._last_receive_time = 0, time.time()
        self._blocks: list[Array] = []
        self._lock = threading.Lock()
        self._has_audio_ended = False
        self._is_finished = False  # the event was emitted, or never will be
        self._pending_event: Event | None = None  # from `emit_event` until `end_command`
        self._byte_range = ALL_BYTES
        # If some audio was not scored, none is cut, and the speaker counts as uncertain.
        self.is_truncated = False
        self._thread = threading.Thread(
            target=self._identify_and_emit, args=(audio_format,), daemon=True
        )
        self._thread.start()

    def add_audio(self, data: bytes) -> None:
        if self._has_audio_ended:
            return
        if self._received_byte_count < MAX_BYTES:
            self._audio_queue.put(data[: MAX_BYTES - self._received_byte_count])
        self._received_byte_count += len(data)
        self._last_receive_time = time.time()
        self.is_truncated |= self._received_byte_count > MAX_BYTES

    def end_audio(self) -> None:
        self._has_audio_ended = True
        self._audio_queue.put(None)

    def wait_for_byte_range(self) -> range:
        """Return the range of the received audio that the decision covers."""
        self._wait_until_emitted()
        return self._byte_range

    def decide_access(self) -> AccessDecision:
        """Decide on the transcript, which may arrive after a mute or after a `forget`."""
        self._wait_until_emitted()
        if (event := self._pop_pending_event()) is None:
            return AccessDecision.from_failure(self._rules)
        is_valid = not (self._host.is_muted() or self._is_name_stale(event.speaker))
        self._host.end_command(event, is_valid)
        if not is_valid:
            return AccessDecision.from_failure(self._rules)
        return AccessDecision(event.speaker, not event.blocked)

    def close(self) -> None:
        """Stop the thread. If the audio is incomplete, emit no event."""
        if not self._has_audio_ended:
            self._is_finished = True
        self.end_audio()
        self._thread.join()
        if event := self._pop_pending_event():
            self._host.end_command(event, False)

    def _wait_until_emitted(self) -> None:
        """Wait for the thread's event, and emit a `failed` event if it times out."""
        self.end_audio()
        self._thread.join(0 if self._is_finished else RESULT_TIMEOUT_SECONDS)
        self._emit_result(_UtteranceResult(create_empty_decision("failed")))

    def _pop_pending_event(self) -> Event | None:
        with self._lock:
            event, self._pending_event = self._pending_event, None
        return event

    def _is_name_stale(self, name: str | None) -> bool:
        """Return whether the speaker `name` was forgotten or renamed after scoring began."""
        return bool(name) and name not in self._host.get_engine(self._satellite)[1].rescorer.names

    def _identify_and_emit(self, audio_format: dict[str, object]) -> None:
        result = _UtteranceResult(create_empty_decision("failed"))
        try:
            result = self._identify_speaker(msgspec.convert(audio_format, _AudioFormat))
        except (EdgeidError, msgspec.ValidationError) as error:
            log.warning("satellite %s: identification failed: %s", self._satellite, error)
        if self._is_name_stale(result.decision.speaker):
            result = result._replace(decision=create_empty_decision("unknown_voice"))
        self._emit_result(result)

    def _identify_speaker(self, audio_format: _AudioFormat) -> _UtteranceResult:
        pcm_blocks = self._read_blocks(audio_format)
        blocks = self._store_blocks(
            convert_blocks(pcm_blocks, audio_format.rate, "the command's audio")
        )
        vad, engine = self._host.get_engine(self._satellite)
        start, byte_range = 0, ALL_BYTES
        if self._rules.cut_other_voices:
            sample_range = find_foreground(vad, engine.first_pass_scorer, blocks)
            if sample_range != FULL_RANGE and not self.is_truncated:
                start, end = sample_range
                byte_range = range(*map(audio_format.to_byte_offset, sample_range.add_margins()))
                self._blocks = [np.concatenate(self._blocks)[start:end]]
            blocks = iter(self._blocks)
        decision, chunks = identify_chunks(engine, extract_chunks(vad, blocks))
        if self._has_audio_ended and not self._is_finished:
            engine.update_history(decision, get_monotonic_samples())
        # Measured back from the end, since a satellite may send its first second in one burst.
        audio_seconds = self._received_byte_count / audio_format.to_byte_offset(SAMPLE_RATE)
        speech_offset_seconds = (start + (chunks[0].start if chunks else 0)) / SAMPLE_RATE
        start_time = self._last_receive_time - audio_seconds + speech_offset_seconds
        loudness = Loudness.from_parts(chunk.loudness for chunk in chunks)
        return _UtteranceResult(decision, loudness, start_time, byte_range)

    def _read_blocks(self, audio_format: _AudioFormat) -> Iterator[Array]:
        """Yield integer arrays of shape (frames, channels), up to `MAX_SECONDS` in total."""
        buffer, remaining_bytes = (
            bytearray(),
            audio_format.to_byte_offset(MAX_SECONDS * SAMPLE_RATE),
        )
        bytes_per_second = audio_format.to_byte_offset(SAMPLE_RATE)
        while True:
            data = self._audio_queue.get()
            if self._host.is_muted():
                self._is_finished = True
                return
            if data:
                buffer += data[:remaining_bytes]
                self.is_truncated |= len(data) > remaining_bytes
                remaining_bytes = max(0, remaining_bytes - len(data))
            # A backlog is processed faster as one block.
            if data is None or self._audio_queue.empty() or len(buffer) >= bytes_per_second:
                aligned_length = len(buffer) - len(buffer) % audio_format.bytes_per_frame
                samples = np.frombuffer(buffer[:aligned_length], f"<i{audio_format.width}")
                yield samples.reshape(-1, audio_format.channels)
                del buffer[:aligned_length]
            if data is None:
                return

    def _store_blocks(self, blocks: Iterator[Array]) -> Iterator[Array]:
        for block in filter(len, blocks):
            self._blocks.append(block)
            yield block

    def _emit_result(self, result: _UtteranceResult) -> None:
        with self._lock:
            if self._is_finished or self._host.is_muted():
                return
            self._is_finished, self._byte_range = True, result.byte_range
            self._pending_event = self._create_event(result)
            self._host.emit_event(self._pending_event, result.decision, self._blocks)

    def _create_event(self, result: _UtteranceResult) -> Event:
        decision, end = result.decision, sum(map(len, self._blocks))
        event = self._host.event_factory.create_event(
            TurnEvent(next(self._host.turn_ids), True, decision, 0, end, end, result.loudness),
            recommends_campplus=self._host.recommends_campplus,
            satellite=self._satellite,
            start_time=result.start_time,
        )
        if self._is_name_stale(event.closest):
            event = replace(event, **Miss()._asdict())
        return replace(event, blocked=not self._is_allowed(decision.speaker, decision.reason))

    def _is_allowed(self, speaker: str | None, reason: Reason | None) -> bool:
        if self.is_truncated and not is_command_allowed(self._rules, None, "uncertain"):
            return False
        return is_command_allowed(self._rules, speaker, reason)
