"""The workstation's state machine for one request to one device: replies in, messages out."""

import os

import msgspec

from edgeid.errors import EdgeidError
from edgeid.fleet import protocol
from edgeid.fleet.keys import FleetKey
from edgeid.fleet.protocol import Command, Fragment, Progress, Request, Result
from edgeid.mqtt.topics import Message, build_topic
from edgeid.serialization import codec

_RETRANSMIT_SECONDS = 2
_FRAGMENT_RETRANSMIT_SECONDS = 10  # a fragment may be slow on poor Wi-Fi
_IDLE_TIMEOUT_SECONDS = 30  # long enough for a broker or a daemon to restart
_FRAGMENT_OVERHEAD_BYTES = 256  # an upper bound on its other fields, its nonce and its MAC
_WORKING_TIMEOUT_SECONDS = 900  # a Raspberry Pi may have many speaker models to rebuild


class RequestSession:
    """Sends `request`, and for `Install` the bundle in `data`. `now` is a monotonic time."""

    def __init__(
        self, key: FleetKey, device: str, request: Request, data: bytes, now: float
    ) -> None:
        self.device, self._key, self._request, self._data = device, key, request, data
        self._command_id, self._challenge = os.urandom(8).hex(), ""
        self._last_command_digest = ""
        self._retransmit_time, self._deadline = now, now + _IDLE_TIMEOUT_SECONDS
        self._last_error = Result(
            f"no progress from the device for {_IDLE_TIMEOUT_SECONDS} s",
            hint="check that its daemon is running, and the broker's ACL",
            code="timeout",
        )
        self.delivered_byte_count = 0
        self.max_payload_bytes = protocol.MAX_MESSAGE_BYTES  # the broker's limit
        self.succeeded: bool | None = None  # None while the request is in progress
        self.result, self.response = Result(), b""

    def set_result(self, result: Result, *, succeeded: bool) -> None:
        self.succeeded, self.result = succeeded, result

    def check_timers(self, now: float, *, is_online: bool) -> Message | None:
        """Fail the session if it timed out, or return the command if a transmission is due."""
        if not is_online:
            self._deadline = min(self._deadline, now + _IDLE_TIMEOUT_SECONDS)
        if now > self._deadline:
            self.set_result(self._last_error, succeeded=False)
        is_due = self.succeeded is None and now >= self._retransmit_time
        return self._build_command(now) if is_due else None

    def handle_reply(self, payload: bytes, now: float) -> Message | None:
        """Return the message to send in response to `payload`, if any."""
        try:
            reply = protocol.decode_reply(payload)
            if reply.encrypted_progress:
                plaintext = self._key.device_key.decrypt_message(reply.encrypted_progress)
                return self._handle_progress(protocol.decode_progress(plaintext), now)
        except (msgspec.DecodeError, UnicodeDecodeError, EdgeidError):
            return None  # addressed to another workstation
        self._last_error = reply.error or self._last_error
        if reply.rejected_digest == self._last_command_digest:
            self.set_result(self._last_error, succeeded=False)
        return None

    def _handle_progress(self, progress: Progress, now: float) -> Message | None:
        if progress.command_id != self._command_id:
            return None
        is_new_challenge = progress.challenge != self._challenge
        self._challenge = progress.challenge
        if progress.state == "stale":
            return self._build_command(now) if is_new_challenge else None
        if progress.result:
            if is_next_part := progress.offset == len(self.response):
                self.response += progress.response
                self._deadline = now + _IDLE_TIMEOUT_SECONDS
            if len(self.response) < progress.response_size:
                return self._build_command(now) if is_next_part or is_new_challenge else None
            self.set_result(progress.result, succeeded=progress.state == "done")
            return None
        if progress.state == "working":
            self.delivered_byte_count = progress.offset
            self._deadline = now + _WORKING_TIMEOUT_SECONDS
            return None
        if progress.offset != self.delivered_byte_count:
            self.delivered_byte_count = progress.offset
            self._deadline = now + _IDLE_TIMEOUT_SECONDS
        return self._build_fragment(progress.offset, now)

    def _build_fragment(self, offset: int, now: float) -> Message:
        self._retransmit_time = now + _FRAGMENT_RETRANSMIT_SECONDS
        size = min(protocol.FRAGMENT_BYTES, self.max_payload_bytes - _FRAGMENT_OVERHEAD_BYTES)
        data = self._data[offset : offset + size]
        plaintext = codec.encode(Fragment(self._command_id, offset, data))
        return Message(
            build_topic(self.device, "piece"), self._key.device_key.encrypt_message(plaintext)
        )

    def _build_command(self, now: float) -> Message:
        command = Command(
            self._command_id, self.device, self._challenge, self._request, len(self.response)
        )
        payload = self._key.encrypt_and_sign(codec.encode(command))
        self._last_command_digest = protocol.compute_digest(payload)
        self._retransmit_time = now + _RETRANSMIT_SECONDS
        return Message(build_topic(self.device, "command"), payload)


def decode_response[T](session: RequestSession, schema: type[T]) -> T:
    try:
        return codec.decode(session.response, schema)
    except msgspec.DecodeError:
        raise build_response_error(session, "does not match the expected schema") from None


def build_response_error(session: RequestSession, cause: str) -> EdgeidError:
    return EdgeidError(
        f"the response from device {session.device} {cause}",
        hint="run the same edgeid version on the workstation and the device",
        code="invalid_message",
    )
