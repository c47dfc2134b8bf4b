"""Real brokers that restrict retained messages, QoS, sizes, client ids and subscriptions."""

import json
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from edgeid import EdgeidError
from edgeid.cli.broker_check import check_broker
from edgeid.cli.demo.broker import start_embedded_broker
from edgeid.config.settings import MqttSettings
from edgeid.mqtt import connection as connection_module
from edgeid.mqtt import file_publisher as file_publisher_module
from edgeid.mqtt.file_publisher import open_file_publisher
from edgeid.mqtt.missed_events import MissedEvents
from edgeid.mqtt.publisher import Publisher
from edgeid.streaming.events import Event
from tests.support.processes import wait_until

EVENT = Event("Ada", 0.9, None, 5, "1", True, 0, 1, 2, "")
TOLERATED_LIMITS = [
    ["retain_available false"],
    ["max_qos 0"],
    ["allow_zero_length_clientid false"],
    ["max_inflight_messages 1"],
    ["retain_available false", "max_qos 0", "max_packet_size 8000"],
]


def publish_file_events(url, count=1):
    with open_file_publisher(MqttSettings(url), "kitchen") as publish_event:
        for _ in range(count):
            publish_event(EVENT)


def create_publisher(broker, missed_events=None):
    missed_events = MissedEvents() if missed_events is None else missed_events
    return Publisher(MqttSettings(broker.url), "kitchen", missed_events)


def start_with_acl(broker, acl, *settings):
    (broker.directory / "acl").write_text(acl)
    broker.start(f"acl_file {broker.directory}/acl", *settings)


def start_refusing_subscriptions(broker):
    """An ACL file never refuses a subscription, but the dynamic security plugin does."""
    [plugin, *_] = Path("/usr/lib").glob("*/mosquitto_dynamic_security.so")
    access = {"publishClientSend": True, "publishClientReceive": True, "subscribe": False}
    rule = {"acltype": "subscribeLiteral", "topic": "#", "allow": True}
    config = {
        "defaultACLAccess": access,
        "roles": [{"rolename": "test", "acls": [rule]}],
        "groups": [{"groupname": "test", "roles": [{"rolename": "test"}]}],
        "anonymousGroup": "test",
    }
    (config_path := broker.directory / "security.json").write_text(json.dumps(config))
    broker.start(f"plugin {plugin}", f"plugin_opt_config_file {config_path}")


@pytest.mark.parametrize("settings", TOLERATED_LIMITS, ids=" ".join)
def test_events_are_delivered_within_limits(broker, settings):
    broker.start(*settings)
    subscriber, missed_events = broker.subscribe(), MissedEvents()
    assert "accepts this login" in check_broker(MqttSettings(broker.url), "kitchen")
    publish_file_events(broker.url, 30)
    with create_publisher(broker, missed_events) as publisher:
        wait_until(lambda: not publisher.connection_error)
        for _ in range(30):
            publisher.publish_event(EVENT)
    wait_until(lambda: len(subscriber.read_json("event")) == 60)
    subscriber.wait_for_availability(b"offline")
    missed_events.raise_if_undelivered()


@pytest.mark.parametrize(
    ("setting", "expected"),
    [("retain_available false", "retain_available"), ("max_qos 0", "only QoS 0")],
)
def test_check_broker_names_tolerated_limit(broker, setting, expected):
    broker.start(setting)
    assert expected in check_broker(MqttSettings(broker.url), "kitchen")


def test_file_events_are_delivered_without_mqtt_5():
    with start_embedded_broker() as url:
        publish_file_events(url)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("max_packet_size 60", "limits packets to 60 bytes.*max_packet_size"),
        ("max_packet_size 200", "limits packets to 200 bytes.*max_packet_size"),
        ("message_size_limit 100", "edgeid/kitchen/event.*message_size_limit"),
    ],
)
def test_file_publisher_names_size_limit(broker, setting, expected):
    broker.start(setting)
    with pytest.raises(EdgeidError, match=expected):
        publish_file_events(broker.url)


@pytest.mark.parametrize(
    ("qos", "expected"),
    [(1, "denies publishing to edgeid/kitchen/event"), (0, "may have dropped 1 event:")],
)
def test_file_publisher_fails_when_acl_denies_events(broker, monkeypatch, qos, expected):
    monkeypatch.setattr(file_publisher_module, "TIMEOUT_SECONDS", 0.1)
    start_with_acl(broker, "topic read #\ntopic write edgeid/+/availability\n", f"max_qos {qos}")
    with pytest.raises(EdgeidError, match=expected):
        publish_file_events(broker.url)


@pytest.mark.parametrize("qos", [0, 1])
@pytest.mark.parametrize(
    ("signal_number", "expected"),
    [(signal.SIGKILL, "was lost"), (signal.SIGSTOP, "did not respond")],
)
def test_file_publisher_fails_when_broker_stops(broker, monkeypatch, qos, signal_number, expected):
    broker.start(f"max_qos {qos}")
    with (
        pytest.raises(EdgeidError, match=expected),
        open_file_publisher(MqttSettings(broker.url), "kitchen") as publish_event,
    ):
        for module in (connection_module, file_publisher_module):
            monkeypatch.setattr(module, "TIMEOUT_SECONDS", 0.3)
        broker.process.send_signal(signal_number)
        publish_event(EVENT)


def test_check_broker_compares_packet_limit_with_real_messages(broker):
    broker.start("max_packet_size 8000")
    speakers = [SimpleNamespace(name=f"Person {index}", id=str(index)) for index in range(20)]
    with pytest.raises(EdgeidError, match=r"8000 bytes, and a message to homeassistant/\S+ needs"):
        check_broker(MqttSettings(broker.url), "kitchen", speakers)
    settings = MqttSettings(broker.url, home_assistant=False)
    assert "accepts" in check_broker(settings, "kitchen", speakers)
    broker.stop()
    broker.start("max_packet_size 200")
    with pytest.raises(EdgeidError, match="200 bytes, and an event"):
        check_broker(settings, "kitchen")


@pytest.mark.parametrize("setting", ["max_packet_size 1024", "message_size_limit 1024"])
def test_oversized_message_is_reported_once_and_events_continue(broker, caplog, setting):
    broker.start(setting)
    subscriber = broker.subscribe()
    with create_publisher(broker) as publisher:
        wait_until(lambda: not publisher.connection_error)
        for size in (2000, 3000):
            publisher.publish_message("large", bytes(size), retain=True)
        publisher.publish_event(EVENT)
        wait_until(lambda: subscriber.read_json("event"))
        assert setting.split()[0] in wait_until(lambda: publisher.rejection_error)
        publisher.publish_message("large", b"now small", retain=True)
        assert publisher.rejection_error is None
    assert len([record for record in caplog.records if record.levelname == "WARNING"]) == 1


def test_refused_subscription_is_reported_and_events_continue(broker):
    start_refusing_subscriptions(broker)
    with pytest.raises(EdgeidError, match="refused the subscription to edgeid/kitchen/mute"):
        check_broker(MqttSettings(broker.url), "kitchen")
    subscriber, publisher = broker.subscribe(), create_publisher(broker)
    publisher.add_handler("edgeid/kitchen/mute", print)
    with publisher:
        wait_until(lambda: not publisher.connection_error)
        publisher.publish_event(EVENT)
        assert "refused the subscription" in publisher.rejection_error
    wait_until(lambda: subscriber.read_json("event"))


def test_publisher_counts_denied_and_queued_events_as_undelivered(broker):
    start_with_acl(broker, "topic write edgeid/+/availability\n")
    missed_events = MissedEvents()
    with create_publisher(broker, missed_events) as publisher:
        wait_until(lambda: not publisher.connection_error)
        publisher.publish_event(EVENT)
    with pytest.raises(EdgeidError, match=r"^1 event not delivered: .* denies publishing"):
        missed_events.raise_if_undelivered()
    broker.stop()
    with create_publisher(broker, missed_events) as publisher:
        publisher.wait_for_first_attempt(5)
        publisher.publish_event(EVENT)
    with pytest.raises(EdgeidError, match=r"^2 events not delivered: .* cannot be reached"):
        missed_events.raise_if_undelivered()


def test_state_is_repeated_when_broker_cannot_retain(broker):
    broker.start("retain_available false")
    subscriber = broker.subscribe()
    with create_publisher(broker) as publisher:
        wait_until(lambda: not publisher.connection_error)
        for subtopic in ("status", "speaker"):
            publisher.publish_message(publisher.get_topic(subtopic), b"idle", retain=True)
        publisher.publish_message(publisher.get_topic("speaker"), b"Ada")
        wait_until(lambda: subscriber.get_payloads("availability") == [b"online"] * 2)
    assert subscriber.get_payloads("status") == [b"idle"] * 2
    assert subscriber.get_payloads("speaker") == [b"idle", b"Ada"]
