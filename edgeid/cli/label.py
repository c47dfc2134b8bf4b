"""`edgeid label`."""

from argparse import Namespace
from pathlib import Path

from edgeid.cli.inputs import create_recognizer, open_with_progress, resolve_input
from edgeid.cli.output import format_filename
from edgeid.cli.runner import print_error
from edgeid.cli.streams import is_output_an_empty_file
from edgeid.diarization.formats import BYTE_ORDER_MARK, FORMATS, as_csv, make_rttm_ids
from edgeid.errors import EdgeidError


def label_files(arguments: Namespace) -> bool:
    """An unreadable file does not stop the rest."""
    files, output_format = arguments.files, arguments.format
    if output_format == "srt" and len(files) > 1:
        raise EdgeidError(
            f"the srt format describes one recording, got {len(files)} files",
            hint="give one file at a time",
            code="invalid_argument",
        )
    recognizer, success_count = create_recognizer(), 0
    # RTTM references identify a recording by its stem.
    rttm_ids = make_rttm_ids({file: [Path(file).stem, file] for file in files})
    # A program that reads a pipe would take the mark for part of the first column's name.
    csv_prefix = BYTE_ORDER_MARK if output_format == "csv" and is_output_an_empty_file() else ""
    for file in files:
        source_name = rttm_ids[file] if output_format == "rttm" else format_filename(file)
        try:
            with open_with_progress(resolve_input(file)) as audio:
                labelling = recognizer.label(audio)
        except (EdgeidError, OSError) as error:
            print_error(error)
            continue
        if output_format == "csv":
            text = as_csv(labelling, source_name, header=not success_count)
            text = text if success_count else csv_prefix + text
        else:
            text = FORMATS[output_format](labelling, source_name)
        separator = "\n" if success_count and output_format == "table" else ""
        print(separator + text, end="", flush=True)
        success_count += 1
    return success_count < len(files)
