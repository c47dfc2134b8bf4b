"""`edgeid recordings`, `undo` and `recover`, on this device."""

from argparse import Namespace
from datetime import datetime

from edgeid.cli.output import format_json
from edgeid.cli.runner import print_warnings
from edgeid.config.settings import get_data_directory
from edgeid.operations.access import open_device
from edgeid.operations.results import RecordingInfo, RemovalResult
from edgeid.storage.data_directory import DataDirectory
from edgeid.storage.recovery import replace_lost_state
from edgeid.text import format_count


def manage_recordings(arguments: Namespace) -> None:
    with open_device(get_data_directory()) as device:
        if arguments.remove:
            _print_removal(
                device.remove_recordings(arguments.name, arguments.remove), as_json=arguments.json
            )
            return
        for recording in device.list_recordings(arguments.name):
            print(format_json(recording) if arguments.json else _format_recording_line(recording))


def undo_addition(arguments: Namespace) -> None:
    with open_device(get_data_directory()) as device:
        _print_removal(device.undo_enrollment(arguments.name), as_json=False)


def recover_recordings(_: Namespace) -> None:
    def replace_state(directory: DataDirectory) -> None:
        if replace_lost_state(directory):
            warning = "the state file was missing or damaged, and has been rebuilt"
            if directory.read_tombstone_copy() is None:
                warning += "; if anyone was forgotten, forget them again: no tombstones were found"
            print_warnings([warning])

    with open_device(get_data_directory(), replace_state) as device:
        names = device.recover_recordings()
        print_warnings(list(map(str, device.check_recordings())))
    print(f"Recovered recordings of {', '.join(names)}." if names else "No recording was lost.")


def _print_removal(result: RemovalResult, *, as_json: bool) -> None:
    print_warnings(result.warnings)
    if as_json:
        print(format_json(result))
        return
    print(
        f"Removed {format_count(len(result.recordings), 'recording')} from {result.name}, "
        f"who now has {result.total_seconds:.0f} s of speech:"
    )
    for recording in result.recordings:
        print(_format_recording_line(recording))


def _format_recording_line(recording: RecordingInfo) -> str:
    line = f"{recording.id} {recording.seconds:5.0f} s of speech, from the {recording.source}"
    if recording.added:
        line += f", added {datetime.fromtimestamp(recording.added):%Y-%m-%d %H:%M}"
    return line
