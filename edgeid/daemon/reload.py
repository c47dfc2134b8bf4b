"""A socket on which commands query the daemon's active settings, and request a reload.

The daemon replies from its main loop, so a reply describes settings that are already in effect.
"""

import select
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from edgeid.config.settings import Settings
from edgeid.errors import EdgeidError
from edgeid.net.local_socket import connect_to_unix_socket, listen_on_unix_socket

SOCKET_NAME = "settings.sock"
_QUERY_REQUEST, _RELOAD_REQUEST = b"?", b"!"
_REQUEST_TIMEOUT_SECONDS = 0.5  # a client sends as it connects, and this wait blocks the audio
_REPLY_TIMEOUT_SECONDS = 60  # a change of engine may load a model


class ActiveSettings(msgspec.Struct, frozen=True):
    settings: Settings = msgspec.field(name="settings")
    reload_error: str | None = msgspec.field(name="refusal")  # why the last reload failed

    def has_settings(self, settings: Settings) -> bool:
        return _encode_json(self.settings) == _encode_json(settings)


class ReloadServer:
    def __init__(self, server_socket: socket.socket) -> None:
        server_socket.setblocking(False)
        self._server_socket = server_socket
        self._poller = select.poll()
        self._poller.register(server_socket, select.POLLIN)
        self._reload_clients: list[socket.socket] = []

    def poll_requests(self, active_settings: ActiveSettings) -> bool:
        """Reply to queries, and return whether a client awaits `complete_reload_requests`."""
        with suppress(OSError):  # a client disconnected or timed out
            while self._poller.poll(0):  # much cheaper than an `accept` that fails
                client = self._server_socket.accept()[0]
                client.settimeout(_REQUEST_TIMEOUT_SECONDS)
                if client.recv(1) == _RELOAD_REQUEST:
                    self._reload_clients.append(client)
                else:
                    _send_reply(client, active_settings)
        return bool(self._reload_clients)

    def complete_reload_requests(self, active_settings: ActiveSettings) -> None:
        while self._reload_clients:
            _send_reply(self._reload_clients.pop(), active_settings)


@contextmanager
def serve_reload_requests(data_directory: Path) -> Iterator[ReloadServer]:
    with listen_on_unix_socket(data_directory / SOCKET_NAME) as server_socket:
        yield ReloadServer(server_socket)


def query_daemon(data_directory: Path, *, reload: bool = False) -> ActiveSettings | None:
    """Return the daemon's settings, after a reload if `reload`, or None if no daemon is running."""
    path = data_directory / SOCKET_NAME
    try:
        with connect_to_unix_socket(path) as connection, connection.makefile("rb") as reply:
            connection.settimeout(_REPLY_TIMEOUT_SECONDS)
            connection.sendall(_RELOAD_REQUEST if reload else _QUERY_REQUEST)
            return msgspec.json.decode(
                reply.read(), type=ActiveSettings, dec_hook=lambda _, text: Path(text)
            )
    except (FileNotFoundError, ConnectionRefusedError):
        return None
    except TimeoutError:
        raise EdgeidError(
            f"the daemon did not reply within {_REPLY_TIMEOUT_SECONDS} s",
            hint="check its log, and restart it",
            code="timeout",
        ) from None
    except (ConnectionError, msgspec.DecodeError):
        raise EdgeidError(
            "the daemon closed the connection without a valid reply",
            hint="check its log for the cause",
            code="daemon_stopped",
        ) from None


def _send_reply(client: socket.socket, active_settings: ActiveSettings) -> None:
    with client, suppress(OSError):  # the client disconnected
        client.sendall(_encode_json(active_settings))


def _encode_json(value: ActiveSettings | Settings) -> bytes:
    """Encode paths as absolute, since client and daemon have different working directories."""
    return msgspec.json.encode(value, enc_hook=lambda path: str(path.resolve()))
