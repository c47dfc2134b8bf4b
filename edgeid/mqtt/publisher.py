"""Publishes a device's events, and reconnects after broker outages.

An event that the broker does not acknowledge in time is stale, and is never retransmitted to the
`event` topic. If it is final it goes to the `missed` topic, and otherwise it is dropped.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import msgspec

from edgeid.config.settings import MqttSettings
from edgeid.mqtt.connection import TIMEOUT_SECONDS, Connection
from edgeid.mqtt.credentials import BrokerCredentials
from edgeid.mqtt.errors import BrokerError, RejectionError
from edgeid.mqtt.limits import BrokerLimits
from edgeid.mqtt.missed_events import MissedEvents
from edgeid.mqtt.topics import Message, build_availability_message, build_topic
from edgeid.operations.changes import SpeakerNameMap
from edgeid.streaming.events import Event

log = logging.getLogger(__name__)

_ACK_TIMEOUT_SECONDS = 3
_BACKOFF_SECONDS = (0.25, 0.5, 1, 2, 4)
_SUBSCRIPTION_KEY = ""  # in place of a topic, which is never empty
_REPEAT_SECONDS = 10  # for retained messages, on a broker that cannot retain them


@dataclass
class _InFlightEvent:
    event: Event | None  # None once its speaker is forgotten
    is_acknowledged: Callable[[], bool]
    deadline: float


class Publisher:
    def __init__(self, settings: MqttSettings, device: str, missed_events: MissedEvents) -> None:
        self._credentials = BrokerCredentials(settings)
        self.device, self._missed_events = device, missed_events
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        self._in_flight: deque[_InFlightEvent] = deque()
        self._retained_messages: dict[str, Message] = {}  # by topic
        self._superseded_topics: set[str] = set()  # whose newest message is not retained
        self._handlers: dict[str, Callable[[bytes], None]] = {}  # by topic
        self._topics_accepting_retained: set[str] = set()
        self._logged_rejections: set[tuple[str, str]] = set()  # topic and error code
        # It may raise BrokerError.
        self.before_connect: Callable[[BrokerCredentials], None] = lambda _: None
        self._first_attempt_ended, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run_reconnect_loop, daemon=True)
        self.connection_error: str | None = "the broker has not responded yet"
        self.limits = BrokerLimits()  # of the newest connection

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stopping.set()
            connection = self._connection
        if connection:
            connection.publish_message(build_availability_message(self.device, is_online=False))
            connection.wait_until(connection.is_idle)
            connection.close()
            self._thread.join(TIMEOUT_SECONDS)

    @property
    def rejection_error(self) -> str | None:
        """Why the broker currently refuses a subscription or the messages to some topic."""
        connection = self._connection
        return next(map(str, list(connection.rejections.values())), None) if connection else None

    def get_topic(self, subtopic: str) -> str:
        return build_topic(self.device, subtopic)

    def add_handler(
        self, topic_name: str, handler: Callable[[bytes], None], *, accept_retained: bool = False
    ) -> None:
        """Call it before connecting. `handler` runs in the network thread, and must not block."""
        self._handlers[topic_name] = handler
        if accept_retained:
            self._topics_accepting_retained.add(topic_name)

    def publish_event(self, event: Event) -> None:
        """Publish or enqueue `event` without blocking."""
        with self._lock:
            if self._connection:
                self._send_event(self._connection, "event", event)
            elif event.final:
                self._missed_events.add_event(event)

    def publish_message(self, topic_name: str, payload: bytes, *, retain: bool = False) -> None:
        """Publish anything but an event. Only a retained message is sent after a reconnect."""
        message = Message(topic_name, payload, retain)
        with self._lock:
            if retain:
                self._retained_messages[topic_name] = message
                self._superseded_topics.discard(topic_name)
            else:
                self._superseded_topics.add(topic_name)
            if self._connection:
                self._connection.publish_message(message)

    def wait_for_first_attempt(self, timeout_seconds: float) -> None:
        self._first_attempt_ended.wait(timeout_seconds)

    def wait_until_delivered(self, timeout_seconds: float) -> None:
        """Wait until the broker has acknowledged every message. Return at once if disconnected."""
        if connection := self._connection:
            connection.wait_until(connection.is_idle, timeout_seconds)

    def apply_speaker_changes(self, changes: SpeakerNameMap) -> None:
        """Apply renames and deletions to every event that may yet go to the `missed` topic."""
        with self._lock:
            self._missed_events.apply_speaker_changes(changes)
            for entry in self._in_flight:
                entry.event = entry.event and changes.update_event(entry.event)

    def _dispatch_message(self, message: Message) -> None:
        # A retained command would be redelivered at every start.
        is_accepted = not message.retain or message.topic in self._topics_accepting_retained
        if is_accepted and message.topic in self._handlers:
            self._handlers[message.topic](message.payload)

    def _handle_rejection(self, message: Message, error: RejectionError) -> None:
        if message.topic in (self.get_topic("event"), self.get_topic("missed")):
            self._missed_events.lost_count += 1
            self._missed_events.last_error = error
        self._log_rejection(message.topic, error)

    def _log_rejection(self, topic: str, error: RejectionError) -> None:
        if (topic, error.code) not in self._logged_rejections:
            self._logged_rejections.add((topic, error.code))
            log.warning("%s", error)

    def _send_event(self, connection: Connection, subtopic: str, event: Event) -> None:
        message = Message(self.get_topic(subtopic), msgspec.json.encode(event))
        is_acknowledged = connection.publish_message(message)
        deadline = time.monotonic() + _ACK_TIMEOUT_SECONDS
        self._in_flight.append(_InFlightEvent(event, is_acknowledged, deadline))

    def _run_reconnect_loop(self) -> None:
        failure_count = 0
        while not self._stopping.is_set():
            start_time = time.monotonic()
            try:
                self.before_connect(self._credentials)
                connection = Connection(
                    self._credentials,
                    f"edgeid-{self.device}",
                    build_availability_message(self.device, is_online=False),
                    self._dispatch_message,
                    self._handle_rejection,
                )
                try:
                    self._serve_connection(connection)
                finally:
                    connection.reset_socket()
                error = connection.get_disconnect_error()
            except BrokerError as connect_error:
                error = connect_error
            if not self._stopping.is_set():
                self._missed_events.last_error = error
                if str(error) != self.connection_error:
                    log.warning("%s (still listening, and reconnecting)", error)
            self.connection_error = str(error)
            self._first_attempt_ended.set()
            was_stable = time.monotonic() - start_time >= 2 * TIMEOUT_SECONDS
            failure_count = 0 if was_stable else failure_count + 1
            self._stopping.wait(_BACKOFF_SECONDS[min(failure_count, len(_BACKOFF_SECONDS) - 1)])

    def _serve_connection(self, connection: Connection) -> None:
        """Publish the backlog, then block until `connection` is lost or stalls."""
        self.limits = connection.limits
        try:
            if self._handlers:
                connection.subscribe_to_topics(*self._handlers)
        except RejectionError as error:  # events do not depend on a subscription
            connection.rejections[_SUBSCRIPTION_KEY] = error
            self._log_rejection(_SUBSCRIPTION_KEY, error)
        with self._lock:
            if self._stopping.is_set():  # __exit__ ran during the handshake
                return
            self._superseded_topics.clear()
            self._publish_retained_messages(connection)
            while self._missed_events:
                self._send_event(connection, "missed", self._missed_events.popleft())
            self._connection, self.connection_error = connection, None
        log.info("connected to %s as %s", connection.url, self.device)
        self._first_attempt_ended.set()
        repeat_time = time.monotonic()
        while not connection.disconnected.wait(1) and not self._is_stalled():
            if not connection.limits.can_retain and time.monotonic() >= repeat_time:
                repeat_time = time.monotonic() + _REPEAT_SECONDS
                with self._lock:
                    if not self._stopping.is_set():
                        self._publish_retained_messages(connection)
        with self._lock:
            self._connection = None
            for entry in self._in_flight:
                if entry.event and entry.event.final and not entry.is_acknowledged():
                    self._missed_events.add_event(entry.event)
            self._in_flight.clear()

    def _publish_retained_messages(self, connection: Connection) -> None:
        for topic, message in self._retained_messages.items():
            if topic not in self._superseded_topics:
                connection.publish_message(message)
        connection.publish_message(build_availability_message(self.device, is_online=True))

    def _is_stalled(self) -> bool:
        """Drop acknowledged events. Return True if there were none and the oldest is overdue."""
        with self._lock:
            in_flight, has_progressed = self._in_flight, False
            while in_flight and in_flight[0].is_acknowledged():
                in_flight.popleft()
                has_progressed = True
            is_overdue = bool(in_flight) and time.monotonic() > in_flight[0].deadline
            return is_overdue and not has_progressed
