"""Check edgeid against a real Home Assistant and Mosquitto, with the documented automations.

python -m tools.check_home_assistant PATH/TO/hass

It needs edgeid's `dev` extra. On its first start, Home Assistant installs more packages.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import groupby
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import numpy as np

from edgeid.audio.files import read_file
from edgeid.cli.demo import DEMO_AUDIO_DIRECTORY
from edgeid.dsp import SAMPLE_RATE
from tests.support.corpus import encode_pcm
from tests.support.processes import Broker, Edgeid, find_free_port, kill_process, wait_until
from tests.support.wyoming import FakeSpeechToTextServer, compute_transcript

ROOT = Path(__file__).parent.parent

PASSWORD = "for-this-check"
NAMES = ["Zoë", "李雷", "a/b#", "{{ 1 }}"]
SPEAKER, IDENTIFIED = "sensor.edgeid_kitchen_speaker", "event.edgeid_kitchen_identified"
MUTE, PAUSE = "switch.edgeid_kitchen_mute", "switch.edgeid_kitchen_pause"
PROBLEM = "binary_sensor.edgeid_kitchen_problem"
LAMP, ROOM = "input_boolean.adas_lamp", "sensor.adas_room"
CONFIGURATION = """
conversation:
frontend:
automation: !include automations.yaml
input_boolean: {adas_lamp: }
"""
HTTP_DEFAULTS = {
    "created_at": "2026-01-01T00:00:00+00:00",
    "error": None,
    "error_message": None,
    "cors_allowed_origins": [],
    "ip_ban_enabled": False,
    "login_attempts_threshold": -1,
    "ssl_peer_certificate_remote": False,
    "ssl_profile": "intermediate_v6",
    "use_x_frame_options": True,
}


class HomeAssistant(ExitStack):
    def __init__(self, hass, directory):
        super().__init__()
        port, documentation = find_free_port(), (ROOT / "docs/home-assistant.md").read_text()
        self._hass, self.directory, self._url = hass, directory, f"http://127.0.0.1:{port}"
        self._token = None
        (directory / ".storage").mkdir(parents=True)
        [template] = re.findall(r"```yml\n(template:.*?)```", documentation, re.DOTALL)
        (directory / "configuration.yaml").write_text(CONFIGURATION + template)
        shutil.copytree(ROOT / "deploy/blueprints", directory / "blueprints/template/edgeid")
        # A port set in the YAML is provisional, and is reverted after five minutes.
        stable = {"server_host": ["127.0.0.1"], "server_port": port} | HTTP_DEFAULTS
        data = {"stable": stable, "pending": None, "yaml_migration_done": True}
        storage_entry = {"version": 3, "minor_version": 2, "key": "http", "data": data}
        (directory / ".storage/http").write_text(json.dumps(storage_entry))
        automations = re.findall(r"```yaml\n(- alias.*?)```", documentation, re.DOTALL)
        (directory / "automations.yaml").write_text(
            "".join(automations).replace("light.", "input_boolean.")
        )
        # Install the configuration's dependencies; a first start installs them too late.
        subprocess.run([hass, "--script", "check_config", "-c", directory], capture_output=True)

    def start(self):
        self._process = subprocess.Popen(
            [self._hass, "-c", self.directory], stderr=subprocess.DEVNULL
        )
        self.callback(kill_process, self._process)
        wait_until(self._is_running, 120)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def _is_running(self):
        assert self._process.poll() is None, f"hass exited with status {self._process.returncode}"
        time.sleep(0.5)
        with suppress(OSError):
            self._token = self._token or self._create_access_token()
            return self.call_api("config")["state"] == "RUNNING"

    def _create_access_token(self):
        client = {"client_id": self._url}
        user = {"name": "Owner", "username": "owner", "password": PASSWORD, "language": "en"}
        code = self.call_api("onboarding/users", client | user)["auth_code"]
        form = urlencode(client | {"grant_type": "authorization_code", "code": code}).encode()
        return json.load(urlopen(f"{self._url}/auth/token", form))["access_token"]

    def call_api(self, path, body=None, headers=None):
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {"Authorization": f"Bearer {self._token}"} | (headers or {})
        with urlopen(Request(f"{self._url}/api/{path}", data, headers)) as response:
            return json.load(response)

    def add_integration(self, integration, **form_data):
        flow = self.call_api("config/config_entries/flow", {"handler": integration})["flow_id"]
        result = self.call_api(f"config/config_entries/flow/{flow}", form_data)
        assert result["type"] == "create_entry", result

    def create_device_in_area(self, device, area):
        """Register `device` with an area before its entities exist, through a dummy entity."""
        config = {
            "unique_id": f"{device}-area",
            "name": "Dummy",
            "state_topic": "dummy",
            "device": {"identifiers": [f"edgeid-{device}"], "name": device, "suggested_area": area},
        }
        message = {"topic": f"homeassistant/sensor/{device}/config", "payload": json.dumps(config)}
        self.call_api("services/mqtt/publish", message)
        wait_until(lambda: any(entity.endswith("_dummy") for entity in self.get_states()))

    def set_switch(self, entity, state):
        self.call_api(f"services/homeassistant/turn_{state}", {"entity_id": entity})
        self.wait_for_state(entity, state)

    def get_states(self):
        return {state["entity_id"]: state for state in self.call_api("states")}

    def wait_for_state(self, entity, state):
        try:
            wait_until(lambda: self.get_states().get(entity, {}).get("state") == state, 45)
        except AssertionError:
            actual_states = {
                name: entity_state["state"] for name, entity_state in self.get_states().items()
            }
            raise SystemExit(f"{entity}: expected {state!r}, got {actual_states}") from None

    def wait_for_speakers(self, *names):
        def get_speaker_names():
            labels = (
                state["attributes"].get("friendly_name", "") for state in self.get_states().values()
            )
            matches = (re.fullmatch("edgeid kitchen (.*) heard recently", text) for text in labels)
            return {match[1] for match in matches if match}

        wait_until(lambda: get_speaker_names() == set(names), 60)

    def send_audio_and_get_speaker(self, audio, satellite="hall"):
        """Return the transcript of `audio` from `satellite`, and the reply to 'who am I'."""
        entity = f"stt.digest_via_edgeid_{satellite}"
        wait_until(lambda: entity in self.get_states())
        content = "format=wav; codec=pcm; sample_rate=16000; bit_rate=16; channel=1; language=en"
        text = self.call_api(f"stt/{entity}", audio, {"X-Speech-Content": content})["text"]
        response = self.call_api("conversation/process", {"text": "who am I"})
        return text, response["response"]["speech"]["plain"]["speech"]


def create_broker_auth_config(broker):
    passwords = broker.directory / "passwords"
    passwords.touch(0o600)
    for user in ("kitchen", "study", "automations"):
        subprocess.run(["mosquitto_passwd", "-b", passwords, user, PASSWORD], check=True)
    acl = ROOT / "deploy/mosquitto.acl"
    return "allow_anonymous false", f"password_file {passwords}", f"acl_file {acl}"


def send_in_real_time(daemon, samples, delay):
    time.sleep(delay)
    for block in np.array_split(samples, len(samples) // 1600):
        daemon.process.stdin.write(encode_pcm(block))
        time.sleep(len(block) / SAMPLE_RATE)


def record_room_states(home_assistant, ada, near, far):
    """Send `ada` to both daemons and return the room sensor's sequence of states.

    `far` receives the audio 28 dB lower and 0.3 s earlier than `near`.
    """
    samples = np.concatenate((ada, np.zeros(3 * SAMPLE_RATE)))
    states = [home_assistant.get_states()[ROOM]["state"]]
    counts = [len(daemon.final_events) for daemon in (near, far)]
    with ThreadPoolExecutor() as pool:
        pool.submit(send_in_real_time, far, samples * 10 ** (-28 / 20), 0)
        future = pool.submit(send_in_real_time, near, samples, 0.3)
        while not future.done():
            states.append(home_assistant.get_states()[ROOM]["state"])
            time.sleep(0.05)
    for daemon, initial_count in zip((near, far), counts, strict=True):
        assert daemon.final_events[initial_count]["speaker"] == "Ada"
    return [state for state, _ in groupby(states)]


def run_checks(home_assistant, broker, edgeid, second_device, upstream: FakeSpeechToTextServer):
    """Run the checks in order, yielding a description as each passes."""
    conversation, port = read_file(DEMO_AUDIO_DIRECTORY / "conversation.opus"), find_free_port()
    shed = {"port": find_free_port(), "allow": ["Ada"], "template": "{name}: {text}"}
    ada, unknown, unenrolled = (
        encode_pcm(conversation[start * SAMPLE_RATE :][: 4 * SAMPLE_RATE]) for start in (0, 4, 8)
    )
    broker.start(*(rules := create_broker_auth_config(broker)))
    edgeid.write_settings(
        mqtt={"url": broker.url, "username": "kitchen", "password": PASSWORD},
        satellites={"speech_to_text": upstream.url, "ports": {"hall": port, "shed": shed}},
    )
    edgeid("enroll", "Ada", DEMO_AUDIO_DIRECTORY / "voices/Linda")
    edgeid("enroll", "unknown", DEMO_AUDIO_DIRECTORY / "voices/John")
    daemon = edgeid.start("--input", "-")
    home_assistant.start()
    login = {"username": "automations", "password": PASSWORD}
    tls_settings = {"set_client_cert": False, "set_ca_cert": "off"}
    home_assistant.add_integration(
        "mqtt", broker="127.0.0.1", port=broker.port, other_settings=tls_settings, **login
    )
    home_assistant.wait_for_speakers("Ada", "unknown")
    home_assistant.wait_for_state(SPEAKER, "nobody")
    home_assistant.wait_for_state(PROBLEM, "on")  # standard input has no audio yet
    assert "audio" in home_assistant.get_states()[PROBLEM]["attributes"]["cause"]
    yield f"the device appears in Home Assistant {home_assistant.call_api('config')['version']}"

    daemon.send_audio_and_get_speaker(unknown)
    home_assistant.wait_for_state(SPEAKER, "unknown (person)")
    assert home_assistant.get_states()[LAMP]["state"] != "on"
    daemon.send_audio_and_get_speaker(ada)
    home_assistant.wait_for_state(LAMP, "on")
    home_assistant.wait_for_state("binary_sensor.edgeid_kitchen_ada_heard_recently", "on")
    home_assistant.wait_for_state(SPEAKER, "nobody")
    yield "Ada, and only Ada, turns on her lamp"

    home_assistant.set_switch(LAMP, "off")
    home_assistant.set_switch(MUTE, "on")
    daemon.stop()
    home_assistant.wait_for_state(MUTE, "unavailable")
    daemon = edgeid.start("--input", "-")
    home_assistant.wait_for_state(MUTE, "on")
    daemon.process.stdin.write(ada + bytes(200_000))
    time.sleep(2)
    assert home_assistant.get_states()[LAMP]["state"] == "off" and not daemon.lines
    home_assistant.set_switch(MUTE, "off")
    yield "a mute survives a restart, and the last event does not fire again"

    home_assistant.set_switch(PAUSE, "on")
    home_assistant.wait_for_state(PAUSE, "off")
    yield "a pause runs out"

    second_device.write_settings(
        device="study", mqtt={"url": broker.url, "username": "study", "password": PASSWORD}
    )
    second_device("enroll", "Ada", DEMO_AUDIO_DIRECTORY / "voices/Linda")
    home_assistant.create_device_in_area("study", "Library")
    study, speech = second_device.start("--input", "-"), conversation[: 4 * SAMPLE_RATE]
    home_assistant.wait_for_state("binary_sensor.edgeid_study_ada_heard_recently", "off")
    yield "a device with an area gets the documented entity ids"

    time.sleep(2)  # wait out the blueprint's delay, which that state change started
    assert record_room_states(home_assistant, speech, study, daemon)[1:] == ["Library"]
    assert record_room_states(home_assistant, speech, study, daemon) == ["Library"]
    assert record_room_states(home_assistant, speech, daemon, study) == ["Library", "kitchen"]
    study.stop()
    yield "two devices name Ada, and her room is that of the one that hears her better"

    home_assistant.add_integration("wyoming", host="127.0.0.1", port=port)
    assert home_assistant.send_audio_and_get_speaker(ada) == (
        compute_transcript(ada),
        "You are Ada",
    )
    assert home_assistant.send_audio_and_get_speaker(unenrolled) == (
        compute_transcript(unenrolled),
        "I cannot tell",
    )
    yield "a satellite's speaker is known by the time that its transcript is"

    upstream.response_gate.clear()
    threading.Timer(15, upstream.response_gate.set).start()
    assert home_assistant.send_audio_and_get_speaker(ada) == (
        compute_transcript(ada),
        "You are Ada",
    )
    yield "and still is when the transcript takes 15 s"

    home_assistant.add_integration("wyoming", host="127.0.0.1", port=shed["port"])
    texts = [
        home_assistant.send_audio_and_get_speaker(audio, "shed")[0]
        for audio in (ada, unknown, unenrolled)
    ]
    assert texts == [f"Ada: {compute_transcript(ada)}", "", ""], texts
    home_assistant.wait_for_state(ROOM, "shed")
    yield "a guarded satellite passes only Ada's command, with her name, and is then her room"

    previous = "unknown"
    for name in NAMES:
        edgeid("rename", previous, previous := name)
        home_assistant.wait_for_speakers("Ada", name)
        daemon.send_audio_and_get_speaker(unknown)
        home_assistant.wait_for_state(SPEAKER, name)
    yield f"entities follow {', '.join(NAMES)}"

    assert "binary_sensor.edgeid_kitchen_unknown_heard_recently" in home_assistant.get_states()
    yield "a person keeps their entity through every rename"

    home_assistant.stop()
    edgeid("forget", NAMES[-1])
    edgeid("enroll", "Ben", DEMO_AUDIO_DIRECTORY / "voices/John")
    home_assistant.start()
    home_assistant.wait_for_speakers("Ada", "Ben")
    yield "what changed while Home Assistant was down shows when it starts"

    broker.stop()
    home_assistant.wait_for_state(SPEAKER, "unavailable")
    (broker.directory / "mosquitto.db").unlink()
    broker.start(*rules)
    home_assistant.wait_for_state(SPEAKER, "nobody")
    edgeid("forget", "Ben")
    home_assistant.wait_for_speakers("Ada")
    yield "entities return after the broker loses everything, and leave with `forget`"


def main(hass):
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        Broker(Path(temp_directory, "broker")) as broker,
        Edgeid(Path(temp_directory, "device")) as edgeid,
        Edgeid(Path(temp_directory, "second")) as second_device,
        FakeSpeechToTextServer() as upstream,
        HomeAssistant(hass, Path(temp_directory, "home")) as home_assistant,
    ):
        try:
            for description in run_checks(home_assistant, broker, edgeid, second_device, upstream):
                print(f"ok  {description}", flush=True)
        finally:
            for log in home_assistant.directory.glob("home-assistant.log*"):
                print(*re.findall(r"(?:WARNING|ERROR) .*\n", log.read_text()), sep="", end="")


if __name__ == "__main__":
    main(sys.argv[1])
