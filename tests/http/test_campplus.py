"""The background installer, with a stub in place of the download."""

import threading

from edgeid.http import campplus
from edgeid.http.campplus import CampplusInstaller
from tests.support.processes import wait_until


def test_installer_runs_one_download_at_a_time(monkeypatch):
    finish_event, calls = threading.Event(), []

    def install_stub(device, _data_directory, on_progress):
        calls.append(device)
        on_progress(1, 4)
        finish_event.wait(20)

    monkeypatch.setattr(campplus, "install_campplus", install_stub)
    installer = CampplusInstaller("device")
    assert [installer.start_installation().attempt for _ in range(2)] == [1, 1]
    wait_until(lambda: installer.installation.total_bytes == 4)
    finish_event.set()
    wait_until(lambda: installer.installation.state == "succeeded")
    assert calls == ["device"]


def test_installer_allows_retry_after_unexpected_error(monkeypatch):
    monkeypatch.setattr(campplus, "install_campplus", lambda *_: 1 / 0)
    installer = CampplusInstaller("device")
    for expected_attempt in (1, 2):
        assert installer.start_installation().attempt == expected_attempt
        assert wait_until(lambda: installer.installation.error).code == "internal_error"
