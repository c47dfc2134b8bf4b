"""The offer of CAM++ after a first enrollment, against a local server."""

import os
import subprocess

import pytest

from tests.support.model_server import ModelServer


@pytest.fixture
def server(edgeid):
    with ModelServer(b"not a model") as server:
        server.attach(edgeid)
        yield server


def run_at_terminal(edgeid, typed, *arguments):
    """Return what the command wrote to standard error, which is a pseudoterminal."""
    controller, terminal = os.openpty()
    os.write(controller, typed.encode())
    with subprocess.Popen(
        [*edgeid.prefix, *arguments],
        env=edgeid.environment | {"TERM": "dumb"},
        stdin=terminal,
        stdout=subprocess.DEVNULL,
        stderr=terminal,
    ) as process:
        assert process.wait(120) == 0
    output = os.read(controller, 2**16).decode()
    os.close(controller)
    os.close(terminal)
    return output


def test_default_answer_installs_campplus(edgeid, voices_directory, campplus_file, save_clip):
    with ModelServer(campplus_file.read_bytes()) as server:
        server.attach(edgeid)
        server.drop_after_bytes = 20_000_000
        output = run_at_terminal(edgeid, "\n", "enroll", "Ada", voices_directory / "Ada")
    assert "28 MB" in output and "[Y/n]" in output
    assert len(server.requests) == 2
    assert "in use, by the cascade engine" in edgeid("model", "list").stdout
    assert edgeid.read_json("run", "--input", save_clip("Ada"))[-1]["speaker"] == "Ada"
    assert edgeid.read_json("identify", save_clip("stranger"))[0]["hint"] == "add_recording"


def test_declined_offer_downloads_nothing_and_is_not_repeated(edgeid, server, voices_directory):
    assert "later" in run_at_terminal(edgeid, "n\n", "enroll", "Ada", voices_directory / "Ada")
    assert "CAM++" not in run_at_terminal(edgeid, "\n", "enroll", "Ben", voices_directory / "Ben")
    assert server.requests == []


def test_nothing_is_downloaded_without_terminal(edgeid, server, voices_directory):
    assert "model add campplus" in edgeid("setup", "--yes", "--no-test").stdout
    edgeid("enroll", "Ada", voices_directory / "Ada")
    assert server.requests == []


def test_failed_download_keeps_enrollment_and_gives_manual_steps(edgeid, server, voices_directory):
    server.status = 404
    output = run_at_terminal(edgeid, "\n", "enroll", "Ada", voices_directory / "Ada")
    state = (edgeid.data / "state").read_bytes()
    for text in (output, edgeid.run_expecting_error("model", "add", "campplus")):
        assert "HTTP 404" in text and server.url in text and "edgeid model add FILE.onnx" in text
    assert (edgeid.data / "state").read_bytes() == state
    assert edgeid.list_names() == ["Ada"]
