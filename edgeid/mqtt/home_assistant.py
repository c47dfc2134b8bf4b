"""Synchronizes Home Assistant's entities with a device's speakers and events."""

import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from edgeid.daemon.status import Status
from edgeid.mqtt import discovery
from edgeid.mqtt.entity_registry import EntityRegistry
from edgeid.mqtt.publisher import Publisher
from edgeid.operations.results import SpeakerInfo
from edgeid.streaming.events import Event

HOLD_SECONDS = 10  # a speaker stays current after their turn, while an assistant acts on it
PRESENCE_SECONDS = 300
# A television causes occasional false accepts, which must not set a presence sensor. So when all
# but one of this many final turns were unnamed, presence requires a higher confidence.
_TURN_HISTORY_LENGTH = 12
_HIGH_CONFIDENCE = 0.99
_NOBODY, _SOMEONE = "nobody", "someone"
_RESERVED_STATES = {"unknown", "unavailable", "none", _NOBODY, _SOMEONE}
_MIN_BIRTH_INTERVAL_SECONDS = 1  # rate limit on responses to Home Assistant's birth message


@dataclass
class _Presence:
    expiry_time: float = 0
    latest_events: dict[str | None, Event] = field(default_factory=dict)  # by satellite


def clear_discovery(publisher: Publisher, registry: EntityRegistry) -> None:
    """Clear the retained discovery message, which contains names, once discovery is disabled."""
    if not registry.is_empty:
        publisher.publish_message(discovery.get_config_topic(publisher.device), b"", retain=True)


class HomeAssistant:
    def __init__(
        self, publisher: Publisher, satellites: list[str], registry: EntityRegistry
    ) -> None:
        self._publisher, self._satellites, self._registry = publisher, satellites, registry
        self._lock = threading.Lock()
        self._speakers: dict[str, SpeakerInfo] = {}  # by name
        # By satellite: the event that its speaker sensor shows, and the expiry time.
        self._current_events: dict[str | None, tuple[Event, float]] = {}
        self._presence: dict[str, _Presence] = {}  # by name
        self._named_history: deque[bool] = deque(maxlen=_TURN_HISTORY_LENGTH)
        self._identified_turn_ids: deque[str] = deque(maxlen=32)
        self._is_birth_pending, self._next_birth_time = False, 0.0
        publisher.add_handler(discovery.BIRTH_TOPIC, self._handle_birth_message)
        for satellite in (None, *satellites):
            self._publish_speaker(satellite, None)

    def handle_event(self, event: Event) -> None:
        """Update the sensors before the event entity, so that its automations can read them."""
        with self._lock:
            now = time.monotonic()
            has_ended = event.final and not event.satellite  # a command awaits its transcript
            expiry_time = now + HOLD_SECONDS if has_ended else math.inf
            self._current_events[event.satellite] = event, expiry_time
            self._publish_speaker(event.satellite, event)
            is_mostly_unnamed = self._named_history.count(False) >= _TURN_HISTORY_LENGTH - 1
            if event.final:
                self._named_history.append(bool(event.speaker))
            if event.speaker is None:
                return
            is_reliable = event.confidence >= _HIGH_CONFIDENCE or not is_mostly_unnamed
            if is_reliable or self._has_turn_set_presence(event.speaker, event):
                presence = self._presence.setdefault(event.speaker, _Presence())
                presence.expiry_time = now + PRESENCE_SECONDS
                presence.latest_events[event.satellite] = event
                self._publish_presence()
            if event.turn not in self._identified_turn_ids:
                self._identified_turn_ids.append(event.turn)
                payload = {"event_type": "identified", **msgspec.to_builtins(event)}
                self._publish_json("identified", payload)

    def handle_command_end(self, event: Event, is_transcribed: bool) -> None:
        """Make the speaker of `event` current when its transcript arrives, however late."""
        with self._lock:
            is_current = self._current_events.get(event.satellite, (None,))[0] is event
            if is_current or is_transcribed:
                self._current_events[event.satellite] = event, time.monotonic() + HOLD_SECONDS
            if is_transcribed and not is_current:
                self._publish_speaker(event.satellite, event)

    def handle_status(self, status: Status) -> None:
        now = time.monotonic()
        if self._is_birth_pending and now >= self._next_birth_time:
            self._is_birth_pending = False
            self._next_birth_time = now + _MIN_BIRTH_INTERVAL_SECONDS
            self._publish_discovery(after_birth=True)
        with self._lock:
            for satellite, (_, expiry_time) in list(self._current_events.items()):
                if now > expiry_time or status.muted:
                    self._publish_speaker(satellite, None)
            if any(now > presence.expiry_time for presence in self._presence.values()):
                self._presence = {
                    name: presence
                    for name, presence in self._presence.items()
                    if now <= presence.expiry_time
                }
                self._publish_presence()

    def update_speakers(self, speakers: Sequence[SpeakerInfo]) -> None:
        with self._lock:
            self._speakers = {speaker.name: speaker for speaker in speakers}
            for satellite, (event, _) in list(self._current_events.items()):
                if event.speaker and event.speaker not in self._speakers:
                    self._publish_speaker(satellite, None)
            for name in self._presence.keys() - self._speakers.keys():
                del self._presence[name]
            self._publish_presence()
        self._publish_discovery(after_birth=False)

    def _handle_birth_message(self, payload: bytes) -> None:
        self._is_birth_pending |= payload == b"online"

    def _has_turn_set_presence(self, name: str, event: Event) -> bool:
        """Return whether an earlier event of this turn set presence, so its end must follow."""
        previous_event = self._presence.get(name, _Presence()).latest_events.get(event.satellite)
        return previous_event is not None and previous_event.turn == event.turn

    def _publish_discovery(self, *, after_birth: bool) -> None:
        """Publish the entities, repeating removals until a birth message confirms delivery."""
        device = self._publisher.device
        current = discovery.build_entities(device, self._speakers.values(), self._satellites)
        with_removals = self._registry.add_removals(current)
        updates = [with_removals]
        if after_birth and with_removals != current:
            # Home Assistant must load an entity that was removed while it was down, to drop it.
            placeholder = {"name": "Removed", "state_topic": self._publisher.get_topic("removed")}
            placeholders = {key: entity | placeholder for key, entity in with_removals.items()}
            updates.insert(0, placeholders | current)
        for entities in updates:
            config = discovery.encode_config(device, entities)
            self._publisher.publish_message(discovery.get_config_topic(device), config, retain=True)
        self._registry.record_entities(current if after_birth else with_removals)

    def _publish_presence(self) -> None:
        turns_by_speaker_id = {
            self._speakers[name].id: list(map(_summarize_turn, presence.latest_events.values()))
            for name, presence in self._presence.items()
            if name in self._speakers
        }
        self._publish_json("heard", turns_by_speaker_id, retain=True)

    def _publish_speaker(self, satellite: str | None, event: Event | None) -> None:
        """Retain only the idle state, so that a new subscriber never receives a stale name."""
        name = event.speaker if event else None
        label = name or (_SOMEONE if event else _NOBODY)
        if name and name.lower() in _RESERVED_STATES:
            label = f"{name} (person)"
        if event is None:
            self._current_events.pop(satellite, None)
        state = {"label": label, "speaker": name}
        self._publish_json(discovery.get_speaker_subtopic(satellite), state, retain=event is None)

    def _publish_json(self, subtopic: str, value: object, *, retain: bool = False) -> None:
        self._publisher.publish_message(
            self._publisher.get_topic(subtopic), msgspec.json.encode(value), retain=retain
        )


def _summarize_turn(event: Event) -> dict[str, object]:
    """Return the fields that the room blueprint compares. They are retained, so omit names."""
    return {
        "satellite": event.satellite,
        "start_time": event.start_time,
        "seconds": round(event.end - event.start, 3) if event.final else None,
        "level_dbfs": event.level_dbfs,
        "snr_db": event.snr_db,
    }
