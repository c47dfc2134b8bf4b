"""Listens on one port per satellite, and relays each connection to the speech-to-text server."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from wyoming.error import Error

from edgeid.config.settings import SatelliteSettings
from edgeid.errors import EdgeidError
from edgeid.net.mdns import announce_services
from edgeid.net.ports import accept_connections, create_server_socket
from edgeid.wyoming.framing import encode_event, shut_down_socket
from edgeid.wyoming.relay import Relay
from edgeid.wyoming.utterance import Host

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 8  # per port
_CONNECT_TIMEOUT_SECONDS = 5
_SERVICE_TYPE = "_wyoming._tcp.local."


@contextmanager
def serve_proxy(settings: SatelliteSettings, host: Host, device: str) -> Iterator[None]:
    with ExitStack() as stack:
        for satellite, port in settings.ports.items():
            server_socket = stack.enter_context(
                create_server_socket(settings.host, port, "satellites")
            )
            stack.callback(shut_down_socket, server_socket)
            server = _SatelliteServer(satellite, settings, host)
            threading.Thread(
                target=server.serve_forever, args=(server_socket,), daemon=True
            ).start()
        ports = {f"edgeid-{device}-{name}": port for name, port in settings.ports.items()}
        bound_address = server_socket.getsockname()[0]  # the same for every port
        stack.enter_context(announce_services(_SERVICE_TYPE, ports, bound_address))
        log.info("proxying satellites on %s: %s", settings.host, ", ".join(settings.ports))
        yield


class _SatelliteServer:
    def __init__(self, satellite: str, settings: SatelliteSettings, host: Host) -> None:
        self._satellite, self._settings, self._host = satellite, settings, host
        self._connection_slots = threading.Semaphore(MAX_CONNECTIONS)
        self._logged_errors: set[str] = set()

    def serve_forever(self, server_socket: socket.socket) -> None:
        for client in accept_connections(server_socket):
            if self._connection_slots.acquire(blocking=False):
                threading.Thread(target=self._serve_client, args=(client,), daemon=True).start()
            else:
                error = EdgeidError(
                    f"too many open connections: the limit is {MAX_CONNECTIONS} per satellite",
                    hint="close idle connections",
                    code="limit_exceeded",
                )
                with client:
                    self._send_error(client, error)

    def _serve_client(self, client: socket.socket) -> None:
        with client:
            try:
                with self._connect_upstream() as server:
                    rules = self._settings.by_name[self._satellite]
                    Relay(client, server, self._satellite, rules, self._host).run()
            except EdgeidError as error:
                self._send_error(client, error)
            finally:
                self._connection_slots.release()

    def _connect_upstream(self) -> socket.socket:
        try:
            return socket.create_connection(self._settings.upstream, _CONNECT_TIMEOUT_SECONDS)
        except OSError:
            # This goes to an unauthenticated client, so it names the setting but not the address.
            raise EdgeidError(
                "cannot connect to the server at satellites.speech_to_text",
                hint="start the speech-to-text server, or correct that setting",
                code="upstream_unreachable",
            ) from None

    def _send_error(self, client: socket.socket, error: EdgeidError) -> None:
        # Each error is logged once, so that invalid traffic cannot fill the journal.
        if (text := str(error)) not in self._logged_errors:
            self._logged_errors.add(text)
            log.warning("satellite %s: %s", self._satellite, text)
        with suppress(OSError):
            client.sendall(encode_event(Error(f"edgeid: {text}", error.code).event()))
