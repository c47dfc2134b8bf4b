"""`edgeid demo`: the whole job, in a temporary directory. With the `demo` extra it has a broker."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

import msgspec

from edgeid.cli.demo import DEMO_AUDIO_DIRECTORY
from edgeid.cli.demo.broker import start_embedded_broker
from edgeid.cli.output import format_result
from edgeid.config.settings import MqttSettings
from edgeid.errors import EdgeidError
from edgeid.mqtt.connection import Connection
from edgeid.mqtt.credentials import BrokerCredentials
from edgeid.mqtt.topics import Message
from edgeid.streaming.events import Event


def run_demo(_: Namespace) -> None:
    with tempfile.TemporaryDirectory() as directory:
        settings_file = Path(directory, "settings.yaml")
        settings_file.touch()
        print("Three synthetic voices talk. Two are enrolled, and the third is a stranger.")
        _run_command(settings_file, "enroll", "--folder", "voices")
        print("\nThe conversation:")
        for line in json.loads((DEMO_AUDIO_DIRECTORY / "conversation.json").read_text()):
            print(f"  {line['start']:4.1f} s  {line['speaker']:<9} {line['text']}")
        if find_spec("amqtt"):
            _print_messages(_collect_published_messages(settings_file))
        else:
            _run_command(settings_file, "run", "--input", "conversation.opus")
            print("\nWith a broker in the settings, each of these events is also published.")
    print("\nNow try your own voice: `edgeid enroll YOUR_NAME`, then `edgeid run`.")


def _run_command(settings_file: Path, *arguments: str) -> None:
    print(f"\n$ edgeid {' '.join(arguments)}", flush=True)
    path_variables = {
        "EDGEID_DATA_DIR": str(settings_file.parent),
        "EDGEID_CONFIG": str(settings_file),
    }
    command = [sys.executable, "-m", "edgeid", *arguments]
    if exit_code := subprocess.run(
        command, env=os.environ | path_variables, cwd=DEMO_AUDIO_DIRECTORY
    ).returncode:
        raise EdgeidError(
            f"the demo's {arguments[0]} step exited with code {exit_code}",
            hint="see the error above",
            code="demo_failed",
        )


def _collect_published_messages(settings_file: Path) -> list[Message]:
    messages: list[Message] = []
    is_offline = threading.Event()

    def on_message(message: Message) -> None:
        messages.append(message)
        if message.payload == b"offline":
            is_offline.set()

    with start_embedded_broker() as url:
        settings_file.write_text(f"device: demo\nmqtt:\n  url: {url}\n")
        subscriber = Connection(BrokerCredentials(MqttSettings(url)), on_message=on_message)
        subscriber.subscribe_to_topics("edgeid/#")
        _run_command(settings_file, "run", "--input", "conversation.opus", "--publish", "--quiet")
        is_offline.wait(5)
        subscriber.close()
    return messages


def _print_messages(messages: list[Message]) -> None:
    print("\nA subscriber to edgeid/# received:")
    first_payload = b""
    for topic, payload, _ in messages:
        if topic.endswith("/availability"):
            print(f"  {topic:<25} {payload.decode()}")
        elif topic.endswith("/event"):
            event = msgspec.json.decode(payload, type=Event)
            state = "turn ends" if event.final else "speaking"
            print(f"  {topic:<25} {event.at:4.1f} s  {state:<10} {format_result(event)}")
            first_payload = first_payload or payload
    print(f"\nEach event is JSON. The first was:\n  {first_payload.decode()}")
