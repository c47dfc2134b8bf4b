"""The Wyoming proxy in a real daemon."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr
from wyoming.error import Error
from wyoming.info import Describe, Info

from edgeid.wyoming.proxy import MAX_CONNECTIONS
from tests.support.corpus import encode_pcm, generate_silence
from tests.support.processes import find_free_port, wait_until
from tests.support.wyoming import (
    FakeSpeechToTextServer,
    WyomingClient,
    compute_transcript,
    transcribe_audio,
)


@pytest.fixture
def upstream():
    with FakeSpeechToTextServer() as server:
        yield server


@pytest.fixture
def ports():
    return {"hall": find_free_port(), "007": find_free_port()}


@pytest.fixture
def start_proxy(enrolled_device, upstream, ports):
    def start_daemon(*arguments, **settings):
        satellites = {"speech_to_text": upstream.url, "ports": ports}
        enrolled_device.write_settings(
            microphone={"enabled": bool(arguments)}, satellites=satellites, **settings
        )
        daemon = enrolled_device.start(*arguments)
        daemon.wait_for_log("proxying satellites")
        return daemon

    return start_daemon


def test_proxy_publishes_event_before_returning_transcript(start_proxy, broker, ports, corpus):
    broker.start()
    subscriber, audio = broker.subscribe(), encode_pcm(corpus.get_speech("Ada", 4))
    start_proxy(mqtt={"url": broker.url})
    subscriber.wait_for_availability(b"online")
    assert transcribe_audio(ports["hall"], audio) == compute_transcript(audio)
    subscriber.send("marker", "the transcript has arrived")
    wait_until(lambda: subscriber.get_payloads("marker"))
    assert subscriber.messages[-1].topic == "edgeid/kitchen/marker"
    [event] = subscriber.read_json("event")
    assert (event["speaker"], event["satellite"], event["final"]) == ("Ada", "hall", True)
    assert subscriber.read_json("speaker/hall")[-1]["speaker"] == "Ada"


def test_daemon_identifies_satellites_and_microphone_concurrently(start_proxy, ports, corpus):
    daemon = start_proxy("--input", "-")
    mono = encode_pcm(corpus.get_speech("Ada", 4))
    upsampled = soxr.resample(corpus.get_speech("Ben", 4), 16_000, 48_000)
    stereo = encode_pcm(np.column_stack((0 * upsampled, upsampled)))
    with ThreadPoolExecutor() as pool:
        pool.submit(transcribe_audio, ports["hall"], mono, real_time_factor=0.2)
        pool.submit(transcribe_audio, ports["007"], stereo, rate=48_000, channels=2)
        daemon.process.stdin.write(
            encode_pcm(corpus.get_speech("stranger", 2), generate_silence(2))
        )
    wait_until(lambda: len(daemon.final_events) >= 3)
    speaker_by_satellite = {event["satellite"]: event["speaker"] for event in daemon.final_events}
    assert speaker_by_satellite == {"hall": "Ada", "007": "Ben", None: None}
    assert len({event["turn"] for event in daemon.final_events}) == len(daemon.final_events)


def test_describe_appends_satellite_to_program_name(start_proxy, ports):
    start_proxy()
    with WyomingClient(ports["hall"]) as client:
        client.send_message(Describe())
        [program] = Info.from_event(client.receive_event()).asr
    assert (program.name, program.models[0].languages) == ("digest via edgeid hall", ["en"])


def test_proxy_returns_transcript_when_identification_fails(
    start_proxy, enrolled_device, ports, corpus
):
    daemon, audio = start_proxy(), encode_pcm(corpus.get_speech("Ada", 4))
    cases = [
        (audio, {"width": 3}),
        (audio, {"rate": 5}),
        (encode_pcm(generate_silence(1)), {}),
        (b"", {}),
    ]
    for data, audio_format in cases:
        assert transcribe_audio(ports["hall"], data, **audio_format) == compute_transcript(data)
    enrolled_device("mute")
    assert transcribe_audio(ports["hall"], audio) == compute_transcript(audio)
    enrolled_device("unmute")
    assert transcribe_audio(ports["hall"], 20 * audio) == compute_transcript(20 * audio)
    wait_until(lambda: len(daemon.final_events) >= 5)
    reasons = [event["reason"] for event in daemon.final_events]
    assert reasons[:-1] == ["failed", "failed", "no_speech", "no_speech"]
    assert daemon.final_events[-1]["confidence"] > 0.9
    assert daemon.final_events[-1]["end"] == 30


def test_stalled_broker_does_not_block_transcript(start_proxy, broker, ports, corpus):
    broker.start()
    start_proxy(mqtt={"url": broker.url})
    broker.subscribe().wait_for_availability(b"online")
    broker.process.send_signal(signal.SIGSTOP)
    audio = encode_pcm(corpus.get_speech("Ada", 4))
    assert transcribe_audio(ports["hall"], audio) == compute_transcript(audio)


def test_proxy_rejects_malformed_messages_and_serves_next_client(start_proxy, ports, corpus):
    daemon = start_proxy()
    headers = [[], 7, {}, {"type": 5}, {"type": "x", "data": 5}, {"type": "x", "data_length": "y"}]
    headers += [{"type": "audio-chunk", key: 10**12} for key in ("payload_length", "data_length")]
    invalid_json = [b"GET / HTTP/1.1", b"\xff\xfe", b"[" * 60_000, b"x" * 70_000]
    for data in invalid_json + [json.dumps(header).encode() for header in headers]:
        with WyomingClient(ports["hall"]) as client:
            client.socket.sendall(data + b"\n")
            assert client.receive_event().type == "error", data[:60]
    with WyomingClient(
        ports["hall"]
    ) as client:  # disconnects before `audio-stop`, so there is no event
        client.send_audio(encode_pcm(corpus.get_speech("Ben", 4)))
    transcribe_audio(ports["hall"], encode_pcm(corpus.get_speech("Ada", 4)))
    assert [event["speaker"] for event in wait_until(lambda: daemon.final_events)] == ["Ada"]
    assert daemon.stop() == 0
    assert "Traceback" not in "".join(daemon.log)


def test_proxy_reports_connection_limit_and_unreachable_upstream(
    start_proxy, enrolled_device, upstream, ports
):
    start_proxy()
    clients = [
        enrolled_device.enter_context(WyomingClient(ports["hall"]))
        for _ in range(MAX_CONNECTIONS + 1)
    ]
    assert Error.from_event(clients[-1].receive_event()).code == "limit_exceeded"
    assert transcribe_audio(ports["007"], b"") == compute_transcript(b"")
    upstream.server_close()
    with WyomingClient(ports["007"]) as client:
        assert Error.from_event(client.receive_event()).code == "upstream_unreachable"
    assert "FAIL  satellites" in enrolled_device("doctor", succeeds=False).stdout
