"""Reads and writes Wyoming messages, with limits on declared lengths, which the library lacks."""

import io
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple, cast

from wyoming.event import Event, read_event, write_event

from edgeid.errors import EdgeidError

MAX_HEADER_BYTES = 64 * 1024
MAX_MESSAGE_BYTES = 2 * 1024 * 1024  # a minute of audio; a satellite sends 30 ms at a time


class Message(NamedTuple):
    event: Event
    raw: bytes  # as received, for forwarding unchanged


class _BoundedReader:
    """A file for `read_event` that enforces the size limits, and copies each message to `raw`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.raw = file, b""

    def readline(self) -> bytes:
        self.raw = self._file.readline(MAX_HEADER_BYTES)
        return self.raw

    def read(self, size: int) -> bytes:
        if len(self.raw) + size > MAX_MESSAGE_BYTES:
            raise EdgeidError(
                f"a Wyoming message declares more than the limit of {MAX_MESSAGE_BYTES} bytes",
                hint="send smaller audio chunks",
                code="limit_exceeded",
            )
        data = self._file.read(size)
        self.raw += data
        return data


def read_messages(connection: socket.socket) -> Iterator[Message]:
    """Yield messages until end of file. Raise EdgeidError for an invalid or oversized one."""
    with connection.makefile("rb") as file:
        reader = _BoundedReader(file)
        while True:
            try:
                event = read_event(cast(BinaryIO, reader))
            except (AttributeError, KeyError, TypeError, RecursionError):
                event = None
            if not reader.raw:
                return
            if event and event.data is None:  # the header has `"data": null`
                event.data = {}
            if not (event and isinstance(event.type, str) and isinstance(event.data, dict)):
                raise EdgeidError(
                    "a Wyoming message is malformed or truncated: expected a JSON header with a "
                    "string `type`, followed by the declared data and payload",
                    hint="connect only Wyoming clients to this port",
                    code="invalid_message",
                )
            yield Message(event, reader.raw)


def encode_event(event: Event) -> bytes:
    buffer = io.BytesIO()
    write_event(event, buffer)
    return buffer.getvalue()


def shut_down_socket(sock: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    """Shut down `sock`, ignoring errors. Unlike `close`, this wakes a thread blocked on it."""
    with suppress(OSError):
        sock.shutdown(how)
