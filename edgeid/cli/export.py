"""`edgeid export`, from this device."""

from argparse import Namespace
from pathlib import Path

from edgeid.cli.runner import print_error, print_warnings
from edgeid.config.settings import get_data_directory, load_settings
from edgeid.errors import EdgeidError
from edgeid.operations.access import open_device
from edgeid.operations.export import export_device
from edgeid.text import format_count


def export_recordings(arguments: Namespace) -> bool:
    path, device_name = arguments.folder, load_settings().device
    validate_export_path(path)
    with open_device(get_data_directory()) as device:
        result = export_device(device, device_name, path, arguments.names)
    print_warnings(result.warnings)
    for error in result.errors:
        print_error(error)
    if result.removed_count:
        recordings = format_count(result.removed_count, "recording")
        print(f"Removed {recordings} that this device no longer has.")
    if result.speaker_count and not result.errors:
        voices = format_count(result.speaker_count, "voice")
        print(f"Exported {voices}, for `edgeid bundle build --voices {path}`.")
    return bool(result.errors)


def validate_export_path(path: Path) -> None:
    """An export deletes stale files, which must never be a device's own recordings."""
    if path.resolve().is_relative_to((get_data_directory() / "recordings").resolve()):
        raise EdgeidError(
            f"cannot export into {path}: it holds this device's own recordings",
            hint="choose another directory",
            code="invalid_argument",
        )
