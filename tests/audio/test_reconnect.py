"""Stalls and hangs of a real PortAudio, which records from a private PulseAudio server."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from edgeid import EdgeidError
from edgeid.audio import microphone, portaudio_worker, reconnect
from edgeid.audio.reconnect import ReconnectingMicrophone
from edgeid.config.settings import MicrophoneSettings
from tests.support.processes import find_free_port, post_action, wait_until

SETTINGS = MicrophoneSettings(name="pulse")


def set_suspended(sound_server, is_suspended):
    command = ["pactl", "suspend-sink", "room", str(int(is_suspended))]
    subprocess.run(command, env=os.environ | sound_server.environment, check=True)


def list_workers(parent_pid=None):
    return [
        child
        for child in psutil.Process(parent_pid).children()
        if portaudio_worker.__file__ in (child.as_dict(["cmdline"])["cmdline"] or [])
    ]


def wait_for_audio(blocks):
    wait_until(lambda: (block := next(blocks)) is not None and len(block))


def wait_for_gap(blocks):
    wait_until(lambda: next(blocks) is None)


@pytest.fixture
def local_sound_server(sound_server, monkeypatch):
    """The sound server, for capture in this process with a shorter stall timeout."""
    for name, value in sound_server.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(microphone, "STALL_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(reconnect, "_RETRY_SECONDS", 0)
    return sound_server


def test_daemon_reports_stall_and_recovers(enrolled_device, sound_server, broker, save_clip):
    def get_microphone_state():
        return subscriber.read_json("status")[-1]["microphone"]

    broker.start()
    subscriber = broker.subscribe()
    enrolled_device.write_settings(
        mqtt={"url": broker.url},
        microphone={"name": "pulse"},
        page={"enabled": True, "port": find_free_port()},
    )
    daemon = enrolled_device.start()
    daemon.wait_for_log("listening")
    address = enrolled_device("page").stdout.strip()
    subscriber.wait_for_status(microphone="ok")

    set_suspended(sound_server, True)
    wait_until(lambda: "sent no audio" in get_microphone_state(), timeout_seconds=5)
    assert "sent no audio" in str(post_action(address, "get_live_state")[1])
    report = enrolled_device("doctor", succeeds=False).stdout
    assert "FAIL  microphone: microphone 'pulse' has sent no audio" in report
    status_count = len(subscriber.read_json("status"))
    enrolled_device("reload")
    subscriber.send("mute", "ON")
    subscriber.wait_for_status(muted=True)
    wait_until(lambda: not list_workers(daemon.process.pid))
    subscriber.send("mute", "OFF")
    subscriber.wait_for_status(muted=False)
    assert "ok" not in [s["microphone"] for s in subscriber.read_json("status")[status_count:]]

    set_suspended(sound_server, False)
    wait_until(lambda: get_microphone_state() == "ok", timeout_seconds=5)
    sound_server.play(save_clip("Ada", 6))
    speakers = wait_until(
        lambda: [event["speaker"] for event in subscriber.read_json("event") if event["speaker"]]
    )
    assert speakers[0] == "Ada"
    [worker] = list_workers(daemon.process.pid)
    worker.suspend()  # as if PortAudio blocked on closing
    assert daemon.stop() == 0
    assert not worker.is_running()
    subscriber.wait_for_availability(b"offline")
    assert subscriber.read_json("event")[-1]["final"]


def test_repeated_hangs_leak_nothing(local_sound_server):
    def count_resources():
        process = psutil.Process()
        return process.num_threads(), process.num_fds(), len(process.children())

    source = ReconnectingMicrophone()
    with closing(source.read_blocks(SETTINGS, lambda: False)) as blocks:
        wait_for_audio(blocks)
        initial_counts = count_resources()
        for break_worker in (psutil.Process.suspend, psutil.Process.kill):
            break_worker(*list_workers())
            wait_for_gap(blocks)
            assert source.error.code == "microphone_unavailable"
            wait_for_audio(blocks)
            assert source.error is None
        assert all(map(int.__le__, count_resources(), initial_counts))
    assert not list_workers()


def test_frozen_sound_server_is_reported_and_does_not_block_mute(local_sound_server, monkeypatch):
    monkeypatch.setattr(reconnect, "_SLOW_START_SECONDS", 0.1)
    source, is_muted = ReconnectingMicrophone(), False
    local_sound_server.process.send_signal(signal.SIGSTOP)  # PortAudio blocks on initialization
    with closing(source.read_blocks(SETTINGS, lambda: is_muted)) as blocks:
        start_time = time.monotonic()
        assert len(next(blocks)) == 0 and time.monotonic() - start_time < 2
        assert "has not opened" in source.error.message and list_workers()
        is_muted = True
        assert len(next(blocks)) == 0 and not list_workers()
        is_muted = False
        local_sound_server.process.send_signal(signal.SIGCONT)
        wait_for_audio(blocks)
        assert source.error is None


def test_capture_without_daemon_raises_instead_of_hanging(local_sound_server, monkeypatch):
    set_suspended(local_sound_server, True)
    with pytest.raises(EdgeidError, match="sent no audio"):
        next(microphone.capture_audio(SETTINGS))
    local_sound_server.process.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(microphone, "_START_TIMEOUT_SECONDS", 1)
    with pytest.raises(EdgeidError, match="did not list the microphones"):
        microphone.list_microphones()
    assert not list_workers()


def test_worker_exits_with_its_parent_while_portaudio_blocks(local_sound_server):
    local_sound_server.process.send_signal(signal.SIGSTOP)
    script = """if True:
        from edgeid.audio.portaudio import PortAudioProcess
        portaudio = PortAudioProcess()
        portaudio.send_request("list_devices")
        print(portaudio.receive_reply(0.5), flush=True)
        input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        assert parent.stdout.readline() == b"None\n"
        [worker] = list_workers(parent.pid)
        parent.kill()
    wait_until(lambda: not worker.is_running() or worker.status() == "zombie")


def test_missing_library_stops_startup_but_not_reload(monkeypatch, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    source = ReconnectingMicrophone()
    with pytest.raises(EdgeidError, match="libportaudio2"):
        wait_for_gap(source.read_blocks(SETTINGS, lambda: False))
    with closing(source.read_blocks(SETTINGS, lambda: False)) as blocks:
        wait_for_gap(blocks)
    assert source.error.code == "missing_dependency"
