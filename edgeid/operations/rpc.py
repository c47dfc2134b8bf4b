"""Calls the public methods of a `Device` over its control socket, one call per connection.

The client sends a `Request`. The server sends one `Reply` for a plain method, and one per item for
a generator. The method's type annotations are the schema.
"""

import inspect
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self, get_args, get_type_hints

import msgspec

from edgeid.bundle.format import BUNDLE_FORMAT, MAX_BUNDLE_BYTES, Bundle
from edgeid.errors import ConfirmationRequiredError, EdgeidError, get_error_details
from edgeid.net.local_socket import connect_to_unix_socket, listen_on_unix_socket
from edgeid.net.ports import accept_connections
from edgeid.operations.device import Device
from edgeid.serialization import codec
from edgeid.version import __version__

SOCKET_NAME = "control.sock"


class Request(msgspec.Struct):
    version: str
    method: str
    arguments: list[msgspec.Raw]


class Reply(msgspec.Struct):
    """Its encoded names are fixed, so that a client can read an error from any other version."""

    value: msgspec.Raw
    message: str | None = msgspec.field(default=None, name="error")
    hint: str = ""
    code: str = "error"
    needs_confirmation: bool = msgspec.field(default=False, name="is_doubt")

    @classmethod
    def from_error(cls, error: Exception, directory: Path) -> Self:
        code, message, hint = get_error_details(error, directory)
        needs_confirmation = isinstance(error, ConfirmationRequiredError)
        return cls(_encode_raw(None), message, hint, code, needs_confirmation)

    def raise_for_error(self) -> None:
        if self.message is not None:
            error_type = ConfirmationRequiredError if self.needs_confirmation else EdgeidError
            raise error_type(self.message, hint=self.hint, code=self.code)


def _encode_raw(value: object) -> msgspec.Raw:
    return msgspec.Raw(codec.encode(value))


@contextmanager
def serve_requests(device: Device, directory: Path) -> Iterator[None]:
    with listen_on_unix_socket(directory / SOCKET_NAME) as listener:
        threading.Thread(
            target=_accept_connections, args=(listener, device, directory), daemon=True
        ).start()
        yield


def _accept_connections(listener: socket.socket, device: Device, directory: Path) -> None:
    for client in accept_connections(listener):
        connection = Connection(client.detach())
        threading.Thread(
            target=_handle_connection, args=(connection, device, directory), daemon=True
        ).start()


def _handle_connection(connection: Connection, device: Device, directory: Path) -> None:
    with connection, suppress(OSError, EOFError):  # the client disconnected
        data = connection.recv_bytes(MAX_BUNDLE_BYTES + 1000)
        try:
            for value in _dispatch_request(codec.decode(data, Request), device):
                connection.send_bytes(codec.encode(Reply(_encode_raw(value))))
        except (EdgeidError, OSError, msgspec.DecodeError) as error:
            connection.send_bytes(codec.encode(Reply.from_error(error, directory)))


def _dispatch_request(request: Request, device: Device) -> Iterator[object]:
    if request.version != __version__:
        raise EdgeidError(
            f"the running daemon is version {__version__}, "
            f"but the client is version {request.version[:40]}",
            hint="restart the daemon",
            code="unsupported_version",
        )
    method = None if request.method.startswith("_") else vars(Device).get(request.method)
    if (
        method is Device.get_active_bundle
    ):  # a runtime bundle has no schema; clients request it serialized
        method = None
    annotations = get_type_hints(method) if method else {}
    schemas = [schema for name, schema in annotations.items() if name != "return"]
    if method is None or len(schemas) != len(request.arguments):
        raise EdgeidError(
            f"the daemon has no operation {request.method[:40]!r} "
            f"that takes {len(request.arguments)} arguments",
            hint="restart the daemon",
            code="invalid_argument",
        )
    result = method(device, *map(codec.decode, request.arguments, schemas))
    if inspect.isgenerator(result):
        with closing(result):
            yield from result
    else:
        yield result


def open_connection(directory: Path) -> Connection:
    with connect_to_unix_socket(directory / SOCKET_NAME) as client:
        return Connection(client.detach())


class RemoteDevice:
    """A proxy for the `Device` of the daemon that runs on `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def get_active_bundle(self) -> Bundle:
        return BUNDLE_FORMAT.deserialize(self.serialize_active_bundle(), "the daemon's bundle")

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(Device, name)
        schema = get_type_hints(method)["return"]
        if inspect.isgeneratorfunction(method):
            return lambda *arguments: self._call_method(name, arguments, get_args(schema)[0])
        return lambda *arguments: next(self._call_method(name, arguments, schema))

    def _call_method(self, method: str, arguments: tuple[Any, ...], schema: Any) -> Iterator[Any]:
        bound = inspect.signature(getattr(Device, method)).bind(self, *arguments)
        bound.apply_defaults()
        request = Request(__version__, method, list(map(_encode_raw, bound.args[1:])))
        with (
            suppress(EOFError, ConnectionError, FileNotFoundError),
            open_connection(self._directory) as connection,
        ):
            connection.send_bytes(codec.encode(request))
            while True:
                reply = codec.decode(connection.recv_bytes(), Reply)
                reply.raise_for_error()
                yield codec.decode(reply.value, schema)
        raise EdgeidError(
            f"the daemon closed the connection before it replied to {method}",
            hint="run the command again",
            code="daemon_unreachable",
        )
