from pkgutil import resolve_name

import pytest

from edgeid.errors import EdgeidError
from edgeid_trainer.cli.main import build_parser


def run_command(command_line):
    arguments = build_parser().parse_args(command_line.split())
    resolve_name(arguments.handler)(arguments)


@pytest.mark.parametrize(
    "command_line",
    [
        "train corpus --out {path}",
        "calibrate network.onnx corpus --out {path}",
        "adapt built-in corpus --out {path}",
        "evaluate built-in corpus --report {path}",
    ],
)
def test_command_rejects_invalid_output_before_reading_corpus(tmp_path, command_line):
    with pytest.raises(EdgeidError, match="missing does not exist"):
        run_command(command_line.format(path=tmp_path / "missing/output"))
    (recording_path := tmp_path / "take.wav").write_bytes(b"RIFF")
    with pytest.raises(EdgeidError, match=r"take\.wav: it exists and is not a"):
        run_command(command_line.format(path=recording_path))


@pytest.mark.parametrize("file_name", ["results.csv", "report.html"])
def test_study_rejects_unrelated_output_file_before_reading_manifest(tmp_path, file_name):
    (tmp_path / file_name).write_text("path,speaker")
    with pytest.raises(EdgeidError, match=f"{file_name}: it exists"):
        run_command(f"study manifest.csv --out {tmp_path}")


@pytest.mark.parametrize("seconds", [0.5, 61])
def test_evaluate_rejects_clip_duration_out_of_range(seconds):
    with pytest.raises(EdgeidError, match=f"from 1 to 60 s, got {seconds}"):
        run_command(f"evaluate built-in corpus --seconds {seconds}")


@pytest.mark.parametrize("jobs", ["0", "two"])
def test_parser_rejects_invalid_job_count(capsys, jobs):
    with pytest.raises(SystemExit):
        run_command(f"study manifest.csv --out output --jobs {jobs}")
    assert f"--jobs: expected an integer >= 1, got '{jobs}'" in capsys.readouterr().err
