"""One connection to the broker. No other module imports paho.

A connection is never reused: paho would retransmit queued and unacknowledged messages, so a stale
event would arrive as if it were current.

A broker disconnects a client that exceeds one of its limits, even in the will. So a brief MQTT 5
connection reads the limits first, and the real one stays within them.
"""

import os
import select
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, Literal, override

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from edgeid.mqtt import errors
from edgeid.mqtt.credentials import BrokerCredentials
from edgeid.mqtt.errors import BrokerError, RejectionError
from edgeid.mqtt.limits import BrokerLimits
from edgeid.mqtt.topics import Message

TIMEOUT_SECONDS = 5
_KEEPALIVE_SECONDS = 15
_ACK_BATCH_SECONDS = 0.02  # acknowledgments are seldom urgent, so a burst is read in one batch
# QoS 0 has no acknowledgment. Packets are processed in order, so an UNSUBACK substitutes for it.
_UNUSED_TOPIC = "edgeid/-"
_PACKET_TOO_LARGE, _QUOTA_EXCEEDED = b"\x95", b"\x97"


class _Mqtt5UnsupportedError(BrokerError):
    """The handshake failed in a way that a broker without MQTT 5 would cause."""


class _Client(paho.Client):
    @override
    def _handle_pubackcomp(self, cmd: Literal["PUBACK", "PUBCOMP"]) -> MQTTErrorCode:
        """Accept the non-standard PUBACK of Mosquitto's message_size_limit. paho disconnects."""
        if (packet := self._in_packet["packet"])[2:3] == _PACKET_TOO_LARGE:
            packet[2:3] = _QUOTA_EXCEEDED
        return super()._handle_pubackcomp(cmd)


class Connection:
    """Connects on construction, or raises BrokerError. Without `limits`, it queries them first.

    The callbacks may run in the network thread, and must not raise or block. `on_rejection` gets
    each message that the broker refuses or would refuse.
    """

    def __init__(
        self,
        credentials: BrokerCredentials,
        client_id: str = "",
        will: Message | None = None,
        on_message: Callable[[Message], None] = lambda _: None,
        on_rejection: Callable[[Message, RejectionError], None] = lambda *_: None,
        limits: BrokerLimits | None = None,
    ) -> None:
        client_id = client_id or generate_client_id()
        self.limits = limits = limits or self._query_limits(credentials, client_id)
        self.url, self._on_rejection = credentials.settings.url, on_rejection
        self.disconnected = threading.Event()
        self._lock = threading.Lock()
        self._unacknowledged: dict[int | None, tuple[Message, threading.Event]] = {}  # by packet id
        self.rejections: dict[str, RejectionError] = {}  # by topic, until the next message to it
        self._has_new_ack = False
        self._handshake_ended, self._ack_awaited = threading.Event(), threading.Event()
        self._connack_reason: ReasonCode | None = None
        self._disconnect_reason: str | None = None
        self._client = client = _Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            protocol=paho.MQTTv5 if limits.has_mqtt_5 else paho.MQTTv311,
            reconnect_on_failure=False,
        )
        client.connect_timeout, client.max_inflight_messages = TIMEOUT_SECONDS, limits.max_in_flight
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish, client.on_unsubscribe = self._on_publish, self._on_unsubscribe
        client.on_message = lambda _client, _userdata, message: on_message(
            Message(message.topic, bytes(message.payload), message.retain)
        )
        if credentials.settings.username:
            client.username_pw_set(credentials.settings.username, credentials.password)
        if credentials.tls_context:
            client.tls_set_context(credentials.tls_context)
        if will:
            client.will_set(will.topic, will.payload, limits.qos, will.retain and limits.can_retain)
        self._open_socket(credentials.settings.host, credentials.settings.port)
        threading.Thread(target=self._run_network_loop, daemon=True).start()
        self._wait_for_connack()

    def publish_message(self, message: Message) -> Callable[[], bool]:
        """Enqueue `message`. Return a predicate for whether it was acknowledged or rejected."""
        limits, acknowledged = self.limits, threading.Event()
        self.rejections.pop(message.topic, None)
        if len(message.payload) > limits.get_max_payload_bytes(message.topic):
            self._record_rejection(message, errors.build_size_error(self.url, message, limits))
            return lambda: True
        with self._lock:
            retain = message.retain and limits.can_retain
            info = self._client.publish(message.topic, message.payload, limits.qos, retain)
            packet_id = info.mid if limits.qos else self._client.unsubscribe(_UNUSED_TOPIC)[1]
            self._unacknowledged[packet_id] = message, acknowledged
        return acknowledged.is_set

    def deliver_messages(self, *messages: Message) -> None:
        """Publish `messages`. Raise BrokerError unless the broker accepts them all."""
        for message in messages:
            self.publish_message(message)
        while pending_count := len(self._unacknowledged):
            self._wait_for_response(lambda: len(self._unacknowledged) < pending_count)
        for message in messages:
            if error := self.rejections.get(message.topic):
                raise error

    def is_idle(self) -> bool:
        """Return whether the broker has responded to every message."""
        return not self._unacknowledged

    def flush(self) -> None:
        """Write the rest of a message that was larger than the socket's send buffer."""
        while self._client.want_write() and self._poll_socket(read=False, timeout_seconds=0.2):
            with self._lock:
                self._client.loop_write()

    def subscribe_to_topics(self, *topics: str) -> None:
        """Subscribe and wait for the SUBACK, so that no later message is missed.

        Raises RejectionError if the broker refuses any of `topics`. The others are subscribed.
        """
        reasons: list[ReasonCode] = []
        with self._lock:
            self._client.on_subscribe = lambda _client, _data, _id, codes, _: reasons.extend(codes)
            self._client.subscribe([(topic, self.limits.qos) for topic in topics])
        self._wait_for_response(lambda: bool(reasons))
        results = zip(topics, reasons, strict=False)
        if refused := {topic: str(reason) for topic, reason in results if reason.is_failure}:
            raise errors.build_subscribe_error(self.url, list(refused), min(refused.values()))

    def wait_until(
        self, condition: Callable[[], bool], timeout_seconds: float = TIMEOUT_SECONDS
    ) -> bool:
        """Wait for `condition`, a disconnect or the timeout, and return `condition()`."""
        deadline = time.monotonic() + timeout_seconds
        while not condition() and time.monotonic() < deadline and not self.disconnected.is_set():
            self._ack_awaited.set()
            self.disconnected.wait(0.001)
        return condition()

    def get_disconnect_error(self) -> BrokerError:
        return errors.build_disconnect_error(self.url, self._disconnect_reason, self.limits)

    def close(self) -> None:
        """Send DISCONNECT, so that the broker does not publish the will."""
        with self._lock:
            self._client.disconnect()
        self.disconnected.wait(1)
        self.reset_socket()

    def reset_socket(self) -> None:
        """Close with a TCP reset, so that the kernel discards unsent data."""
        self.disconnected.set()
        with self._lock:
            if isinstance(sock := self._client.socket(), socket.socket):
                with suppress(OSError):
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                sock.close()

    @classmethod
    def _query_limits(cls, credentials: BrokerCredentials, client_id: str) -> BrokerLimits:
        try:
            with closing(cls(credentials, client_id, limits=BrokerLimits())) as probe:
                return probe.limits
        except _Mqtt5UnsupportedError:
            return BrokerLimits(has_mqtt_5=False)

    def _open_socket(self, host: str, port: int) -> None:
        try:
            self._client.connect(host, port, _KEEPALIVE_SECONDS)
        except (OSError, ValueError) as error:
            raise errors.build_socket_error(self.url, error) from None
        if isinstance(sock := self._client.socket(), socket.socket):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # events are latency-bound

    def _wait_for_connack(self) -> None:
        self._handshake_ended.wait(TIMEOUT_SECONDS)
        if self._connack_reason is not None and not self._connack_reason.is_failure:
            return
        self.reset_socket()
        reason = None if self._connack_reason is None else str(self._connack_reason)
        error = errors.build_handshake_error(self.url, reason, self.limits)
        if reason in (None, "Unsupported protocol version"):
            raise _Mqtt5UnsupportedError(*error.args)
        raise error

    def _wait_for_response(self, has_responded: Callable[[], bool]) -> None:
        if self.wait_until(has_responded, TIMEOUT_SECONDS):
            return
        if self.disconnected.is_set():
            raise self.get_disconnect_error()
        raise BrokerError(
            f"the broker at {self.url} did not respond within {TIMEOUT_SECONDS} s",
            hint="check the network and the broker's log",
            code="timeout",
        )

    def _record_rejection(self, message: Message, error: RejectionError) -> None:
        self.rejections[message.topic] = error
        self._on_rejection(message, error)

    def _record_response(self, packet_id: int, failure_reason: str | None = None) -> None:
        if entry := self._unacknowledged.get(packet_id):
            message, acknowledged = entry
            if failure_reason:
                error = errors.build_publish_error(self.url, message.topic, failure_reason)
                self._record_rejection(message, error)
            del self._unacknowledged[packet_id]  # last, so that a waiter sees the rejection
            acknowledged.set()

    def _run_network_loop(self) -> None:
        """Replace paho's thread, whose wake-ups use more CPU time than identifying a chunk."""
        client = self._client
        while True:
            self._poll_socket(read=True, timeout_seconds=1)
            with self._lock:
                if self.disconnected.is_set():
                    return
                self._has_new_ack = False
                if client.loop_read() or client.loop_write() or client.loop_misc():
                    self._mark_disconnected()
            if self._has_new_ack:
                self._ack_awaited.clear()
                self._ack_awaited.wait(_ACK_BATCH_SECONDS)

    def _poll_socket(self, *, read: bool, timeout_seconds: float) -> bool:
        """Wait until pending output can be written or, with `read`, until input arrives."""
        if (sock := self._client.socket()) is None:
            return False
        if read and isinstance(sock, ssl.SSLSocket) and sock.pending():
            return True
        readers, writers = [sock] * read, [sock] * self._client.want_write()
        try:
            return any(select.select(readers, writers, [], timeout_seconds))
        except (OSError, ValueError):  # another thread closed the socket
            return False

    def _on_publish(
        self, _client: Any, _userdata: Any, packet_id: int, reason: ReasonCode, _properties: Any
    ) -> None:
        if self.limits.qos:  # at QoS 0, this only means that the packet was written
            self._has_new_ack = True
            self._record_response(packet_id, str(reason) if reason.is_failure else None)

    def _on_unsubscribe(self, _client: Any, _userdata: Any, packet_id: int, *_: Any) -> None:
        self._record_response(packet_id)

    def _on_connect(
        self, _client: Any, _userdata: Any, _flags: Any, reason: ReasonCode, properties: Any
    ) -> None:
        limits = self.limits
        self.limits = limits._replace(
            can_retain=bool(getattr(properties, "RetainAvailable", limits.can_retain)),
            qos=getattr(properties, "MaximumQoS", limits.qos),
            max_packet_bytes=getattr(properties, "MaximumPacketSize", limits.max_packet_bytes),
            max_in_flight=min(getattr(properties, "ReceiveMaximum", 2**16), limits.max_in_flight),
        )
        self._connack_reason = reason
        self._handshake_ended.set()

    def _on_disconnect(
        self, _client: Any, _userdata: Any, flags: paho.DisconnectFlags, reason: ReasonCode, _: Any
    ) -> None:
        if flags.is_disconnect_packet_from_server:
            self._disconnect_reason = str(reason)
        self._mark_disconnected()

    def _mark_disconnected(self) -> None:
        self.disconnected.set()
        self._handshake_ended.set()


def generate_client_id() -> str:
    """A broker may refuse an empty id, or one of over 23 characters."""
    return f"edgeid-{os.urandom(8).hex()}"
