"""Unix domain sockets in the data directory. File permissions control access."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MAX_ADDRESS_BYTES = 100  # sun_path holds 104 to 108 bytes, depending on the platform


@contextmanager
def listen_on_unix_socket(path: Path) -> Iterator[socket.socket]:
    """Yield a server socket bound to `path` with mode 0600, and unlink `path` on exit."""
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as server_socket:
        with _resolve_address(path) as address:
            server_socket.bind(address)
        path.chmod(0o600)
        server_socket.listen()
        try:
            yield server_socket
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def connect_to_unix_socket(path: Path) -> Iterator[socket.socket]:
    """Yield a socket connected to `path`, or raise an OSError whose filename is `path`."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            with _resolve_address(path) as address:
                connection.connect(address)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        yield connection


@contextmanager
def _resolve_address(path: Path) -> Iterator[str]:
    """Yield an address for `path`, through a directory descriptor if `path` is too long."""
    if len(bytes(path)) <= _MAX_ADDRESS_BYTES:
        yield str(path)
        return
    descriptor = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{path.name}"
    finally:
        os.close(descriptor)
