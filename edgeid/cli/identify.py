"""`edgeid identify`."""

from argparse import Namespace

from msgspec.structs import asdict

from edgeid.cli.inputs import STDIN_ARGUMENT, create_recognizer, resolve_input
from edgeid.cli.output import format_filename, format_json, format_result_with_hint
from edgeid.cli.runner import print_error
from edgeid.errors import EdgeidError, format_error
from edgeid.streaming.events import Identity

_UNREADABLE_FIELDS = asdict(Identity(None, 0, None, {})) | {"reason": "unreadable"}


def identify_files(arguments: Namespace) -> bool:
    """An unreadable file does not stop the rest, and still gets its line of JSON."""
    recognizer, has_failed = create_recognizer(), False
    for file in arguments.files:
        filename = format_filename(file)
        try:
            identity = recognizer.identify(resolve_input(file))
        except (EdgeidError, OSError) as error:
            print_error(error)
            has_failed = True
            if arguments.json:
                print(
                    format_json(
                        {"file": filename, **_UNREADABLE_FIELDS, "error": format_error(error)}
                    )
                )
            continue
        if arguments.json:
            print(format_json({"file": filename, **asdict(identity)}))
        else:
            enroll_argument = "FILE" if file == STDIN_ARGUMENT else filename
            print(f"{filename}: {format_result_with_hint(identity, enroll_argument)}")
    return has_failed
