import fcntl

import numpy as np
import pytest

from edgeid import EdgeidError
from edgeid.net.download import HubFile, download_file
from tests.support.model_server import ModelServer

DATA = np.random.default_rng(0).bytes(700_000)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)  # the library's delay between retries
    with ModelServer(DATA) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server


@pytest.fixture
def partial_path(tmp_path):
    return tmp_path / "model.download"


@pytest.fixture
def download(server, partial_path):
    file = HubFile("owner/models", "main", "model.onnx", len(DATA), server.sha256)
    return lambda on_progress=lambda _: None: download_file(file, partial_path, on_progress)


def get_ranges(server):
    return [headers["Range"] for _, headers in server.requests]


def test_download_resumes_after_each_dropped_connection(server, download, partial_path):
    server.drop_after_bytes, progress = 2**18, []
    assert download(progress.append) == DATA
    assert get_ranges(server) == [None, f"bytes={2**18}-", f"bytes={2**19}-"]
    assert progress == sorted(progress) and progress[-1] == len(DATA)
    assert not partial_path.exists()


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_download_resumes_after_interrupted_run(server, download, supports_ranges):
    def interrupt_download(byte_count):
        if byte_count >= 2**18:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        download(interrupt_download)
    server.supports_ranges = supports_ranges
    assert download() == DATA
    assert get_ranges(server) == [None, f"bytes={2**18}-"]


def test_download_uses_proxy_and_sends_no_token(server, download, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "http://hub.invalid")
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("HF_TOKEN", "secret")
    assert download() == DATA
    [(path, headers)] = server.requests
    assert path == "http://hub.invalid/owner/models/resolve/main/model.onnx"
    assert "secret" not in str(headers)


@pytest.mark.parametrize("served", [DATA[::-1], DATA[:-1], DATA + b"x"], ids=len)
def test_wrong_content_is_rejected_and_discarded(server, download, served):
    server.data = served
    with pytest.raises(EdgeidError) as raised:
        download()
    assert raised.value.code == "checksum_mismatch"
    server.data = DATA
    assert download() == DATA


@pytest.mark.parametrize(
    ("fault", "expected"), [({"status": 404}, "HTTP 404"), ({"drop_after_bytes": 0}, "closed")]
)
def test_failed_download_reports_its_cause(server, download, fault, expected):
    vars(server).update(fault)
    with pytest.raises(EdgeidError, match=expected) as raised:
        download()
    assert raised.value.code == "download_failed"


def test_concurrent_download_is_refused(download, partial_path):
    with partial_path.open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with pytest.raises(EdgeidError, match="another process"):
            download()
