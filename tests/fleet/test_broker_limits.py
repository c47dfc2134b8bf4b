"""Fleet requests through a real broker that has limits."""

import hashlib
import time
from contextlib import contextmanager

import pytest

from edgeid import EdgeidError
from edgeid.config.settings import MqttSettings, Settings
from edgeid.fleet import receiver as receiver_module
from edgeid.fleet.controller import Controller
from edgeid.fleet.keys import DEVICE_KEY_FORMAT, FleetKey
from edgeid.fleet.protocol import Install, Result
from edgeid.fleet.session import RequestSession
from edgeid.fleet.worker import serve_remote_commands
from edgeid.mqtt.missed_events import MissedEvents
from edgeid.mqtt.publisher import Publisher
from tests.support.processes import wait_until

KEY = FleetKey.from_random()
DATA = bytes(range(256)) * 12


@contextmanager
def serve_echo_device(broker, monkeypatch):
    """Run a device that responds to a request with the data that it received."""

    def echo_data(_receiver, command_id, _request, data):
        return receiver_module._CompletedCommand(command_id, True, Result("李" * 500), data)

    monkeypatch.setattr(receiver_module.Receiver, "_execute_request", echo_data)
    key_path = broker.directory / "device.key"
    key_path.write_bytes(DEVICE_KEY_FORMAT.serialize(KEY.device_key))
    publisher = Publisher(MqttSettings(broker.url), "kitchen", MissedEvents())
    settings = Settings("kitchen", trusted_key_file=key_path)
    with serve_remote_commands(None, settings, publisher), publisher:
        wait_until(lambda: not publisher.connection_error)
        yield


def push_data(broker):
    request = Install(hashlib.sha256(DATA).digest(), len(DATA), False, [])
    session = RequestSession(KEY, "kitchen", request, DATA, time.monotonic())
    with Controller(MqttSettings(broker.url)) as controller:
        controller.run_sessions([session])
    return session


@pytest.mark.parametrize("qos", [0, 1])
def test_transfers_fit_packet_limit_in_both_directions(broker, monkeypatch, qos):
    broker.start("max_packet_size 1024", f"max_qos {qos}", "allow_zero_length_clientid false")
    with serve_echo_device(broker, monkeypatch):
        session = push_data(broker)
    assert session.succeeded and session.response == DATA


def test_rejected_fragment_fails_session_with_its_cause(broker, monkeypatch):
    broker.start("message_size_limit 2000")
    with serve_echo_device(broker, monkeypatch):
        session = push_data(broker)
    assert not session.succeeded and "message_size_limit" in str(session.result)


@pytest.mark.parametrize("setting", ["retain_available false", "max_packet_size 200"])
def test_controller_names_unusable_limit(broker, setting):
    broker.start(setting)
    with pytest.raises(EdgeidError, match=setting.split()[0]):
        Controller(MqttSettings(broker.url))
