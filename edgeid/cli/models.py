"""`edgeid model`, and the offer of CAM++ after a first enrollment."""

import sys
from argparse import Namespace
from pathlib import Path

from edgeid.bundle.format import read_model_file
from edgeid.bundle.networks import CAMPPLUS, NETWORK_FORMAT, build_pretrained_system
from edgeid.cli.runner import print_warnings
from edgeid.cli.terminal import ask_yes_no, is_interactive, show_progress
from edgeid.config.settings import get_data_directory, load_settings
from edgeid.errors import EdgeidError, format_error
from edgeid.operations.access import open_device
from edgeid.operations.campplus import CAMPPLUS_OFFER, download_campplus
from edgeid.operations.hardware import should_recommend_campplus
from edgeid.serialization.paths import path_exists
from edgeid.streaming.engine import choose_engine
from edgeid.text import format_count


def add_model(arguments: Namespace) -> None:
    install_model(arguments.model, arguments.calibration, force=arguments.force)


def install_model(
    name_or_file: str, calibration_file: Path | None = None, *, force: bool = False
) -> None:
    if name_or_file == CAMPPLUS:
        network = _download_with_progress()
    else:
        network = _import_model(Path(name_or_file), calibration_file)
    with open_device(get_data_directory()) as device:
        installed = device.add_network(network, force)
    print_warnings(installed.warnings)
    name = NETWORK_FORMAT.deserialize(network, "the model").embedder.name
    print(f"Now using {name}, with {format_count(installed.people, 'voice')}.")
    if (engine := load_settings().engine) in ("ivector", "fused"):
        print_warnings(
            [f"the settings have `engine: {engine}`; remove that line to use the neural model"]
        )


def offer_campplus() -> None:
    """Ask whether to add CAM++, if a user is at the terminal and this machine can run it."""
    if not is_interactive() or load_settings().engine is not None:
        return
    with open_device(get_data_directory()) as device:
        if not should_recommend_campplus(device.get_active_bundle().model):
            return
    print(f"\n{CAMPPLUS_OFFER}", file=sys.stderr)
    if not ask_yes_no("Add it now?", default=True):
        print(f"To add it later, run `edgeid model add {CAMPPLUS}`.", file=sys.stderr)
        return
    try:
        install_model(CAMPPLUS)
    except (EdgeidError, OSError) as error:  # the enrollment itself succeeded
        print_warnings([format_error(error)])


def list_models(_: Namespace) -> None:
    with open_device(get_data_directory()) as device:
        model = device.get_active_bundle().model
    engine, neural = choose_engine(model, load_settings().engine), model.get_system("neural")
    for system in model.systems:
        is_in_use = system is engine.first_pass_system or system is engine.rescoring_system
        state = f"in use, by the {engine.name} engine" if is_in_use else "installed"
        print(f"{system.embedder.name if system is neural else system.role:<12} {state}")
    if not neural or neural.embedder.name != CAMPPLUS:
        print(f"{CAMPPLUS:<12} not installed; `edgeid model add {CAMPPLUS}` downloads 28 MB")


def remove_model(arguments: Namespace) -> None:
    with open_device(get_data_directory()) as device:
        installed = device.remove_network(arguments.name, arguments.force)
    print_warnings(installed.warnings)
    print(f"Removed the neural model, and kept {format_count(installed.people, 'voice')}.")


def _download_with_progress() -> bytes:
    with show_progress("Downloading CAM++") as set_progress:
        return download_campplus(get_data_directory(), set_progress)


def _import_model(path: Path, calibration_file: Path | None) -> bytes:
    if not path_exists(path):
        raise EdgeidError(
            f"model {str(path)!r} is neither a file nor a known model name",
            hint=f"give an ONNX file, or {CAMPPLUS}",
            code="file_not_found",
        )
    name = path.stem.encode(errors="replace").decode()
    return NETWORK_FORMAT.serialize(
        build_pretrained_system(name, read_model_file(path), calibration_file)
    )
