"""Retained names follow changes that are made while the daemon is stopped."""

import pytest

from edgeid import Recognizer
from edgeid.config.settings import MqttSettings, Settings
from edgeid.mqtt.entity_registry import EntityRegistry
from edgeid.mqtt.offline import clear_previous_broker, keep_discovery_current
from edgeid.operations.access import open_device
from tests.mqtt.test_home_assistant import (
    ADA,
    CONFIG_TOPIC,
    fetch_retained_payloads,
    publish_discovery,
)
from tests.support.processes import Broker, find_free_port


@pytest.fixture(autouse=True)
def environment(edgeid, monkeypatch):
    edgeid.data.mkdir()
    for name in ("EDGEID_DATA_DIR", "EDGEID_CONFIG"):
        monkeypatch.setenv(name, edgeid.environment[name])


@pytest.fixture
def published_settings(edgeid, broker):
    """The settings of a stopped daemon that has published Ada. The broker has two ports."""
    broker.second_port = find_free_port()
    broker.start(*(f"listener {port} 127.0.0.1" for port in (broker.port, broker.second_port)))
    with publish_discovery(broker, edgeid.data, "kitchen", ADA):
        pass
    edgeid.write_settings(mqtt={"url": broker.url})
    return Settings("kitchen", mqtt=MqttSettings(broker.url))


def test_api_and_command_update_retained_names(edgeid, broker, published_settings, corpus):
    recognizer = Recognizer()
    for name in ("Ben", "Cat"):
        recognizer.enroll(name, corpus.get_speech(name, 8))
    config = fetch_retained_payloads(broker)[CONFIG_TOPIC]
    assert b"Ada" not in config and b"Ben" in config and b"Cat" in config
    recognizer.forget("Cat")
    assert b"Cat" not in fetch_retained_payloads(broker)[CONFIG_TOPIC]
    edgeid("rename", "Ben", "Zed")
    config = fetch_retained_payloads(broker)[CONFIG_TOPIC]
    assert b"Ben" not in config and b"Zed" in config


def test_unreachable_broker_is_reported_only_after_a_change(
    edgeid, broker, published_settings, corpus, caplog
):
    Recognizer().enroll("Ben", corpus.get_speech("Ben", 8))
    broker.stop()
    caplog.clear()
    with keep_discovery_current(edgeid.data), open_device(edgeid.data) as device:
        device.list_speakers()
    assert not caplog.messages
    with keep_discovery_current(edgeid.data), open_device(edgeid.data) as device:
        device.rename_speaker("Ben", "Zed")
    [warning] = caplog.messages
    assert "cannot be reached" in warning and "retains the previous names" in warning


@pytest.mark.parametrize("change", ["broker", "no broker", "device"])
def test_previous_broker_is_cleared(edgeid, broker, published_settings, tmp_path, caplog, change):
    with Broker(tmp_path / "other") as other_broker:
        other_broker.start()
        settings = {
            "broker": Settings("kitchen", mqtt=MqttSettings(other_broker.url)),
            "no broker": Settings("kitchen"),
            "device": Settings("hall", mqtt=published_settings.mqtt),
        }[change]
        clear_previous_broker(published_settings, settings)
    assert fetch_retained_payloads(broker) == {}
    EntityRegistry(edgeid.data, settings.device).record_broker(settings.mqtt)
    assert not caplog.messages


def test_second_url_of_same_broker_keeps_entities(broker, published_settings):
    mqtt = MqttSettings(f"mqtt://127.0.0.1:{broker.second_port}")
    clear_previous_broker(published_settings, Settings("kitchen", mqtt=mqtt))
    assert b"Ada" in fetch_retained_payloads(broker)[CONFIG_TOPIC]


@pytest.mark.parametrize("is_edited_by_hand", [False, True])
def test_uncleared_broker_is_named_once(
    edgeid, broker, published_settings, caplog, is_edited_by_hand
):
    if not is_edited_by_hand:
        broker.stop()
        clear_previous_broker(published_settings, Settings("kitchen"))
    for _ in range(2):
        EntityRegistry(edgeid.data, "kitchen").record_broker(None)
    [warning] = caplog.messages
    assert f"{broker.url} may still retain people's names" in warning
