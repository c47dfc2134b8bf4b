import shutil

import pytest

from edgeid.audio.files import find_speaker_directories
from edgeid.bundle.format import BUNDLE_FORMAT
from edgeid.operations.bundle_builder import build_speaker_bundle
from edgeid.operations.device import Device
from tests.operations.devices import load_device, make_clips


@pytest.fixture
def data_directory(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def device(data_directory, corpus) -> Device:
    """A device with Ada enrolled."""
    device = load_device(data_directory)
    device.enroll_speaker("Ada", make_clips(corpus.get_enrollment("Ada")), False)
    return device


@pytest.fixture
def build_bundle(model):
    """A function that serializes a bundle of the speakers in a directory."""
    return lambda directory: BUNDLE_FORMAT.serialize(
        build_speaker_bundle(
            model, find_speaker_directories(directory), lambda _: None, force=False
        )
    )


@pytest.fixture
def export_directory(device, data_directory, tmp_path):
    return shutil.copytree(data_directory / "recordings", tmp_path / "export")
