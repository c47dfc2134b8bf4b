import signal
import subprocess
from datetime import UTC, datetime

import pytest

from edgeid.config.settings import MqttSettings
from edgeid.mqtt import publisher as publisher_module
from edgeid.mqtt.missed_events import MAX_MISSED_EVENTS, MissedEvents
from edgeid.mqtt.publisher import Publisher
from edgeid.operations.changes import SpeakerNameMap
from edgeid.streaming.events import Event
from tests.support.corpus import encode_pcm
from tests.support.processes import wait_until


@pytest.fixture
def mqtt_device(enrolled_device, broker):
    enrolled_device.write_settings(mqtt={"url": broker.url})
    return enrolled_device


def get_final_speakers(subscriber, subtopic):
    return [event["speaker"] for event in subscriber.read_json(subtopic) if event["final"]]


def create_final_event(speaker, turn_id="1", **fields):
    return Event(speaker, 0.9, None, 5, turn_id, True, 0, 1, 2, "", **fields)


def test_run_publishes_file_events_only_with_publish_flag(mqtt_device, broker, save_clip):
    broker.start()
    subscriber = broker.subscribe()
    unpublished = mqtt_device.read_json("run", "--input", save_clip("Ben"))
    published = mqtt_device.read_json("run", "--input", save_clip("Ada"), "--publish")
    subscriber.wait_for_availability(b"offline")
    assert subscriber.read_json("event") == published
    assert subscriber.get_payloads("availability") == [b"online", b"offline"]
    assert published[0]["speaker"] == "Ada"
    assert published[0]["turn"] != unpublished[0]["turn"]
    assert datetime.fromisoformat(published[0]["time"]).tzinfo == UTC
    assert not broker.subscribe().get_payloads("event")


def test_run_publish_fails_when_broker_is_unreachable(mqtt_device, save_clip, corpus):
    assert "cannot be reached" in mqtt_device.run_expecting_error(
        "run", "--input", save_clip("Ada"), "--publish"
    )
    daemon = mqtt_device.start("--input", "-", "--publish")
    daemon.process.stdin.write(encode_pcm(corpus.get_speech("Ada", 2)))
    daemon.process.stdin.close()
    assert daemon.process.wait(20) == 1
    daemon.wait_for_log("not delivered")


def test_will_marks_killed_daemon_offline(mqtt_device, broker):
    broker.start()
    subscriber, daemon = broker.subscribe(), mqtt_device.start("--input", "-")
    subscriber.wait_for_availability(b"online")
    daemon.process.kill()
    subscriber.wait_for_availability(b"offline")
    broker.subscribe().wait_for_availability(b"offline")


def test_events_during_outage_go_to_missed_topic(mqtt_device, broker, corpus):
    broker.start()
    subscriber = broker.subscribe()
    broker.stop()
    daemon = mqtt_device.start("--input", "-")
    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 4))) == "Ada"
    broker.start()
    assert wait_until(lambda: get_final_speakers(subscriber, "missed")) == ["Ada"]
    daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ben", 4)))
    assert wait_until(lambda: get_final_speakers(subscriber, "event")) == ["Ben"]
    assert "Ada" not in [event["speaker"] for event in subscriber.read_json("event")]


def test_unacknowledged_event_is_not_retransmitted_to_event_topic(mqtt_device, broker, corpus):
    broker.start()
    daemon = mqtt_device.start("--input", "-")
    broker.subscribe().wait_for_availability(b"online")
    broker.process.send_signal(signal.SIGSTOP)
    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 4))) == "Ada"
    daemon.wait_for_log("was lost")
    daemon.process.send_signal(signal.SIGSTOP)  # until the subscriber has reconnected
    broker.process.kill()
    broker.process.wait()
    broker.start()
    subscriber = broker.subscribe()
    daemon.process.send_signal(signal.SIGCONT)
    assert wait_until(lambda: get_final_speakers(subscriber, "missed")) == ["Ada"]
    assert subscriber.read_json("event") == []


def test_missed_events_are_bounded_and_exclude_forgotten_speakers(broker):
    publisher = Publisher(MqttSettings(broker.url), "kitchen", MissedEvents())
    for index, name in enumerate(["Ada"] * (MAX_MISSED_EVENTS + 9) + ["Ben"]):
        publisher.publish_event(create_final_event(name, str(index)))
    publisher.apply_speaker_changes(SpeakerNameMap([], {"Ada": "Ada"}))
    broker.start()
    subscriber = broker.subscribe()
    with publisher:
        subscriber.wait_for_availability(b"online")
    subscriber.wait_for_availability(b"offline")
    turn_ids = [int(event["turn"]) for event in subscriber.read_json("missed")]
    assert turn_ids == list(range(10, MAX_MISSED_EVENTS + 9))


@pytest.mark.parametrize("is_in_flight", [False, True])
def test_queued_events_follow_rename_and_forget(broker, monkeypatch, is_in_flight):
    monkeypatch.setattr(publisher_module, "_ACK_TIMEOUT_SECONDS", 60)  # only the kill disconnects
    missed_events = MissedEvents()
    if is_in_flight:
        broker.start()
    with Publisher(MqttSettings(broker.url), "kitchen", missed_events) as publisher:
        if is_in_flight:
            wait_until(lambda: not publisher.connection_error)
            broker.process.send_signal(signal.SIGSTOP)
        for name in ("Ada", "Ben"):
            publisher.publish_event(create_final_event(name))
            publisher.publish_event(create_final_event(None, closest=name))
        publisher.apply_speaker_changes(SpeakerNameMap([], {"Ada": "Adaeze"}))
        if is_in_flight:
            broker.process.kill()
        wait_until(lambda: publisher.connection_error)
    names = [(event.speaker, event.closest) for event in missed_events]
    assert names == [("Adaeze", None), (None, "Adaeze"), (None, None)]


def test_connection_uses_password_and_tls(enrolled_device, broker, save_clip, tmp_path):
    key, certificate, passwords, password_file = (
        tmp_path / name for name in ("key.pem", "certificate.pem", "passwords", "password")
    )
    openssl = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*openssl.split(), *options], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "me", "s3cret"], check=True)
    broker.start(
        "allow_anonymous false",
        f"password_file {passwords}",
        f"certfile {certificate}",
        f"keyfile {key}",
    )
    subscriber = broker.subscribe(
        lambda client: (client.tls_set(certificate), client.username_pw_set("me", "s3cret"))
    )
    password_file.write_text("s3cret\n")
    arguments = "run", "--input", save_clip("Ada"), "--publish"
    mqtt = {"url": broker.url.replace("mqtt", "mqtts"), "username": "me"}

    enrolled_device.write_settings(mqtt=mqtt | {"password": "s3cret"})
    assert "not trusted" in enrolled_device.run_expecting_error(*arguments)
    mqtt["ca_file"] = str(certificate)
    enrolled_device.write_settings(mqtt=mqtt | {"password": "wrong"})
    assert "refused the login" in enrolled_device.run_expecting_error(*arguments)
    enrolled_device.write_settings(mqtt=mqtt | {"password_file": str(password_file)})
    enrolled_device(*arguments)
    assert wait_until(lambda: get_final_speakers(subscriber, "event")) == ["Ada"]
