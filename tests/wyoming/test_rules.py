"""The proxy and its rules, in this process, with real sockets, speech and engine."""

import io
import socket
import threading
import time
from contextlib import ExitStack
from datetime import datetime

import numpy as np
import pytest
import soxr
from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioStop
from wyoming.event import Event, read_event
from wyoming.info import Describe, Info, SelectProgram

from edgeid.bundle.format import Bundle
from edgeid.config.settings import Satellite, SatelliteSettings, Settings
from edgeid.daemon.listener import Listener
from edgeid.wyoming import utterance
from edgeid.wyoming.framing import Message
from edgeid.wyoming.proxy import serve_proxy
from edgeid.wyoming.relay import Relay
from edgeid.wyoming.rules import has_unenrolled_name, render_template
from tests.support.corpus import RATE, build_bundle, encode_pcm, generate_silence
from tests.support.processes import find_free_port, wait_until
from tests.support.wyoming import (
    FakeSpeechToTextServer,
    WyomingClient,
    compute_transcript,
    transcribe_audio,
)


class ProxyHarness(ExitStack):
    def __init__(self, bundle):
        super().__init__()
        self.bundle, self.is_muted = bundle, False
        self.engine_gate = threading.Event()  # clear it to delay identification
        self.engine_gate.set()
        self.after_get_engine = lambda: None
        self.events, self.ended_commands = [], []
        self.listener = Listener(lambda: self.bundle, Settings(), [])
        self.upstream = self.enter_context(FakeSpeechToTextServer())

    def open_port(self, **rules):
        host = utterance.Host(
            get_engine=self._get_engine,
            is_muted=lambda: self.is_muted,
            emit_event=lambda event, *_: self.events.append(event),
            end_command=lambda event, is_transcribed: self.ended_commands.append(
                (event.speaker, is_transcribed)
            ),
            recommends_campplus=lambda: True,
        )
        hall = Satellite(find_free_port(), **rules)
        self.enter_context(
            serve_proxy(SatelliteSettings(self.upstream.url, {"hall": hall}), host, "kitchen")
        )
        return hall.port

    def forget_speakers(self, *names):
        remaining = [speaker for speaker in self.bundle.speakers if speaker.name not in names]
        self.bundle = Bundle(self.bundle.model, remaining)
        self.listener.flush()

    def _get_engine(self, satellite):
        self.engine_gate.wait()
        engine = self.listener.get_engine(satellite)
        self.after_get_engine()
        return engine


@pytest.fixture(scope="module")
def bundle(model, corpus):
    return build_bundle(model, {name: corpus.get_enrollment(name) for name in ("Ada", "Ben")})


@pytest.fixture
def proxy(bundle):
    with ProxyHarness(bundle) as harness:
        yield harness


@pytest.fixture(scope="module")
def commands(corpus):
    """PCM audio, by who speaks in it."""
    speech = {name: corpus.get_speech(name, 4) for name in ("Ada", "Ben", "stranger")}
    speech["two speakers"] = np.concatenate(
        (speech["Ada"], generate_silence(0.5), corpus.get_speech("stranger", 1.5))
    )
    return {name: encode_pcm(samples) for name, samples in speech.items()}


@pytest.mark.parametrize(
    ("rules", "expected_allowed"),
    [
        ({}, {"Ada", "Ben", "stranger", "two speakers", "invalid format"}),
        ({"allow": "enrolled"}, {"Ada", "Ben"}),
        ({"allow": ["ada", "Cat"]}, {"Ada"}),
        ({"allow": ["Ada"], "when_unsure": "pass"}, {"Ada", "two speakers"}),
        ({"allow": ["Ben"], "when_failed": "pass"}, {"Ben", "invalid format"}),
    ],
)
def test_rules_pass_only_allowed_commands(proxy, commands, rules, expected_allowed):
    port = proxy.open_port(**rules)
    for case, audio in (commands | {"invalid format": commands["Ben"]}).items():
        text = transcribe_audio(port, audio, width=3 if case == "invalid format" else 2)
        assert text == (compute_transcript(audio) if case in expected_allowed else ""), case
        assert proxy.events[-1].blocked == (case not in expected_allowed)


def test_rules_block_truncated_muted_and_timed_out_commands(proxy, commands, monkeypatch):
    port, audio = proxy.open_port(allow="enrolled", blocked_text="blocked"), commands["Ada"]
    assert transcribe_audio(port, 8 * audio + commands["stranger"]) == "blocked"  # over MAX_SECONDS
    proxy.is_muted = True
    assert transcribe_audio(port, audio) == "blocked"
    proxy.is_muted = False
    monkeypatch.setattr(utterance, "RESULT_TIMEOUT_SECONDS", 0.05)
    proxy.engine_gate.clear()
    assert transcribe_audio(port, audio) == "blocked"
    assert proxy.events[-1].reason == "failed"
    proxy.engine_gate.set()


def test_commands_on_one_connection_do_not_share_a_decision(proxy, commands):
    with WyomingClient(proxy.open_port(allow="enrolled")) as client:
        client.send_audio(commands["Ada"])
        assert client.request_transcript()
        client.send_message(AudioChunk(RATE, 2, 1, commands["stranger"]))  # no `audio-start`
        assert client.request_transcript() == ""
        proxy.upstream.response_gate.clear()
        for name in ("stranger", "Ada"):
            client.send_audio(commands[name])
            client.send_message(AudioStop())
        wait_until(lambda: len(proxy.events) == 4)
        proxy.upstream.response_gate.set()
        texts = [Transcript.from_event(client.receive_event()).text for _ in range(2)]
    assert texts == ["", compute_transcript(commands["Ada"])]


def test_rules_suppress_streamed_transcript_chunks(proxy, commands):
    proxy.upstream.is_streaming = True
    for rules, expected_type in (({}, "transcript-chunk"), ({"allow": "enrolled"}, "transcript")):
        with WyomingClient(proxy.open_port(**rules)) as client:
            client.send_audio(commands["stranger"])
            client.send_message(AudioStop())
            assert client.receive_event().type == expected_type


def test_template_omits_speaker_forgotten_before_transcript(proxy, commands):
    proxy.upstream.response_gate.clear()
    with WyomingClient(proxy.open_port(template="{name}: {text}")) as client:
        client.send_audio(commands["Ada"])
        client.send_message(AudioStop())
        assert wait_until(lambda: proxy.events)[0].speaker == "Ada"
        proxy.forget_speakers("Ada")
        proxy.upstream.response_gate.set()
        assert client.receive_event().data["text"].startswith("unknown: ")
    assert proxy.ended_commands == [("Ada", False)]


def test_miss_has_hint_and_omits_speaker_forgotten_during_scoring(proxy, commands):
    port = proxy.open_port()
    transcribe_audio(port, commands["stranger"])
    closest = proxy.events[0].closest
    assert closest in ("Ada", "Ben") and proxy.events[0].hint == "add_campplus"
    proxy.after_get_engine = lambda: proxy.forget_speakers(closest)
    transcribe_audio(port, commands["stranger"])
    assert (proxy.events[1].closest, proxy.events[1].hint) == (None, None)


def test_template_inserts_speaker_name(proxy, commands):
    port = proxy.open_port(template="{name} says: {text}", unknown_name="A guest")
    for speaker, expected_name in (("Ben", "Ben"), ("stranger", "A guest")):
        audio = commands[speaker]
        assert transcribe_audio(port, audio) == f"{expected_name} says: {compute_transcript(audio)}"


def test_render_template_keeps_literal_braces_and_blank_text():
    rules = Satellite(1, template="{name}: {text}")
    assert render_template(rules, "{text}\\1", " {name} ") == "{text}\\1: {name}"
    assert render_template(rules, "Ada", " ") == " "


def test_has_unenrolled_name_ignores_case():
    assert has_unenrolled_name(Satellite(1, ["Ada", "Ben"]), ["Ada", "Benjamin"])
    assert not has_unenrolled_name(Satellite(1, ["ada"]), ["Ada", "Ben"])


def mix_with_background_speech(corpus, snr_db):
    """Return 10 s of an unknown speaker, with Ada `snr_db` louder from 3 s to 6 s."""
    background, command = corpus.get_speech("stranger", 10), corpus.get_speech("Ada", 3)
    mixture = background * command.std() / background.std() * 10 ** (-snr_db / 20)
    mixture[3 * RATE : 6 * RATE] += command
    return mixture


@pytest.mark.parametrize(("rate", "channels"), [(RATE, 1), (44_100, 2)])
def test_cut_other_voices_trims_background_speech(proxy, corpus, rate, channels):
    mixture = soxr.resample(mix_with_background_speech(corpus, 20), RATE, rate)
    audio, bytes_per_frame = encode_pcm(np.repeat(mixture, channels)), 2 * channels
    text = transcribe_audio(
        proxy.open_port(cut_other_voices=True), audio, rate=rate, channels=channels
    )
    forwarded = proxy.upstream.last_audio
    start, bytes_per_second = audio.index(forwarded), bytes_per_frame * rate
    assert text == compute_transcript(forwarded)
    assert start % bytes_per_frame == len(forwarded) % bytes_per_frame == 0
    assert 2.2 < start / bytes_per_second <= 3
    assert 6 <= (start + len(forwarded)) / bytes_per_second < 6.8
    transcribe_audio(proxy.open_port(), audio, rate=rate, channels=channels)
    trimmed_event, untrimmed_event = proxy.events
    assert trimmed_event.confidence > 0.7 > untrimmed_event.confidence


def test_cut_other_voices_trims_following_speaker(proxy, corpus):
    first, second = corpus.get_speech("Ada", 3), corpus.get_speech("stranger", 3)
    audio = encode_pcm(first, generate_silence(0.4), second * first.std() / second.std())
    assert transcribe_audio(proxy.open_port(allow="enrolled", cut_other_voices=True), audio)
    assert audio.startswith(proxy.upstream.last_audio)
    assert 3 <= len(proxy.upstream.last_audio) / 2 / RATE <= 3.5


@pytest.mark.parametrize("name", ["Ada", "Ben"])
@pytest.mark.parametrize("gains", [(1, 0.25), (0.25, 1)])
def test_cut_other_voices_keeps_the_quieter_half_of_a_command(proxy, corpus, name, gains):
    first, second = np.split(corpus.get_speech(name, 4), 2)
    audio = encode_pcm(gains[0] * first, generate_silence(0.3), gains[1] * second)
    port = proxy.open_port(cut_other_voices=True)
    assert transcribe_audio(port, audio) == compute_transcript(audio)


def test_cut_other_voices_forwards_clean_or_unscored_audio_unchanged(proxy, corpus, commands):
    port = proxy.open_port(cut_other_voices=True)
    cases = [(commands[name], {}) for name in ("Ada", "Ben", "stranger")]
    cases += [
        (4 * encode_pcm(mix_with_background_speech(corpus, 15)), {}),  # over MAX_SECONDS
        (encode_pcm(generate_silence(1)), {}),
        (b"", {}),
        (commands["Ada"], {"width": 3}),
    ]
    for audio, audio_format in cases:
        assert transcribe_audio(port, audio, **audio_format) == compute_transcript(audio)


def test_event_reports_level_and_speech_start_time(proxy, corpus):
    port = proxy.open_port()
    audio = np.concatenate((generate_silence(2), corpus.get_speech("Ada", 3)))
    request_time = time.time()
    transcribe_audio(port, encode_pcm(audio))
    response_time = time.time()
    transcribe_audio(port, encode_pcm(audio / 10))
    loud_event, quiet_event = proxy.events
    start_time = datetime.fromisoformat(loud_event.start_time).timestamp()
    assert request_time - 3.2 < start_time < response_time - 2.8
    assert loud_event.level_dbfs - quiet_event.level_dbfs == pytest.approx(20, abs=0.5)


def test_delayed_identification_scores_all_queued_audio(proxy, corpus):
    proxy.engine_gate.clear()
    threading.Timer(0.3, proxy.engine_gate.set).start()
    transcribe_audio(proxy.open_port(), encode_pcm(corpus.get_speech("Ada", 2.9)))
    assert proxy.events[0].end == 2.9


def test_info_lists_only_speech_to_text():
    with socket.socket() as client, socket.socket() as server:
        relay = Relay(client, server, "hall", Satellite(10301), None)
    info = {"asr": [{"name": "whisper"}], "tts": [{"name": "piper"}], "satellite": {"name": "pi"}}
    rewritten = relay._process_response(Message(Event("info", info), b""))
    assert read_event(io.BytesIO(rewritten)).data == {"asr": [{"name": "whisper via edgeid hall"}]}


def test_select_program_restores_upstream_program_name(proxy):
    with WyomingClient(proxy.open_port()) as client:
        client.send_message(Describe())
        [program] = Info.from_event(client.receive_event()).asr
        client.send_message(SelectProgram(program.name))
        wait_until(lambda: len(proxy.upstream.recent_events) == 2)
    assert program.name != proxy.upstream.recent_events[-1].data["name"] == "digest"
