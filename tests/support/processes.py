"""The real programs that tests drive: edgeid itself, Mosquitto and PulseAudio."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import msgspec
import paho.mqtt.client as paho
import pytest
import yaml

TRAINER_COMMAND = [Path(sys.executable).with_name("edgeid-train")]


def require_programs(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")


def wait_until(condition, timeout_seconds=20):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.02)
    return result


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def kill_process(process):
    process.kill()
    process.wait()


def _collect_lines(stream, lines):
    for line in stream:
        lines.append(line.decode())


class Daemon:
    def __init__(self, command, environment):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(command, env=environment, bufsize=0, **pipes)
        self.lines, self.log, self._sent_seconds = [], [], 0
        self._readers = [
            threading.Thread(target=_collect_lines, args=(stream, lines))
            for stream, lines in (
                (self.process.stdout, self.lines),
                (self.process.stderr, self.log),
            )
        ]
        for reader in self._readers:
            reader.start()

    @property
    def final_events(self):
        return [event for event in map(json.loads, self.lines) if event["final"]]

    def send_audio_and_get_speaker(self, data):
        """Send PCM, and return the speaker of the next turn that ends."""
        final_count = len(self.final_events)
        self.process.stdin.write(data + bytes(64_000))
        return wait_until(lambda: self.final_events[final_count:])[0]["speaker"]

    def send_audio_and_get_turns(self, data):
        """Send PCM, and return the final events of all its turns. It must end with speech."""
        final_count = len(self.final_events)
        self._sent_seconds += len(data) / 32_000
        speech_end = self._sent_seconds
        self.process.stdin.write(data + bytes(64_000))
        self._sent_seconds += 2
        wait_until(lambda: any(event["end"] > speech_end - 0.5 for event in self.final_events))
        return self.final_events[final_count:]

    def wait_for_log(self, text):
        return wait_until(lambda: any(text in line for line in self.log))

    def stop(self):
        self.process.terminate()
        code = self.process.wait(15)
        for reader in self._readers:
            reader.join()
        return code


class Edgeid(ExitStack):
    def __init__(self, directory, prefix=(sys.executable, "-m", "edgeid")):
        super().__init__()
        directory.mkdir(exist_ok=True)
        self.prefix, self.data, self.settings = (
            prefix,
            directory / "data",
            directory / "settings.yaml",
        )
        self.environment = os.environ | {
            "EDGEID_DATA_DIR": str(self.data),
            "EDGEID_CONFIG": str(self.settings),
            # The trainer's default --jobs. Other tests use the cores, and workers start slowly.
            "LOKY_MAX_CPU_COUNT": "1",
        }
        if not self.settings.exists():
            self.write_settings()

    def write_settings(self, **settings):
        self.settings.write_text(yaml.safe_dump({"device": "kitchen"} | settings))

    def __call__(self, *arguments, succeeds=True, prefix=None):
        result = subprocess.run(
            [*(prefix or self.prefix), *map(str, arguments)],
            env=self.environment,
            cwd=self.settings.parent,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=280,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode == 0) == succeeds, result.stderr
        return result

    def run_trainer(self, *arguments, succeeds=True):
        return self(*arguments, succeeds=succeeds, prefix=TRAINER_COMMAND)

    def run_expecting_error(self, *arguments):
        """Return the single line of standard error."""
        [line] = self(*arguments, succeeds=False).stderr.splitlines()
        return line

    def read_json(self, *arguments):
        return [json.loads(line) for line in self(*arguments, "--json").stdout.splitlines()]

    def identify_speaker(self, file):
        return self.read_json("identify", file)[0]["speaker"]

    def list_names(self):
        return [person["name"] for person in self.read_json("voices")]

    def spawn(self, *arguments, prefix=None):
        command = [*(prefix or self.prefix), *map(str, arguments)]
        process = subprocess.Popen(command, env=self.environment, stdout=subprocess.DEVNULL)
        self.callback(kill_process, process)
        return process

    def start(self, *arguments):
        daemon = Daemon([*self.prefix, "run", "--json", *arguments], self.environment)
        self.callback(kill_process, daemon.process)
        wait_until(lambda: (self.data / "control.sock").exists() or daemon.process.poll())
        assert daemon.process.poll() is None, daemon.log
        return daemon


class Broker(ExitStack):
    def __init__(self, directory):
        super().__init__()
        directory.mkdir()
        self.directory, self.port = directory, find_free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self, *settings):
        lines = ["user root", f"listener {self.port} 127.0.0.1", "allow_anonymous true"]
        lines += ["persistence true", f"persistence_location {self.directory}/"]
        overridden_keys = {setting.split()[0] for setting in settings}
        lines = [line for line in lines if line.split()[0] not in overridden_keys] + list(settings)
        (self.directory / "conf").write_text("\n".join(lines) + "\n")
        self.process = subprocess.Popen(
            ["mosquitto", "-c", self.directory / "conf"], stderr=subprocess.DEVNULL
        )
        self.callback(kill_process, self.process)
        wait_until(self._is_listening)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def subscribe(self, prepare=lambda client: None):
        """Return a subscriber whose session survives a restart of the broker."""
        subscriber = Subscriber(self.port, prepare)
        self.callback(subscriber.client.loop_stop)
        return subscriber


class Subscriber:
    def __init__(self, port, prepare):
        self.messages, subscribed = [], threading.Event()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, os.urandom(8).hex(), False)
        self.client.on_connect = lambda client, *_: client.subscribe("#", 1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.reconnect_delay_set(1, 1)
        prepare(self.client)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert subscribed.wait(10)

    def get_payloads(self, subtopic):
        return [m.payload for m in self.messages if m.topic == f"edgeid/kitchen/{subtopic}"]

    def read_json(self, subtopic):
        return [json.loads(payload) for payload in self.get_payloads(subtopic) if payload]

    def send(self, subtopic, payload, **options):
        self.client.publish(f"edgeid/kitchen/{subtopic}", payload, 1, **options).wait_for_publish(5)

    def wait_for_status(self, **expected):
        """Wait until the newest status has the `expected` fields."""
        wait_until(
            lambda: any(expected.items() <= s.items() for s in self.read_json("status")[-1:])
        )

    def wait_for_availability(self, state):
        return wait_until(lambda: self.get_payloads("availability")[-1:] == [state])


def post_action(address, action, body=None, context=None, **headers):
    """Return the HTTP status and the reply of one of the page's actions."""
    base, token = address.split("#")
    data = body if isinstance(body, bytes) else msgspec.json.encode(body or {})
    request = Request(f"{base}api/{action}", data, {"Authorization": f"Bearer {token}"} | headers)
    try:
        response = build_opener(ProxyHandler({}), HTTPSHandler(context=context)).open(request)
    except HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


class SoundServer(ExitStack):
    """A private PulseAudio, whose default source records whatever is played."""

    def __init__(self):
        super().__init__()
        directory = self.enter_context(tempfile.TemporaryDirectory())
        self.environment = {
            "XDG_RUNTIME_DIR": directory,
            "XDG_CONFIG_HOME": directory,
            "PULSE_SERVER": f"unix:{directory}/pulse/native",
        }
        self.start()

    def start(self):
        modules = ["module-native-protocol-unix", "module-null-sink sink_name=room rate=48000"]
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load={m}" for m in modules)]
        self.process = self._spawn(*command)
        wait_until(lambda: self._spawn("pactl", "set-default-source", "room.monitor").wait() == 0)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def play(self, file):
        return self._spawn("paplay", "--latency-msec=100", file)

    def _spawn(self, *command):
        environment = os.environ | self.environment
        process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
        self.callback(kill_process, process)
        return process
