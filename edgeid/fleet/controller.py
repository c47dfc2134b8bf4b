"""Discovers a fleet's devices on the broker, and runs sessions with them concurrently."""

import queue
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import msgspec

from edgeid.config.settings import MqttSettings
from edgeid.daemon.status import Status
from edgeid.fleet.protocol import Result
from edgeid.fleet.session import RequestSession
from edgeid.mqtt.connection import Connection
from edgeid.mqtt.credentials import BrokerCredentials
from edgeid.mqtt.errors import BrokerError, RejectionError, require_usable_packet_size
from edgeid.mqtt.topics import Message, build_topic

_DISCOVERY_IDLE_SECONDS = 0.5  # retained messages arrive in one burst
_DISCOVERY_TIMEOUT_SECONDS = 5
_POLL_INTERVAL_SECONDS = 0.2


class Controller:
    def __init__(self, settings: MqttSettings) -> None:
        self._credentials = BrokerCredentials(settings)
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.availability: dict[str, bool] = {}  # by device; True if online
        self.statuses: dict[str, Status] = {}  # by device
        self._rejections: dict[str, RejectionError] = {}  # by device
        self._connection = self._open_connection()
        deadline = time.monotonic() + _DISCOVERY_TIMEOUT_SECONDS
        while self._receive_message(_DISCOVERY_IDLE_SECONDS) and time.monotonic() < deadline:
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def is_online(self, device: str) -> bool:
        return self.availability.get(device, False)

    def publish_and_wait(self, message: Message) -> None:
        self._connection.deliver_messages(message)

    def run_sessions(
        self, sessions: list[RequestSession], on_progress: Callable[[], None] = lambda: None
    ) -> None:
        """Exchange messages until every session has ended, reconnecting if necessary."""
        while pending := {
            session.device: session for session in sessions if session.succeeded is None
        }:
            now, is_connected = time.monotonic(), not self._connection.disconnected.is_set()
            for device, session in pending.items():
                if error := self._rejections.pop(device, None):
                    session.set_result(Result.from_error(error), succeeded=False)
                    continue
                session.max_payload_bytes = self._connection.limits.get_max_payload_bytes(
                    build_topic(device, "piece")
                )
                is_online = is_connected and self.is_online(device)
                if command := session.check_timers(now, is_online=is_online):
                    self._connection.publish_message(command)
            if not is_connected:
                with suppress(BrokerError):
                    old_connection, self._connection = self._connection, self._open_connection()
                    old_connection.reset_socket()
            if message := self._receive_message(_POLL_INTERVAL_SECONDS):
                _, device, subtopic = message.topic.split("/")
                is_reply = subtopic == "reply" and device in pending
                if is_reply and (outgoing := pending[device].handle_reply(message.payload, now)):
                    self._connection.publish_message(outgoing)
                    self._connection.flush()
            on_progress()

    def _open_connection(self) -> Connection:
        connection = Connection(
            self._credentials, on_message=self._inbox.put, on_rejection=self._record_rejection
        )
        try:
            require_usable_packet_size(connection.url, connection.limits)
            if not connection.limits.can_retain:
                raise RejectionError(
                    f"the broker at {connection.url} has no retained messages, "
                    "which list the devices and hold deletions for those that are offline",
                    hint="set retain_available to true on the broker",
                    code="broker_limit",
                )
            subtopics = "availability", "status", "reply"
            connection.subscribe_to_topics(*(build_topic("+", name) for name in subtopics))
        except BrokerError:
            connection.close()
            raise
        return connection

    def _record_rejection(self, message: Message, error: RejectionError) -> None:
        self._rejections[message.topic.split("/")[1]] = error

    def _receive_message(self, timeout_seconds: float) -> Message | None:
        """Return the next message, after updating `availability` or `statuses` from it."""
        try:
            message = self._inbox.get(timeout=timeout_seconds)
        except queue.Empty:
            return None
        _, device, subtopic = message.topic.split("/")
        if subtopic == "availability" and message.payload:
            self.availability[device] = message.payload == b"online"
        elif subtopic == "status":
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                self.statuses[device] = msgspec.json.decode(message.payload, type=Status)
        return message
