"""Helpers for tests that call a `Device` in process."""

from edgeid.operations.device import Device
from edgeid.speakers.enrollment import Clip, quantize_samples
from edgeid.storage.data_directory import DataDirectory
from edgeid.storage.recovery import replace_lost_state


def load_device(directory) -> Device:
    directory.mkdir(exist_ok=True)
    return Device(DataDirectory(directory), iter)


def recover_device(directory) -> Device:
    """Do what `edgeid recover` does."""
    replace_lost_state(DataDirectory(directory))
    device = load_device(directory)
    device.recover_recordings()
    return device


def contains_vector(directory, vector):
    files = (path for path in directory.rglob("*") if path.is_file())
    return any(vector.tobytes() in path.read_bytes() for path in files)


def make_clips(*signals):
    return [Clip("clip", quantize_samples(signal)) for signal in signals]


def get_speech_seconds(device: Device):
    return {speaker.name: speaker.seconds for speaker in device.list_speakers() if speaker.usable}


def install_bundle(device: Device, data):
    return device.install_bundle(data, "bundle", False, [])
