"""Input at or beyond a limit, or malformed, under limits on memory and CPU time."""

import copy
import hashlib
import re
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path

import msgspec
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from msgspec.structs import replace

from edgeid import EdgeidError
from edgeid.audio.files import read_file
from edgeid.bundle import BUILT_IN_PATH
from edgeid.bundle.format import BUNDLE_FORMAT, MAX_BUNDLE_BYTES, load_and_test_bundle, read_bundle
from edgeid.bundle.schema import MAX_SPEAKERS
from edgeid.cli.demo import DEMO_AUDIO_DIRECTORY
from edgeid.http.actions import MAX_UPLOAD_BYTES
from edgeid.speakers.speaker_model import EmbeddedRecording, SpeakerModel
from edgeid.wyoming.proxy import MAX_CONNECTIONS
from tests.support.corpus import RATE, collect_events, encode_pcm
from tests.support.mutation import generate_mutations
from tests.support.processes import find_free_port, post_action, require_programs, wait_until
from tests.support.wyoming import FakeSpeechToTextServer, compute_transcript, transcribe_audio

LIMITED_COMMAND = ["prlimit", "--as=700000000", "--cpu=10", sys.executable, "-m", "edgeid"]
SPEECH = read_file(DEMO_AUDIO_DIRECTORY / "conversation.opus")[:48_000]


def build_bundle_fields():
    bundle = read_bundle(BUILT_IN_PATH)
    embeddings = {
        system.embedding_space_id: system.backend.cohort[0].astype(np.float32)
        for system in bundle.model.systems
    }
    speaker = SpeakerModel.from_recordings(
        "Ada", [EmbeddedRecording("0" * 16, 20.0, embeddings, 200, bytes(8))]
    )
    return msgspec.msgpack.decode(BUNDLE_FORMAT.serialize(replace(bundle, speakers=[speaker]))[40:])


def add_header(body):
    return BUILT_IN_PATH.read_bytes()[:8] + hashlib.sha256(body).digest() + body


def encode_zeros(*shape):
    return {"dtype": "<f2", "shape": shape, "data": bytes(2 * int(np.prod(shape)))}


def generate_oversized_bundles():
    def replace_field(path, value):
        *parent_keys, last_key = path
        tree = branch = copy.deepcopy(build_bundle_fields())
        for key in parent_keys:
            branch = branch[key]
        branch[last_key] = value
        return add_header(msgspec.msgpack.encode(tree))

    backend, speaker = ("systems", 0, "backend"), build_bundle_fields()["voices"][0]
    yield replace_field(("embedders", 0, "subspaces", 0, "variability"), encode_zeros(1, 1, 10**6))
    yield replace_field((*backend, "projection", "centre"), encode_zeros(10**6, 1, 1))
    yield replace_field((*backend, "cohort"), encode_zeros(10**12, 0))
    yield replace_field(("vad", "biases", 0), encode_zeros(10**6, 1, 1))
    speaker["recordings"][0]["vectors"] = {}
    yield replace_field(("voices",), [speaker] * (MAX_SPEAKERS + 1))
    yield add_header(b"\x81\xa6voices\xdd\xff\xff\xff\xff")  # declares four billion speakers
    yield add_header(b"\x81\xa1x" + b"\x91" * 1_000_000)


def test_oversized_bundles_are_rejected_within_resource_limits(enrolled_device, tmp_path):
    require_programs("prlimit")
    for data in generate_oversized_bundles():
        (tmp_path / "bundle").write_bytes(data)
        result = enrolled_device(
            "bundle", "install", tmp_path / "bundle", succeeds=False, prefix=LIMITED_COMMAND
        )
        [line] = result.stderr.splitlines()
        assert "malformed" in line or "of shape" in line
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(100 * MAX_BUNDLE_BYTES)
    for path, expected_text in {
        tmp_path / "huge": "over the limit",
        "/dev/zero": "regular file",
    }.items():
        assert (
            expected_text
            in enrolled_device("info", path, succeeds=False, prefix=LIMITED_COMMAND).stderr
        )
    assert len(enrolled_device("voices", prefix=LIMITED_COMMAND).stdout.splitlines()) == 2


def test_daemon_serves_concurrent_maximum_size_requests(
    start_page, enrolled_device, corpus, tmp_path
):
    upstream, port = enrolled_device.enter_context(FakeSpeechToTextServer()), find_free_port()
    satellites = {"speech_to_text": upstream.url, "ports": {"hall": port}}
    daemon, address = start_page("--input", "-", satellites=satellites)
    # This limit includes 8 MB of unused stack per thread, so the real peak is checked below.
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (1_000_000_000,) * 2)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_CPU, (60, 60))
    speech = corpus.get_speech("Ben", 20)
    wav = corpus.save_audio(tmp_path / "a.wav", np.resize(speech, 599 * RATE), subtype="PCM_32")
    upload = {"name": "a.wav", "data": wav.read_bytes().ljust(MAX_UPLOAD_BYTES, b"\0")}
    command = encode_pcm(np.resize(speech, 200 * RATE))
    ben_id = post_action(address, "get_device_state")[1]["speakers"][1]["id"]
    enrollment_request = {"name": "Ben", "speaker_id": ben_id, "files": [upload]}
    with ThreadPoolExecutor(16) as pool:
        analysis = pool.submit(
            post_action, address, "analyze_recording", upload | {"data": wav.read_bytes()}
        )
        enrollment = pool.submit(post_action, address, "enroll_speaker", enrollment_request)
        transcripts = set(pool.map(transcribe_audio, [port] * MAX_CONNECTIONS, repeat(command)))
    assert transcripts == {compute_transcript(command)}
    assert analysis.result()[0] == enrollment.result()[0] == 200, enrollment.result()
    assert analysis.result()[1]["diarization"]["seconds"] == 599
    assert "first 5 minutes" in enrollment.result()[1]["warnings"][0]
    wait_until(lambda: len(daemon.final_events) == MAX_CONNECTIONS)
    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 4))) == "Ada"
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) < 400_000


@contextmanager
def limit_address_space():
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Generating overly large")
@settings(max_examples=150)
@given(generate_mutations(build_bundle_fields()))
def test_mutated_bundle_is_rejected_or_usable(body):
    with limit_address_space():
        try:
            bundle = load_and_test_bundle(add_header(body), "bundle")
        except EdgeidError as error:
            assert "memory" not in str(error)
            return
        speakers = [
            speaker for speaker in bundle.speakers if speaker.is_compatible_with(bundle.model)
        ]
        events = collect_events(replace(bundle, speakers=speakers), [SPEECH])
        assert all(0 <= event.confidence <= 1 for event in events)
