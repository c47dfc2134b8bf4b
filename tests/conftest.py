import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from msgspec.structs import replace

from edgeid.bundle import BUILT_IN_PATH
from edgeid.bundle.embedding_space import compute_embedding_space_id
from edgeid.bundle.format import Bundle, read_bundle, write_bundle
from edgeid.bundle.networks import build_pretrained_system
from tests.support.corpus import NEEDS_CORPUS, Corpus
from tests.support.processes import Broker, Edgeid, SoundServer, find_free_port, require_programs

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"nothing may skip in CI: {report.longrepr}"
    return report


def pytest_collection_modifyitems(items):
    """Start the trainer's tests first: they are long, and would end with a core idle."""
    items.sort(key=lambda item: not item.nodeid.startswith("tests/trainer/"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_speech") and not os.environ.get("EDGEID_CORPUS"):
        pytest.skip(NEEDS_CORPUS)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def corpus():
    """A test skips if it needs more than the synthetic voices: `corpus.path`, or `real_speech`."""
    directory = os.environ.get("EDGEID_CORPUS")
    return Corpus(Path(directory).absolute() if directory else None)


@pytest.fixture(scope="session")
def model():
    return read_bundle(BUILT_IN_PATH).model


@pytest.fixture(scope="session")
def campplus_file():
    if not (file := os.environ.get("EDGEID_CAMPPLUS")):
        pytest.skip("set EDGEID_CAMPPLUS to an ONNX file of CAM++")
    return Path(file).absolute()


@pytest.fixture(scope="session")
def campplus_model(model, campplus_file):
    return model.replace_system(build_pretrained_system("campplus", campplus_file.read_bytes()))


@pytest.fixture(scope="session")
def voices_directory(corpus, tmp_path_factory):
    """A directory with 20 s each of Ada and Ben."""
    directory = tmp_path_factory.mktemp("voices")
    for name in ("Ada", "Ben"):
        corpus.save_audio(directory / name / "enrol.wav", corpus.get_enrollment(name))
    return directory


@pytest.fixture
def edgeid(tmp_path):
    """The command, on an empty data directory."""
    with Edgeid(tmp_path / "device") as command:
        yield command


@pytest.fixture(scope="session")
def enrolled_data_directory(voices_directory, tmp_path_factory):
    with Edgeid(tmp_path_factory.mktemp("template")) as command:
        command("enroll", "--folder", voices_directory)
        return command.data


@pytest.fixture
def enrolled_device(edgeid, enrolled_data_directory):
    """The command, with Ada and Ben enrolled."""
    shutil.copytree(enrolled_data_directory, edgeid.data, dirs_exist_ok=True)
    return edgeid


@pytest.fixture
def save_clip(corpus, tmp_path):
    """A function that saves speech from another session than the speaker's enrollment."""
    return lambda name, seconds=5: corpus.save_audio(
        tmp_path / f"{name}-{seconds}.wav", corpus.get_speech(name, seconds)
    )


@pytest.fixture
def broker(tmp_path):
    require_programs("mosquitto", "mosquitto_passwd", "openssl")
    with Broker(tmp_path / "broker") as mosquitto:
        yield mosquitto


@pytest.fixture
def sound_server(edgeid):
    require_programs("pulseaudio", "pactl", "paplay")
    with SoundServer() as server:
        edgeid.environment |= server.environment
        yield server


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("needs root, to mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.fixture
def other_model_path(model, tmp_path):
    """A bundle with other embedding spaces: the built-in model with its projections negated."""

    def negate_projection(system):
        backend = system.backend
        projection = replace(backend.projection, matrix=-backend.projection.matrix)
        backend = replace(backend, projection=projection, cohort=-backend.cohort)
        return replace(
            system,
            embedding_space_id=compute_embedding_space_id(system.embedding_space_id, projection),
            backend=backend,
        )

    other = replace(model, systems=list(map(negate_projection, model.systems)))
    write_bundle(Bundle(other), tmp_path / "other.edgeid")
    return tmp_path / "other.edgeid"


@pytest.fixture
def start_page(enrolled_device):
    """A function that starts the daemon with its page, and returns it and the page's URL."""

    def start_daemon(*arguments, page=None, **settings):
        enrolled_device.write_settings(
            page={"enabled": True, "port": find_free_port()} | (page or {}), **settings
        )
        daemon = enrolled_device.start(*arguments)
        daemon.wait_for_log("the page is on")
        return daemon, enrolled_device("page").stdout.strip()

    return start_daemon
