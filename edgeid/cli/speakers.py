"""`edgeid voices`, `rename` and `forget`, on this device."""

import sys
from argparse import Namespace

from edgeid.cli.output import format_json, format_speaker_line
from edgeid.cli.runner import print_warnings
from edgeid.config.settings import get_data_directory
from edgeid.operations.access import open_device
from edgeid.operations.device import describe_orphans
from edgeid.speakers.names import clean_name


def list_speakers(arguments: Namespace) -> None:
    with open_device(get_data_directory()) as device:
        speakers = device.list_speakers()
        print_warnings(
            [str(describe_orphans(item)) for item in device.count_orphaned_recordings().items()]
        )
    if not speakers:
        print("Nobody is enrolled yet. Start with `edgeid enroll NAME`.", file=sys.stderr)
    for speaker in speakers:
        print(format_json(speaker) if arguments.json else format_speaker_line(speaker))


def forget_speaker(arguments: Namespace) -> None:
    with open_device(get_data_directory()) as device:
        device.forget_speaker(arguments.name, False)
    print(f"Forgot {clean_name(arguments.name)}: the voice and its recordings are erased.")


def rename_speaker(arguments: Namespace) -> None:
    with open_device(get_data_directory()) as device:
        device.rename_speaker(arguments.old, arguments.new)
    print(f"{clean_name(arguments.old)} is now {clean_name(arguments.new)}.")
