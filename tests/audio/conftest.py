import subprocess

import pytest

from edgeid import Recognizer
from tests.support.processes import require_programs


@pytest.fixture(scope="package")
def recognizer(voices_directory, tmp_path_factory):
    recognizer = Recognizer(tmp_path_factory.mktemp("data"))
    for name in ("Ada", "Ben"):
        recognizer.enroll(name, voices_directory / name / "enrol.wav")
    return recognizer


@pytest.fixture
def transcode_file():
    require_programs("ffmpeg")

    def run_ffmpeg(input_path, output_name, options=""):
        output_path = input_path.with_name(output_name)
        command = ["ffmpeg", "-v", "error", "-i", input_path, *options.split(), output_path]
        subprocess.run(command, check=True)
        return output_path

    return run_ffmpeg
