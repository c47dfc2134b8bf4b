"""The page's HTTP server, without a browser."""

import hashlib
import signal
import socket
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest

from edgeid.http.actions import Actions
from tests.support.corpus import RATE, encode_pcm
from tests.support.processes import find_free_port, post_action, require_programs, wait_until


def send_raw_request(address, request):
    with socket.create_connection(("127.0.0.1", urlsplit(address).port), 10) as connection:
        connection.sendall(request.encode())
        return connection.recv(4096)


def test_every_action_requires_token(start_page, enrolled_device):
    _, address = start_page(microphone={"enabled": False})
    base_url, token = address.split("#")
    assert base_url.startswith("http://127.0.0.1:")
    for action in (name for name in vars(Actions) if not name.startswith("_")):
        for invalid_token in ("", "é", token[:-1]):
            status, reply = post_action(f"{base_url}#{invalid_token}", action, {"name": "Ada"})
            assert (status, reply["code"]) == (401, "invalid_token")
    assert post_action(address, "get_device_state", **{"Sec-Fetch-Site": "cross-site"})[0] == 403
    assert post_action(address, "get_device_state")[1]["name"] == "kitchen"
    assert b"frame-ancestors 'none'" in send_raw_request(address, "GET / HTTP/1.0\r\n\r\n")
    assert (enrolled_device.data / "page-token").stat().st_mode & 0o077 == 0


def test_invalid_requests_get_errors_and_daemon_keeps_listening(
    start_page, enrolled_device, corpus, tmp_path
):
    daemon, address = start_page("--input", "-")
    for body in (
        b"{",
        b"[]",
        b'{"speaker_id": 5}',
        b'{"speaker_id": "\xff"}',
        b'{"x":' + b"[" * 9000,
    ):
        assert post_action(address, "forget_speaker", body)[0] == 400
    long_audio = corpus.save_audio(
        tmp_path / "long.flac", np.zeros(602 * RATE, np.int16)
    ).read_bytes()
    ada_id = post_action(address, "get_device_state")[1]["speakers"][0]["id"]
    for expected_code, action, body in [
        ("speaker_not_found", "forget_speaker", {"speaker_id": "1"}),
        ("invalid_name", "enroll_speaker", {"name": "\0", "files": []}),
        ("no_speech", "enroll_speaker", {"name": "Eve", "files": []}),
        ("invalid_name", "rename_speaker", {"speaker_id": ada_id, "new_name": "BEN"}),
        ("turn_expired", "enroll_turn", {"speaker_id": "1", "turn_id": "1"}),
        ("decoding_failed", "analyze_recording", {"name": "empty.wav", "data": b""}),
        ("limit_exceeded", "analyze_recording", {"name": "long.flac", "data": long_audio}),
        ("bundle_changed", "roll_back_bundle", {"change_id": "0123"}),
        ("model_not_found", "preview_rollback", {}),
    ]:
        status, reply = post_action(address, action, body)
        assert (status, reply["code"]) == (422, expected_code)
        assert reply.keys() == {"code", "message", "hint"}
        assert "`edgeid" not in reply["hint"] and "--" not in reply["hint"]

    headers = f"HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {address.split('#')[1]}\r\n"
    chunked_body = f"Transfer-Encoding: chunked\r\n\r\n{200_001:x}\r\n{' ' * 200_001}\r\n0\r\n\r\n"
    expected_statuses = {
        f"POST /api/analyze_recording {headers}Content-Length: {10**12}\r\n\r\n": b"413",
        f"POST /api/set_muted {headers}{chunked_body}": b"413",
        f"POST /api/analyze_recording {headers}Content-Length: -1\r\n\r\n": b"400",
        "GET /../app.py HTTP/1.0\r\n\r\n": b"404",
        "GET /%00 HTTP/1.0\r\n\r\n": b"404",
        "\0\1\2\r\n\r\n": b"400",
    }
    for request, expected_status in expected_statuses.items():
        assert send_raw_request(address, request).split()[1] == expected_status, request[:80]
    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 4))) == "Ada"
    assert enrolled_device.list_names() == ["Ada", "Ben"]
    assert daemon.stop() == 0
    # The pipe is idle during the requests, which the daemon may report.
    assert len([line for line in daemon.log if "standard input" not in line]) == 1, daemon.log


def test_non_loopback_host_serves_only_tls(start_page, enrolled_device):
    require_programs("openssl")
    # edgeid treats only 127.0.0.1 of this block as loopback.
    _, address = start_page(page={"host": "127.0.0.2"}, microphone={"enabled": False})
    context = ssl.create_default_context(cafile=enrolled_device.data / "page.pem")
    context.check_hostname, context.verify_flags = False, ssl.VERIFY_DEFAULT
    assert post_action(address, "get_device_state", context=context)[0] == 200
    with pytest.raises(OSError):
        post_action(address.replace("https", "http"), "get_device_state")
    certificate = ssl.get_server_certificate(("127.0.0.2", urlsplit(address).port))
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).digest().hex(":").upper()
    assert fingerprint in enrolled_device("page").stderr


def test_startup_error_is_reported_and_failed_reload_keeps_old_server(start_page, enrolled_device):
    assert "the page is off" in enrolled_device.run_expecting_error("page")
    enrolled_device.write_settings(
        page={"enabled": True, "port": find_free_port(), "cert_file": "settings.yaml"}
    )
    assert "certificate cannot be loaded" in enrolled_device.run_expecting_error(
        "run", "--input", "-"
    )
    daemon, address = start_page(microphone={"enabled": False})
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        enrolled_device.write_settings(
            page={"enabled": True, "port": occupied_socket.getsockname()[1]}
        )
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("choose another host or port")
    wait_until(lambda: sum("the page is on" in line for line in daemon.log) == 2)
    assert post_action(address, "get_device_state")[0] == 200


def test_disabled_features_are_not_imported(enrolled_device):
    command = [sys.executable, "-X", "importtime", "-m", "edgeid", "run", "--input", "-"]
    result = subprocess.run(
        command, env=enrolled_device.environment, input="", capture_output=True, text=True
    )
    modules = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "edgeid.cli.wiring" in modules
    assert not modules & {"edgeid.http", "starlette", "uvicorn", "wyoming", "paho", "av"}
