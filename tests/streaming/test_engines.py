"""Engine selection, and the fallback when a system is missing or too slow."""

import os
import time

import numpy as np
import pytest

from edgeid.embedding.ivector import IvectorEmbedder
from edgeid.embedding.network import NetworkEmbedder
from edgeid.embedding.pretrained import PretrainedEmbedder
from tests.support.corpus import build_bundle, collect_events, encode_pcm, generate_silence


@pytest.fixture(scope="module")
def bundle(campplus_model, corpus):
    return build_bundle(
        campplus_model, {name: corpus.get_enrollment(name) for name in ("Ada", "Ben")}
    )


@pytest.fixture
def embedder_calls(bundle, monkeypatch):
    """The embedder's name for each call after `bundle` is built."""
    names = []

    def add_spy(method):
        return lambda self, chunk: names.append(self.name) or method(self, chunk)

    for embedder_class, method in (
        (IvectorEmbedder, IvectorEmbedder.embed_chunk),
        (NetworkEmbedder, NetworkEmbedder.embed_chunk),
        (PretrainedEmbedder, PretrainedEmbedder.embed_chunk),
    ):
        monkeypatch.setattr(embedder_class, method.__name__, add_spy(method))
    return names


def build_conversation(corpus):
    blocks = []
    for name, skip_seconds in ("Ada", 0), ("stranger", 0), ("Ben", 0), ("Ada", 10):
        blocks += corpus.get_speech(name, 10, skip_seconds), generate_silence(1)
    return blocks


@pytest.mark.parametrize(
    ("engine", "embedder_names"),
    [
        ("ivector", {"ivector"}),
        ("fused", {"ivector", "network"}),
        ("cascade", {"network", "campplus"}),
        ("neural", {"campplus"}),
    ],
)
def test_engine_identifies_speakers_using_only_its_embedders(
    bundle, embedder_calls, corpus, engine, embedder_names
):
    events = collect_events(bundle, build_conversation(corpus), engine)
    actual = {(round(event.start + 1) // 11, event.speaker) for event in events if event.speaker}
    expected = {(0, "Ada"), (2, "Ben"), (3, "Ada")}
    assert actual == expected or (engine == "ivector" and actual == expected - {(3, "Ada")})
    assert set(embedder_calls) == embedder_names


def test_default_cascade_rescores_minority_of_chunks(bundle, embedder_calls, corpus):
    collect_events(bundle, build_conversation(corpus))
    assert 0 < embedder_calls.count("campplus") < embedder_calls.count("network") / 3


def test_slow_engine_falls_back_and_logs_warning(
    bundle, embedder_calls, corpus, monkeypatch, caplog
):
    monkeypatch.setattr(time, "monotonic", lambda: 5.0 * embedder_calls.count("campplus"))
    blocks = np.array_split(corpus.get_speech("Ben", 15), 150)
    events = collect_events(bundle, blocks, "neural", is_live=True)
    assert "too slow for the neural engine" in caplog.text
    assert "Ben" in [event.speaker for event in events if event.start > 0.5]


def test_daemon_falls_back_and_reports_when_neural_model_is_removed(
    enrolled_device, broker, corpus, campplus_file
):
    broker.start()
    enrolled_device.write_settings(
        engine="cascade", mqtt={"url": broker.url}, microphone={"enabled": False}
    )
    subscriber, daemon = broker.subscribe(), enrolled_device.start("--input", "-")
    enrolled_device("model", "add", campplus_file)
    subscriber.wait_for_status(engine="cascade", engine_problem=None)
    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 4))) == "Ada"

    daemon.log.clear()
    enrolled_device("model", "remove")
    subscriber.wait_for_status(engine="fused")
    assert "model add" in subscriber.read_json("status")[-1]["engine_problem"]
    daemon.wait_for_log("falling back to the fused engine")
    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ben", 4))) == "Ben"
    assert "FAIL  engine" in enrolled_device("doctor", succeeds=False).stdout


def test_commands_fall_back_to_built_in_network_without_onnxruntime(
    edgeid, voices_directory, save_clip, campplus_file, tmp_path
):
    edgeid("enroll", "Ada", voices_directory / "Ada")
    edgeid("model", "add", campplus_file)
    (stub_directory := tmp_path / "stubs").mkdir()
    for library in ("onnx", "onnxruntime"):
        (stub_directory / f"{library}.py").write_text("raise ImportError")
    python_path = edgeid.environment.get("PYTHONPATH", "")
    edgeid.environment["PYTHONPATH"] = os.pathsep.join((str(stub_directory), python_path))

    edgeid("enroll", "Ben", voices_directory / "Ben")
    assert [speaker["usable"] for speaker in edgeid.read_json("voices")] == [True, True]
    assert edgeid.read_json("run", "--input", save_clip("Ben"))[0]["speaker"] == "Ben"
    edgeid("bundle", "build", "--voices", voices_directory, "--out", "house")
    assert edgeid.read_json("info", "house")[0]["systems"] == ["ivector", "network", "fused"]
    edgeid("forget", "Ada")

    edgeid.environment["PYTHONPATH"] = python_path  # Ben's CAM++ embeddings are then computed
    edgeid.write_settings(engine="neural")
    assert edgeid.identify_speaker(save_clip("Ben")) == "Ben"
