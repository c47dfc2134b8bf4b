"""The messages sent to Home Assistant. `tools/check_home_assistant.py` tests a real instance."""

import json
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest

from edgeid import EdgeidError, Recognizer
from edgeid.config.settings import MqttSettings, Settings
from edgeid.daemon.status import Status
from edgeid.mqtt import home_assistant as home_assistant_module
from edgeid.mqtt.discovery import build_entities, encode_config
from edgeid.mqtt.entity_registry import EntityRegistry, refresh_discovery
from edgeid.mqtt.home_assistant import HomeAssistant
from edgeid.mqtt.missed_events import MissedEvents
from edgeid.mqtt.publisher import Publisher
from edgeid.streaming.events import Event
from tests.support.corpus import encode_pcm, generate_silence
from tests.support.processes import wait_until

ADA, BEN = SimpleNamespace(name="Ada", id="a1"), SimpleNamespace(name="Ben", id="b2")
CONFIG_TOPIC = "homeassistant/device/kitchen/edgeid/config"


@pytest.fixture
def subscriber(enrolled_device, broker):
    broker.start()
    enrolled_device.write_settings(mqtt={"url": broker.url})
    return broker.subscribe()


@pytest.fixture
def mock_publisher():
    publisher = create_autospec(Publisher, instance=True)
    publisher.device, publisher.get_topic = "kitchen", str
    return publisher


@pytest.fixture
def home_assistant(mock_publisher, tmp_path):
    instance = HomeAssistant(mock_publisher, ["hall"], EntityRegistry(tmp_path, "kitchen"))
    instance.update_speakers([ADA, BEN])
    return instance


def get_last_payload(mock_publisher, subtopic):
    payloads = dict(call.args for call in mock_publisher.publish_message.call_args_list)
    return json.loads(payloads[subtopic])


def get_configs(subscriber):
    messages = (message for message in subscriber.messages if message.topic == CONFIG_TOPIC)
    return [json.loads(message.payload or "null") for message in messages]


def get_discovered_names(subscriber):
    entities = wait_until(lambda: get_configs(subscriber))[-1]["components"].values()
    names = (entity.get("name", "") for entity in entities)
    return {name.removesuffix(" heard recently") for name in names if "heard" in name}


def get_speaker_id(device, name):
    return {speaker.name: speaker.id for speaker in Recognizer(device.data).voices()}[name]


def fetch_retained_payloads(broker):
    subscriber = broker.subscribe()
    subscriber.send("marker", "arrives after the retained messages")
    wait_until(lambda: subscriber.get_payloads("marker"))
    return {message.topic: message.payload for message in subscriber.messages if message.retain}


@contextmanager
def publish_discovery(broker, data_directory, device, *speakers):
    """Connect and publish discovery as a daemon does."""
    publisher = Publisher(MqttSettings(broker.url), device, MissedEvents())
    registry = EntityRegistry(data_directory, device)
    registry.record_broker(MqttSettings(broker.url))
    publisher.before_connect = registry.remove_stale_entities
    HomeAssistant(publisher, ["front_hall"], registry).update_speakers(speakers)
    with publisher:
        wait_until(lambda: not publisher.connection_error)
        publisher.wait_until_delivered(5)
        yield


def test_entities_track_enrollment_of_any_name(enrolled_device, subscriber, broker, save_clip):
    daemon, names = enrolled_device.start("--input", "-"), {"Zoë", "李雷", "a/b#", "{{ 1 }}"}
    for name in names:
        enrolled_device("enroll", name, save_clip("Cat", 8))
    wait_until(lambda: get_discovered_names(subscriber) == {"Ada", "Ben", *names})
    for entity in get_configs(subscriber)[-1]["components"].values():
        assert re.fullmatch(r"[\w-]+", entity["unique_id"], re.ASCII)
        assert not any(
            name in json.dumps(entity | {"name": "", "default_entity_id": ""}) for name in names
        )

    enrolled_device("forget", "Ada")
    wait_until(lambda: "Ada" not in get_discovered_names(subscriber))
    daemon.stop()
    entity_id = f"person_{get_speaker_id(enrolled_device, 'Ben')}"
    enrolled_device("forget", "Ben")
    enrolled_device.start("--input", "-")
    wait_until(lambda: get_discovered_names(subscriber) == names)
    assert get_configs(subscriber)[-1]["components"][entity_id] == {"platform": "binary_sensor"}
    new_subscriber = broker.subscribe()
    new_subscriber.wait_for_availability(b"online")
    assert not any(re.search(b"Ada|Ben", message.payload) for message in new_subscriber.messages)

    config_count = len(get_configs(subscriber))
    subscriber.client.publish("homeassistant/status", "online")
    wait_until(lambda: len(get_configs(subscriber)) > config_count)


def test_turn_fires_one_identified_event_and_retains_no_name(
    enrolled_device, subscriber, broker, corpus
):
    speaker_id = get_speaker_id(enrolled_device, "Ada")
    enrolled_device("rename", "Ada", "unknown")
    daemon = enrolled_device.start("--input", "-")
    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 6))) == "unknown"
    daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("stranger", 2)))
    wait_until(lambda: subscriber.read_json("speaker")[-1]["label"] == "someone")
    [identified] = subscriber.read_json("identified")
    assert (identified["event_type"], identified["speaker"]) == ("identified", "unknown")
    assert {"label": "unknown (person)", "speaker": "unknown"} in subscriber.read_json("speaker")
    assert list(subscriber.read_json("heard")[-1]) == [speaker_id]
    entity = get_configs(subscriber)[-1]["components"][f"person_{speaker_id}"]
    assert entity["name"] == "unknown heard recently"
    new_subscriber = broker.subscribe()
    states = wait_until(lambda: new_subscriber.read_json("speaker"))
    assert states == [{"label": "nobody", "speaker": None}]


def test_closest_speaker_is_neither_retained_nor_logged(
    enrolled_device, subscriber, broker, corpus
):
    daemon = enrolled_device.start("--input", "-")
    daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("stranger", 4)))
    closest = wait_until(lambda: subscriber.read_json("event"))[-1]["closest"]
    assert closest in ("Ada", "Ben")
    assert daemon.stop() == 0
    retained = fetch_retained_payloads(broker)
    assert [name for name in retained if closest.encode() in retained[name]] == [CONFIG_TOPIC]
    assert closest not in "".join(daemon.log)


def test_presence_requires_high_confidence_after_unnamed_turns(home_assistant, mock_publisher):
    def get_turn_seconds():
        return [turn["seconds"] for turn in get_last_payload(mock_publisher, "heard")[BEN.id]]

    for index, (name, confidence) in enumerate([("Ada", 0.93), *[(None, 0.1)] * 20, ("Ben", 0.93)]):
        home_assistant.handle_event(Event(name, confidence, None, 1, str(index), True, 0, 1, 2, ""))
    assert list(get_last_payload(mock_publisher, "heard")) == [ADA.id]
    home_assistant.handle_event(Event("Ben", 0.995, None, 1, "last", False, 0, 1, 2, ""))
    assert get_turn_seconds() == [None]
    home_assistant.handle_event(Event("Ben", 0.93, None, 1, "last", True, 0, 3, 4, ""))
    assert get_turn_seconds() == [3]


def test_speaker_sensor_holds_until_late_transcript(home_assistant, mock_publisher, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(home_assistant_module, "time", clock)

    def get_label_after(seconds):
        clock.now += seconds
        home_assistant.handle_status(Status("", "", "", 2, "ok"))
        return get_last_payload(mock_publisher, "speaker/hall")["label"]

    ada_event, ben_event = (
        Event(name, 0.99, None, 1, name, True, 0, 1, 1, "", "hall") for name in ("Ada", "Ben")
    )
    home_assistant.handle_event(ada_event)
    assert get_label_after(60) == "Ada"
    home_assistant.handle_event(ben_event)  # on another connection, which then closes
    home_assistant.handle_command_end(ada_event, True)
    home_assistant.handle_command_end(ben_event, False)
    assert [get_label_after(9), get_label_after(2)] == ["Ada", "nobody"]
    home_assistant.handle_event(ben_event)
    home_assistant.handle_command_end(ben_event, False)
    assert [get_label_after(9), get_label_after(2)] == ["Ben", "nobody"]


def test_device_rename_clears_previous_retained_topics(broker, tmp_path):
    broker.start()
    with publish_discovery(broker, tmp_path, "kitchen", ADA):
        assert b"Ada" in fetch_retained_payloads(broker)[CONFIG_TOPIC]
    with publish_discovery(broker, tmp_path, "hall", ADA):
        assert not any("kitchen" in name for name in fetch_retained_payloads(broker))


def test_cloned_device_keeps_topics_of_online_original(broker, tmp_path):
    broker.start()
    with (
        publish_discovery(broker, tmp_path, "kitchen", ADA),
        publish_discovery(broker, tmp_path, "hall", ADA),
    ):
        assert b"Ada" in fetch_retained_payloads(broker)[CONFIG_TOPIC]


def test_refresh_discovery_updates_entities_of_stopped_daemon(broker, tmp_path):
    settings = Settings("kitchen", mqtt=MqttSettings(broker.url))
    refresh_discovery(settings, [], tmp_path)  # the registry is empty
    broker.start()
    with publish_discovery(broker, tmp_path, "kitchen", ADA, BEN):
        pass
    refresh_discovery(settings, [SimpleNamespace(name="Bo", id=BEN.id)], tmp_path)
    retained = fetch_retained_payloads(broker)
    entities = json.loads(retained[CONFIG_TOPIC])["components"]
    assert entities["person_a1"] == {"platform": "binary_sensor"}
    assert entities["person_b2"]["name"] == "Bo heard recently"
    assert not any(re.search(b"Ada|Ben", payload) for payload in retained.values())
    assert retained["edgeid/kitchen/availability"] == b"offline"

    broker.stop()
    (tmp_path / "acl").write_text("topic read #\n")
    broker.start(f"acl_file {tmp_path / 'acl'}")
    with pytest.raises(EdgeidError, match=f"denies publishing to {CONFIG_TOPIC}"):
        refresh_discovery(settings, [], tmp_path)


def test_rollback_with_daemon_stopped_removes_retained_name(edgeid, broker, voices_directory):
    def is_name_retained():
        return any(b"Ada" in payload for payload in fetch_retained_payloads(broker).values())

    broker.start()
    edgeid.write_settings(mqtt={"url": broker.url})
    edgeid("bundle", "build", "--voices", voices_directory, "--out", "house")
    edgeid("bundle", "install", "house")
    daemon = edgeid.start("--input", "-")
    wait_until(is_name_retained)
    daemon.stop()
    assert is_name_retained()
    edgeid("bundle", "rollback")
    assert not is_name_retained()


def test_default_entity_ids_match_documentation():
    config = json.loads(encode_config("kitchen", build_entities("kitchen", [ADA], ["hall"])))
    entity_ids = {entity["default_entity_id"].lower() for entity in config["components"].values()}
    documentation = (Path(__file__).parents[2] / "docs/home-assistant.md").read_text()
    documented_ids = set(re.findall(r"\w+\.edgeid_kitchen_\w+", documentation))
    assert len(documented_ids) >= 6 and documented_ids <= entity_ids


def test_registry_file_name_and_keys_are_stable(tmp_path):
    EntityRegistry(tmp_path, "kitchen").record_entities({"mute": {"platform": "switch"}})
    stored = json.loads((tmp_path / "home-assistant.json").read_text())
    assert stored == {"devices": {"kitchen": {"mute": "switch"}}}
    assert EntityRegistry(tmp_path, "kitchen").add_removals({}) == {"mute": {"platform": "switch"}}


def test_legacy_entity_ids_are_removed_first_and_not_retained(broker, tmp_path):
    (tmp_path / "home-assistant.json").write_text('{"heard_99a563ab2f6e": "binary_sensor"}')
    broker.start()
    subscriber = broker.subscribe()
    with publish_discovery(broker, tmp_path, "kitchen", ADA):
        assert b"heard_99" not in fetch_retained_payloads(broker)[CONFIG_TOPIC]
    first_entities = get_configs(subscriber)[0]["components"]
    assert first_entities == {"heard_99a563ab2f6e": {"platform": "binary_sensor"}}
    assert "heard_99" not in (tmp_path / "home-assistant.json").read_text()


def test_reload_clears_config_when_discovery_or_broker_is_removed(
    enrolled_device, subscriber, broker
):
    daemon = enrolled_device.start("--input", "-")
    assert get_discovered_names(subscriber) == {"Ada", "Ben"}
    enrolled_device.write_settings(mqtt={"url": broker.url, "home_assistant": False})
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: get_configs(subscriber)[-1] is None)
    enrolled_device.write_settings()
    daemon.process.send_signal(signal.SIGHUP)
    subscriber.wait_for_availability(b"")
    assert fetch_retained_payloads(broker) == {}


def test_mute_closes_microphone_and_persists_across_restart(
    enrolled_device, subscriber, broker, sound_server, save_clip
):
    def count_capture_streams():
        command = ["pactl", "list", "short", "source-outputs"]
        return subprocess.check_output(command, env=enrolled_device.environment).count(b"\n")

    enrolled_device.write_settings(mqtt={"url": broker.url}, microphone={"name": "pulse"})
    daemon = enrolled_device.start()
    subscriber.wait_for_availability(b"online")
    wait_until(count_capture_streams)
    subscriber.send("mute", "ON")
    subscriber.wait_for_status(muted=True)
    wait_until(lambda: not count_capture_streams())
    assert "muted" in enrolled_device.run_expecting_error("enroll", "Cat")

    daemon.stop()
    subscriber.send("mute", "OFF", retain=True)  # a retained command must not open the microphone
    daemon = enrolled_device.start()
    daemon.wait_for_log("connected")
    sound_server.play(save_clip("Ben", 3)).wait()
    assert not count_capture_streams() and not daemon.lines
    subscriber.send("mute", "off")
    daemon.wait_for_log("listening")
    sound_server.play(save_clip("Ada", 6))
    assert wait_until(lambda: daemon.final_events)[0]["speaker"] == "Ada"


def test_pause_expires_and_advances_stream_position(enrolled_device, subscriber, corpus):
    daemon = enrolled_device.start("--input", "-")
    subscriber.wait_for_availability(b"online")
    subscriber.send("pause", "3")
    subscriber.wait_for_status(paused=True)
    daemon.process.stdin.write(encode_pcm(corpus.get_speech("Ben", 4), generate_silence(6)))
    subscriber.wait_for_status(paused=False)
    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 4))) == "Ada"
    assert [round(event["start"]) for event in daemon.final_events] == [10]


def test_invalid_payloads_on_any_topic_have_no_effect(enrolled_device, subscriber, corpus):
    daemon = enrolled_device.start("--input", "-")
    subscriber.wait_for_availability(b"online")
    unsigned_forget = json.dumps({"action": "forget", "name": "Ada"})
    for subtopic in ("mute", "pause", "command", "piece", "forget", "enroll"):
        for payload in (b"", b"\xff", b"nan", b"-1", b"x" * 1_000_000, unsigned_forget):
            subscriber.send(subtopic, payload)
    daemon.wait_for_log("invalid payload on the pause topic")
    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 4))) == "Ada"
    assert enrolled_device.list_names() == ["Ada", "Ben"]
    assert daemon.stop() == 0
    assert len(daemon.log) < 12 and "Traceback" not in "".join(daemon.log)
