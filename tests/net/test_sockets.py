import stat

import pytest

from edgeid.errors import EdgeidError
from edgeid.net.local_socket import connect_to_unix_socket, listen_on_unix_socket
from edgeid.net.ports import create_server_socket


def test_unix_socket_supports_long_path_and_is_private(tmp_path):
    path = tmp_path / ("x" * 150) / "test.sock"
    path.parent.mkdir()
    with listen_on_unix_socket(path) as server_socket, connect_to_unix_socket(path) as client:
        client.sendall(b"!")
        with server_socket.accept()[0] as connection:
            assert connection.recv(1) == b"!"
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(FileNotFoundError, match=r"test\.sock"), connect_to_unix_socket(path):
        pass


def test_server_socket_reports_port_in_use():
    with create_server_socket("127.0.0.1", 0, "page") as first_socket:
        port = first_socket.getsockname()[1]
        with pytest.raises(EdgeidError, match=f"port {port}") as exception_info:
            create_server_socket("127.0.0.1", port, "page")
    assert exception_info.value.code == "bind_failed"
