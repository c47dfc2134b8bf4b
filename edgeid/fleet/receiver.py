"""The device's state machine for the fleet protocol: messages in, replies out."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec.structs import replace

from edgeid.errors import EdgeidError
from edgeid.fleet import protocol
from edgeid.fleet.protocol import (
    CatchUp,
    Command,
    Fragment,
    Install,
    Progress,
    Reply,
    Request,
    Result,
)
from edgeid.operations.device import Device
from edgeid.serialization import codec

if TYPE_CHECKING:
    from edgeid.fleet.keys import DeviceKey

log = logging.getLogger(__name__)

_MAX_RESULT_CHARACTERS = protocol.FRAGMENT_BYTES // 4
_MAX_BYTES_PER_RESULT_CHARACTER = 16  # it is sent twice, as UTF-8 in base64, beside other fields
_REPLY_OVERHEAD_BYTES = 96  # an upper bound on the nonce, the MAC, the JSON and length prefixes


class _CompletedCommand(NamedTuple):
    command_id: str
    succeeded: bool
    result: Result
    response: bytes = b""


@dataclass
class _Transfer:
    command_id: str
    request: Install
    data: bytearray = field(default_factory=bytearray)


class Receiver:
    def __init__(
        self,
        device: Device,
        device_name: str,
        key: "DeviceKey | None",
        *,
        share_recordings: bool = False,
    ) -> None:
        self._device, self._device_name, self._key = device, device_name, key
        self._share_recordings, self._challenge = share_recordings, _generate_challenge()
        self.max_reply_bytes = 2 * protocol.MAX_MESSAGE_BYTES  # the broker's limit
        self._transfer: _Transfer | None = None
        self._last_completed: _CompletedCommand | None = None

    def handle_message(self, subtopic: str, payload: bytes) -> Iterator[Reply]:
        """Yield the replies to `payload`, which arrived on `subtopic` "command" or "piece"."""
        try:
            plaintext = self._authenticate_payload(payload, is_signed=subtopic == "command")
            if subtopic == "command":
                yield from self._handle_command(codec.decode(plaintext, Command))
            else:
                yield from self._handle_fragment(codec.decode(plaintext, Fragment))
            return
        except EdgeidError as error:
            result = Result.from_error(error)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            result = Result(
                f"the payload on the {subtopic} topic does not match the fleet protocol's schema",
                hint="run the same edgeid version on the workstation and the device",
                code="invalid_message",
            )
        yield Reply.from_error(result, rejected_digest=protocol.compute_digest(payload))

    def release_buffers(self) -> None:
        """Discard any partial transfer and the cached response."""
        self._transfer = self._last_completed = None

    def _authenticate_payload(self, payload: bytes, *, is_signed: bool) -> bytes:
        """Verify and decrypt `payload`, and return its plaintext."""
        if self._key is None:
            raise EdgeidError(
                "trusted_key_file is not set on the device, so it rejects remote commands",
                hint="run `edgeid setup --trust` on it",
                code="no_trusted_key",
            )
        if len(payload) > protocol.MAX_MESSAGE_BYTES:
            raise EdgeidError(
                f"the payload exceeds the limit of {protocol.MAX_MESSAGE_BYTES} bytes",
                hint="send a smaller request",
                code="limit_exceeded",
            )
        ciphertext = self._key.verify_signature(payload) if is_signed else payload
        return self._key.decrypt_message(ciphertext)

    def _handle_command(self, command: Command) -> Iterator[Reply]:
        request = command.request
        if command.device != self._device_name:
            raise EdgeidError(
                f"the command is addressed to another device, not to {self._device_name}",
                hint="publish it on that device's command topic",
                code="wrong_device",
            )
        if command.challenge == protocol.WILDCARD_CHALLENGE and isinstance(request, CatchUp):
            self._execute_request(command.id, request)
            return
        if command.challenge != self._challenge:
            error = Result(
                "the command's challenge is stale: it was replayed, or is out of date",
                hint="send it again with the current challenge",
                code="stale_challenge",
            )
            progress = self._build_progress_reply(command.id, "stale").encrypted_progress
            yield Reply.from_error(error, encrypted_progress=progress)
            return
        self._challenge = _generate_challenge()
        if self._last_completed and self._last_completed.command_id == command.id:
            yield self._build_final_reply(self._last_completed, command.response_offset)
        elif isinstance(request, Install):
            yield self._start_transfer(command.id, request)
        else:
            yield from self._run_command(command.id, request)

    def _start_transfer(self, command_id: str, request: Install) -> Reply:
        """Start receiving a bundle, resuming an interrupted transfer with the same checksum."""
        try:
            protocol.validate_push_size(request.size)
        except EdgeidError as error:
            failure = _CompletedCommand(command_id, False, Result.from_error(error))
            return self._build_final_reply(failure)
        previous, data = self._transfer, bytearray()
        if previous and previous.request.sha256 == request.sha256:
            data = previous.data
        self._transfer = _Transfer(command_id, request, data)
        return self._build_progress_reply(command_id, "receiving", len(data))

    def _handle_fragment(self, fragment: Fragment) -> Iterator[Reply]:
        transfer = self._transfer
        if transfer is None or fragment.command_id != transfer.command_id:
            return
        if fragment.offset != len(transfer.data):  # a duplicate
            return
        transfer.data += fragment.data
        if len(transfer.data) < transfer.request.size:
            yield self._build_progress_reply(transfer.command_id, "receiving", len(transfer.data))
        else:
            self._transfer = None
            yield from self._run_command(
                transfer.command_id, transfer.request, bytes(transfer.data)
            )

    def _run_command(self, command_id: str, request: Request, data: bytes = b"") -> Iterator[Reply]:
        yield self._build_progress_reply(command_id, "working", len(data))
        self._last_completed = self._execute_request(command_id, request, data)
        yield self._build_final_reply(self._last_completed)

    def _execute_request(
        self, command_id: str, request: Request, data: bytes = b""
    ) -> _CompletedCommand:
        from edgeid.fleet.requests import dispatch_request

        try:
            response = dispatch_request(
                request, data, self._device, share_recordings=self._share_recordings
            )
            completed = _CompletedCommand(command_id, True, *response)
        except (EdgeidError, OSError) as error:
            completed = _CompletedCommand(command_id, False, Result.from_error(error))
        except MemoryError:
            result = Result(
                f"the device ran out of memory on a request with {len(data)} bytes of data",
                hint="push a smaller bundle",
                code="out_of_memory",
            )
            completed = _CompletedCommand(command_id, False, result)
        # The result may contain names, so it is not logged.
        state = "done" if completed.succeeded else "failed"
        log.info("remote request %s: %s", type(request).__name__, state)
        return completed

    def _build_final_reply(self, completed: _CompletedCommand, offset: int = 0) -> Reply:
        result = completed.result
        max_characters = self.max_reply_bytes // _MAX_BYTES_PER_RESULT_CHARACTER
        message = result.message[: min(_MAX_RESULT_CHARACTERS, max_characters)]
        result = replace(result, message=message)
        progress = Progress(
            completed.command_id,
            "done" if completed.succeeded else "failed",
            self._challenge,
            offset,
            legacy_text=str(result),
            response_size=len(completed.response),
            result=result,
        )
        base64_capacity = self.max_reply_bytes * 3 // 4
        free_bytes = base64_capacity - _REPLY_OVERHEAD_BYTES - len(codec.encode(progress))
        response = completed.response[offset : offset + min(protocol.FRAGMENT_BYTES, free_bytes)]
        return self._encrypt_progress(replace(progress, response=response))

    def _build_progress_reply(
        self, command_id: str, state: protocol.State, offset: int = 0
    ) -> Reply:
        return self._encrypt_progress(Progress(command_id, state, self._challenge, offset))

    def _encrypt_progress(self, progress: Progress) -> Reply:
        assert self._key
        return Reply(self._key.encrypt_message(codec.encode(progress)))


def _generate_challenge() -> str:
    return os.urandom(16).hex()
