"""Downloads and installs CAM++. Apart from the broker, this is edgeid's only outgoing traffic."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from edgeid.bundle.networks import CAMPPLUS, NETWORK_FORMAT, build_pretrained_system
from edgeid.embedding.onnx_runtime import MissingRuntimeError
from edgeid.errors import EdgeidError
from edgeid.net.download import HubFile, download_file
from edgeid.operations.device import Device
from edgeid.operations.results import InstallResult

CAMPPLUS_FILE = HubFile(
    repository="csukuangfj/speaker-embedding-models",
    revision="0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    filename="3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    size_bytes=28_281_164,
    sha256="aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
)
CAMPPLUS_OFFER = (
    "CAM++ is a 28 MB download from Hugging Face that misses about half as many names "
    "as the built-in model, or fewer, and runs on this device."
)
_PARTIAL_FILENAME = "campplus.download"


def install_campplus(
    device: Device, data_directory: Path, on_progress: Callable[[int, int], None]
) -> InstallResult:
    return device.add_network(download_campplus(data_directory, on_progress), False)


def download_campplus(data_directory: Path, on_progress: Callable[[int, int], None]) -> bytes:
    """Return CAM++, serialized for `Device.add_network`.

    `on_progress` gets the downloaded and the total number of bytes.
    """
    if not find_spec("onnxruntime"):
        raise MissingRuntimeError
    data_directory.mkdir(0o700, parents=True, exist_ok=True)
    try:
        onnx = download_file(
            CAMPPLUS_FILE,
            data_directory / _PARTIAL_FILENAME,
            lambda byte_count: on_progress(byte_count, CAMPPLUS_FILE.size_bytes),
        )
    except EdgeidError as error:
        raise EdgeidError(
            f"CAM++ was not added: {error.message}",
            hint=f"{error.hint}, or save {CAMPPLUS_FILE.url} by other means "
            "and run `edgeid model add FILE.onnx`",
            code=error.code,
        ) from None
    return NETWORK_FORMAT.serialize(build_pretrained_system(CAMPPLUS, onnx))
