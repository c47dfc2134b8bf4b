"""`edgeid info` and `edgeid bundle`."""

from argparse import Namespace

from edgeid.audio.files import find_speaker_directories
from edgeid.bundle.format import (
    BUNDLE_FORMAT,
    load_and_test_bundle,
    read_bundle,
    read_model_file,
    validate_bundle_output,
    write_bundle,
)
from edgeid.cli.output import format_json
from edgeid.cli.runner import print_enrollment_summary, print_warnings
from edgeid.config.settings import get_data_directory
from edgeid.embedding.ivector import IvectorEmbedder
from edgeid.fleet.workstation_state import remove_forgotten_speakers
from edgeid.operations.access import open_device
from edgeid.operations.bundle_builder import build_speaker_bundle
from edgeid.operations.results import InstallResult
from edgeid.serialization.file_format import get_content_id, get_format_version
from edgeid.streaming.engine import choose_engine
from edgeid.text import format_count


def describe_bundle(arguments: Namespace) -> None:
    if arguments.bundle:
        data = read_model_file(arguments.bundle)
        bundle, bundle_id = load_and_test_bundle(data, str(arguments.bundle)), get_content_id(data)
    else:
        with open_device(get_data_directory()) as device:
            bundle, bundle_id = device.get_active_bundle(), device.get_bundle_id()
    model, front_end = bundle.model, bundle.model.front_end
    ivector_system, neural = model.systems[0], model.get_system("neural")
    assert isinstance(ivector_system.embedder, IvectorEmbedder)
    gaussian_count, feature_count, rank = ivector_system.embedder.subspaces[0].variability.shape
    properties = {
        "bundle": bundle_id,
        "format": get_format_version(data) if arguments.bundle else BUNDLE_FORMAT.version,
        "systems": [system.role for system in model.systems],
        "frames": f"{front_end.window_ms} ms every {front_end.hop_ms} ms, {front_end.bands} bands",
        "features": feature_count,
        "gaussians": gaussian_count,
        "rank": rank,
        "spaces": [subspace.kind for subspace in ivector_system.embedder.subspaces],
        "dimensions": ivector_system.backend.size,
        "normalisation": ivector_system.backend.normalization,
        "cohort": len(ivector_system.backend.cohort),
        "min_confidence": choose_engine(model).rescoring_system.calibration.min_confidence,
        "space": ivector_system.embedding_space_id,
        "neural": neural.embedder.name if neural else None,
        "voices": [voice.name for voice in bundle.speakers],
        "description": model.description,
        "trained_by": [
            f"{run.version} ({run.commit or 'installed'})" for run in model.training_runs
        ],
    }
    if arguments.json:
        print(format_json(properties | {"training_runs": model.training_runs}))
        return
    for name, value in properties.items():
        print(f"{name:<16}{(', '.join(value) if isinstance(value, list) else value) or 'none'}")


def build_bundle(arguments: Namespace) -> None:
    validate_bundle_output(arguments.out)
    files_by_name = find_speaker_directories(arguments.voices)
    if arguments.model:
        model = read_bundle(arguments.model).model
    else:
        with open_device(get_data_directory()) as device:
            model = device.get_active_bundle().model
    bundle = build_speaker_bundle(
        model, files_by_name, print_enrollment_summary, force=arguments.force
    )
    write_bundle(bundle := remove_forgotten_speakers(bundle, arguments.restore), arguments.out)
    print(f"Wrote {arguments.out} with {format_count(len(bundle.speakers), 'voice')}.")


def install_bundle(arguments: Namespace) -> None:
    data = read_model_file(arguments.bundle)
    with open_device(get_data_directory()) as device:
        _print_installed(
            device.install_bundle(data, str(arguments.bundle), arguments.force, arguments.restore)
        )


def roll_back_bundle(arguments: Namespace) -> None:
    with open_device(get_data_directory()) as device:
        _print_installed(device.roll_back_bundle(arguments.force))


def _print_installed(installed: InstallResult) -> None:
    print_warnings(installed.warnings)
    changes = "".join(f"; {change}" for change in installed.changes)
    voices = format_count(installed.people, "voice")
    print(f"Now using bundle {installed.bundle}, with {voices}{changes}.")
