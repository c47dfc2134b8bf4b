"""`edgeid enroll`."""

import math
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from edgeid.audio.files import find_speaker_directories, stream_named_files
from edgeid.cli.inputs import create_recognizer
from edgeid.cli.models import offer_campplus
from edgeid.cli.runner import print_error, print_warnings
from edgeid.cli.terminal import ask_yes_no, is_interactive, show_progress
from edgeid.config.settings import get_data_directory
from edgeid.errors import ConfirmationRequiredError, EdgeidError, ErrorDetails, get_error_details
from edgeid.operations.access import open_device
from edgeid.operations.device import Device
from edgeid.operations.enrollment_batches import enroll_in_batches, split_into_clips
from edgeid.operations.results import EnrollmentResult, RejectedEnrollment
from edgeid.speakers.enrollment import ENROLLMENT_TEXT, TARGET_SECONDS, Clip
from edgeid.speakers.names import clean_name


def enroll_speakers(arguments: Namespace) -> bool:
    _validate_arguments(arguments)
    name = None if arguments.folder else clean_name(arguments.name)
    has_failed = False
    clips = _select_clips(arguments)  # --label opens the device, so this comes first
    with open_device(get_data_directory()) as device:
        was_empty = not device.list_speakers()
        if name is None:
            has_failed = _enroll_directory(device, arguments.folder, arguments.force)
        elif arguments.files:
            _print_result(_enroll_clips(device, name, clips, arguments.force))
        else:
            _print_result(_enroll_from_microphone(device, name, arguments.force))
        is_first_enrollment = was_empty and bool(device.list_speakers())
    if is_first_enrollment:
        offer_campplus()
    return has_failed


def _validate_arguments(arguments: Namespace) -> None:
    if (arguments.name is None) == (arguments.folder is None):
        raise EdgeidError(
            "expected either a name or a directory of speakers",
            hint="run `edgeid enroll NAME [FILE...]` or `edgeid enroll --folder DIR`",
            code="invalid_argument",
        )
    if (arguments.range, arguments.label) != (None, None) and len(arguments.files) != 1:
        raise EdgeidError(
            f"a range or a label selects from one recording, got {len(arguments.files)}",
            hint="give exactly one file with --range or --label",
            code="invalid_argument",
        )


def _select_clips(arguments: Namespace) -> Iterator[Clip]:
    if arguments.range is None and arguments.label is None:
        return split_into_clips(stream_named_files(arguments.files))
    recognizer = create_recognizer()
    return recognizer.read_clips(*arguments.files, range=arguments.range, label=arguments.label)


def _enroll_directory(device: Device, directory: Path, force: bool) -> bool:
    """Return whether any speaker failed. One failure does not stop the others."""
    has_failed = False
    for name, files in find_speaker_directories(directory).items():
        try:
            clips = split_into_clips(stream_named_files(files))
            _print_result(_enroll_clips(device, clean_name(name), clips, force))
        except (EdgeidError, OSError) as error:
            print_error(error)
            has_failed = True
    return has_failed


def _enroll_clips(
    device: Device, name: str, clips: Iterable[Clip], force: bool
) -> EnrollmentResult:
    def enroll_batch(batch: list[Clip]) -> EnrollmentResult:
        try:
            return device.enroll_speaker(name, batch, force)
        except ConfirmationRequiredError as error:
            return _confirm_enrollment(device, name, batch, get_error_details(error))

    return enroll_in_batches(clips, enroll_batch)


def _enroll_from_microphone(device: Device, name: str, force: bool) -> EnrollmentResult:
    updates = device.enroll_from_microphone(name, force)
    update = next(updates)  # the microphone is now open
    print(f"{name}, speak from where you usually will. For example:", file=sys.stderr)
    print(f"\n{ENROLLMENT_TEXT}\n", file=sys.stderr)
    with show_progress(name, "{task.completed:.0f} of {task.total} s of speech") as set_progress:
        while isinstance(speech_seconds := update, float):
            set_progress(speech_seconds, TARGET_SECONDS)
            update = next(updates)
            if isinstance(update, float) and update > speech_seconds and not sys.stderr.isatty():
                print(f"{update:.0f} of {TARGET_SECONDS} s of speech", file=sys.stderr)
    if isinstance(update, RejectedEnrollment):
        return _confirm_enrollment(device, name, [update.clip], update.error)
    assert isinstance(update, EnrollmentResult)
    return update


def _confirm_enrollment(
    device: Device, name: str, clips: list[Clip], rejection: ErrorDetails
) -> EnrollmentResult:
    """Ask whether to enroll audio that failed validation. Without a terminal, refuse it."""
    if not is_interactive():
        hint = f"{rejection.hint}, or add --force"
        raise ConfirmationRequiredError(rejection.message, hint, rejection.code)
    print(f"Wait: {rejection}.", file=sys.stderr)
    if not ask_yes_no(f"Save it as {name} anyway?", default=False):
        raise ConfirmationRequiredError(
            f"that audio was not added to {name}", rejection.hint, "cancelled"
        )
    return device.enroll_speaker(name, clips, True)


def _print_result(result: EnrollmentResult) -> None:
    print_warnings(result.warnings)
    name, added_seconds, total_seconds = result.name, result.added_seconds, result.total_seconds
    if math.isclose(added_seconds, total_seconds):
        print(f"Enrolled {name} from {total_seconds:.0f} s of speech.")
    else:
        print(
            f"Added {added_seconds:.0f} s of speech to {name}, who now has {total_seconds:.0f} s."
        )
