"""The systemd units, notifications and credentials."""

import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from edgeid.daemon.systemd import Watchdog
from tests.support.corpus import encode_pcm
from tests.support.processes import require_programs, wait_until

UNIT_DIRECTORY = Path(__file__).parents[2] / "systemd"


def run_systemd_analyze(*arguments):
    require_programs("systemd-analyze")
    return subprocess.run(
        ["systemd-analyze", *arguments], capture_output=True, text=True, check=True
    )


@pytest.mark.parametrize("unit_name", ["edgeid.service", "user/edgeid.service"])
def test_unit_passes_systemd_verify(unit_name, tmp_path):
    unit = (UNIT_DIRECTORY / unit_name).read_text()
    path = tmp_path / "edgeid.service"
    path.write_text(re.sub(r"(ExecStart|ExecReload)=\S+", rf"\1={sys.executable}", unit))
    assert run_systemd_analyze("verify", path).stderr == ""
    assert re.search(r"^RestrictAddressFamilies=.*AF_NETLINK", unit, re.MULTILINE)  # for zeroconf


def test_system_unit_has_low_exposure_level():
    report = run_systemd_analyze("security", "--offline=true", UNIT_DIRECTORY / "edgeid.service")
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report.stdout)[1]) <= 2.5


def test_system_unit_loads_sound_module_before_resolving_devices():
    unit = (UNIT_DIRECTORY / "edgeid.service").read_text()
    for key in ("Wants", "After"):
        assert re.search(rf"^{key}=.*modprobe@snd\.service", unit, re.MULTILINE)


@pytest.fixture
def notify_socket(edgeid):
    address = f"edgeid-test-{os.getpid()}"
    edgeid.environment |= {"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "400000"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(f"\0{address}")
        receiver.settimeout(20)
        yield receiver


def test_daemon_notifies_systemd_of_each_state(enrolled_device, notify_socket, broker, corpus):
    def receive_state():
        while (state := notify_socket.recv(100)) == b"WATCHDOG=1":
            pass
        return state

    def reload_and_check_notifications():
        start_microseconds = time.monotonic_ns() // 1000
        daemon.process.send_signal(signal.SIGHUP)
        timestamp = re.fullmatch(rb"RELOADING=1\nMONOTONIC_USEC=(\d+)", receive_state())[1]
        assert start_microseconds <= int(timestamp) <= time.monotonic_ns() // 1000
        assert receive_state() == b"READY=1"

    broker.start()
    subscriber, daemon = broker.subscribe(), enrolled_device.start("--input", "-")
    assert notify_socket.recv(100) == b"READY=1"
    assert [notify_socket.recv(100) for _ in range(2)] == [b"WATCHDOG=1"] * 2

    enrolled_device.write_settings(mqtt={"url": broker.url})
    reload_and_check_notifications()
    subscriber.wait_for_availability(b"online")
    enrolled_device.write_settings(mqtt={})  # an unknown key
    reload_and_check_notifications()
    daemon.wait_for_log("keeping the previous settings")

    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 4))) == "Ada"
    assert wait_until(lambda: subscriber.read_json("event"))[-1]["speaker"] == "Ada"
    notify_socket.setblocking(False)
    with pytest.raises(BlockingIOError):  # drain the keepalives, since the queue holds only a few
        receive_state()
    notify_socket.settimeout(20)
    assert daemon.stop() == 0
    assert receive_state() == b"STOPPING=1"


@pytest.mark.parametrize("is_watched", [True, False])
def test_watchdog_follows_watchdog_pid(edgeid, notify_socket, monkeypatch, is_watched):
    watched_pid = os.getpid() if is_watched else os.getppid()
    monkeypatch.setattr(os, "environ", edgeid.environment | {"WATCHDOG_PID": str(watched_pid)})
    Watchdog().send_keepalive()
    assert bool(select.select([notify_socket], [], [], 0)[0]) == is_watched


def test_password_file_resolves_to_systemd_credential(enrolled_device, broker, save_clip, tmp_path):
    passwords = tmp_path / "passwords"
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "me", "s3cret"], check=True)
    broker.start("allow_anonymous false", f"password_file {passwords}")
    enrolled_device.write_settings(
        mqtt={"url": broker.url, "username": "me", "password_file": "secrets/password"}
    )
    arguments = "run", "--json", "--publish", "--input", save_clip("Ada")
    assert "secrets/password" in enrolled_device.run_expecting_error(*arguments)
    (tmp_path / "secrets_password").write_text("s3cret")
    enrolled_device.environment["CREDENTIALS_DIRECTORY"] = str(tmp_path)
    assert json.loads(enrolled_device(*arguments).stdout.splitlines()[-1])["speaker"] == "Ada"
