"""Validate output paths, and write the bundle that a command produces."""

from pathlib import Path

from edgeid.audio.files import find_speaker_directories
from edgeid.bundle import BUILT_IN_PATH
from edgeid.bundle.format import read_bundle, validate_bundle_output, write_bundle
from edgeid.cli.runner import print_enrollment_summary
from edgeid.fleet.workstation_state import remove_forgotten_speakers
from edgeid.operations.bundle_builder import build_speaker_bundle
from edgeid.scoring.model import Model
from edgeid.serialization.output_paths import validate_output_file
from edgeid.text import format_count


def validate_report_output(path: Path) -> None:
    validate_output_file(path, b"<!doctype html>", "an HTML report")


class BundleWriter:
    """Validates its inputs on construction, so that an error is reported before training."""

    def __init__(self, path: Path, voices_directory: Path | None, *, force: bool) -> None:
        validate_bundle_output(path)
        self._path = path
        self.speaker_files = find_speaker_directories(voices_directory) if voices_directory else {}
        if voices_directory:
            built_in_model = read_bundle(BUILT_IN_PATH).model
            build_speaker_bundle(built_in_model, self.speaker_files, lambda _: None, force=force)

    def write_model(self, model: Model) -> None:
        """Enroll `speaker_files` with `model`, and write both as one bundle."""
        bundle = build_speaker_bundle(
            model, self.speaker_files, print_enrollment_summary, force=True
        )
        bundle = remove_forgotten_speakers(bundle)
        write_bundle(bundle, self._path)
        megabytes = self._path.stat().st_size / 1e6
        voices = format_count(len(bundle.speakers), "voice")
        print(f"Wrote {self._path}: {megabytes:.1f} MB, {voices}.")
