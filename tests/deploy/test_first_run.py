"""A new user's first commands: the demo, and installation outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from edgeid.cli.demo import DEMO_AUDIO_DIRECTORY
from tests.support.corpus import SPEAKER_IDS, Corpus, build_bundle, collect_events
from tests.support.processes import Edgeid, require_programs

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def test_demo_identifies_enrolled_speakers_and_rejects_unknown_speaker(edgeid):
    final_lines = [line for line in edgeid("demo").stdout.splitlines() if "turn ends" in line]
    speakers = [line.split("turn ends")[1].split("(")[0].strip() for line in final_lines]
    assert speakers == ["Linda", "John", "no name", "Linda"]
    assert not edgeid.data.exists()


@pytest.mark.parametrize("name", SPEAKER_IDS)
def test_synthetic_corpus_speakers_are_identified(model, name):
    corpus = Corpus()
    enrollments = {speaker: corpus.get_enrollment(speaker) for speaker in ("Ada", "Ben")}
    events = collect_events(build_bundle(model, enrollments), [corpus.get_speech(name, 4)])
    predicted_speakers = {event.speaker for event in events if event.final}
    assert predicted_speakers == {name if name in enrollments else None}


def test_bench_reports_speed_and_memory(edgeid):
    [metrics] = edgeid.read_json("bench")
    assert metrics["real_time_factor"] > 0
    assert metrics["peak_memory_mb"] > 20


def test_large_libraries_are_imported_lazily(edgeid):
    edgeid.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    assert "numpy" not in edgeid("--help").stderr
    for engine in ("ivector", "fused"):
        edgeid.write_settings(engine=engine)
        lines = edgeid(
            "run", "--input", DEMO_AUDIO_DIRECTORY / "conversation.opus"
        ).stderr.splitlines()
        modules = {line.split("|")[-1].strip() for line in lines}
        assert "onnxruntime" not in modules
        assert not modules & {"huggingface_hub", "scipy", "sounddevice", "paho", "onnx", "torch"}


def build_wheel(source_directory):
    output_directory = source_directory.with_name("dist")
    subprocess.run([UV, "build", "--wheel", "-o", output_directory, source_directory], check=True)
    [wheel_path] = output_directory.glob("*.whl")
    return wheel_path


def create_git_repository(source_directory):
    """Commit `source_directory` to a new repository, and return its requirement URL."""
    require_programs("git")
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.com"
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *arguments], cwd=source_directory, check=True)
    return f"git+{source_directory.as_uri()}"


@pytest.mark.parametrize("create_requirement", [build_wheel, create_git_repository])
def test_installed_package_runs_outside_checkout(
    tmp_path, create_requirement, voices_directory, save_clip
):
    source_directory, bin_directory = tmp_path / "source", tmp_path / "bin"
    ignore = shutil.ignore_patterns(".git", ".venv", ".*_cache")
    shutil.copytree(ROOT, source_directory, ignore=ignore)
    subprocess.run(
        [UV, "tool", "install", "--python", sys.executable, create_requirement(source_directory)],
        env=os.environ | {"UV_TOOL_DIR": tmp_path / "tools", "UV_TOOL_BIN_DIR": bin_directory},
        check=True,
    )
    shutil.rmtree(source_directory)

    edgeid = Edgeid(tmp_path / "device", [bin_directory / "edgeid"])
    # Keep only the entry of tests/support/deprecations.py; any other could expose the checkout.
    edgeid.environment["PYTHONPATH"] = os.environ["PYTHONPATH"].split(os.pathsep)[0]
    edgeid("enroll", "--folder", voices_directory)
    assert edgeid.identify_speaker(save_clip("Ada")) == "Ada"
    assert "John (" in edgeid("demo").stdout  # without the `demo` extra, which adds the broker
    trainer_result = edgeid("train", prefix=[bin_directory / "edgeid-train"], succeeds=False)
    assert "[train]" in trainer_result.stderr
