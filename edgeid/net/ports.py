"""TCP server sockets."""

import errno
import socket
import time
from collections.abc import Iterator

from edgeid.errors import EdgeidError

_ACCEPT_RETRY_SECONDS = 0.1


def create_server_socket(host: str, port: int, section: str) -> socket.socket:
    """Listen on `host` and `port`. `section` is the settings key that an error names."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server_socket = socket.create_server((host, port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        # create_server appends the address in parentheses.
        cause = (getattr(error, "strerror", None) or str(error)).split(" (")[0]
        raise EdgeidError(
            f"cannot listen on host {host}, port {port} ({cause})",
            hint=f"choose another host or port under `{section}`",
            code="bind_failed",
        ) from None
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return server_socket


def accept_connections(server_socket: socket.socket) -> Iterator[socket.socket]:
    """Yield connections until `server_socket` closes. Retry other errors, such as EMFILE."""
    while True:
        try:
            yield server_socket.accept()[0]
        except OSError as error:
            if error.errno in (errno.EBADF, errno.EINVAL):
                return
            time.sleep(_ACCEPT_RETRY_SECONDS)
