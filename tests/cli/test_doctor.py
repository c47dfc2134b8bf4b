"""`edgeid doctor`'s checks of the data directory and the web server's settings."""

import os
import re
import shutil
import subprocess

import pytest

from edgeid.cli.doctor import run_doctor
from edgeid.config.settings import PageSettings
from edgeid.http.certificate import create_ssl_context
from tests.support.processes import find_free_port

SERVICE_USER_ID = 4321


@pytest.fixture
def get_failures(edgeid, monkeypatch, capsys):
    """A function that runs `doctor` with `page` settings, and maps failed checks to messages."""

    def collect_failures(**page):
        page = {"enabled": True, "port": find_free_port()} | page
        edgeid.write_settings(microphone={"enabled": False}, page=page)
        monkeypatch.setattr(os, "environ", edgeid.environment)
        run_doctor(None)
        return dict(re.findall(r"^[A-Z]+ +(\w+): (.*)", capsys.readouterr().out, re.MULTILINE))

    return collect_failures


def test_doctor_reports_page_settings_that_prevent_startup(get_failures, broker, tmp_path):
    create_ssl_context(PageSettings(host="pi.lan"), tmp_path)
    assert get_failures(cert_file=str(tmp_path / "page.pem")) == {}
    assert get_failures(host="127.0.0.2") == {}
    assert "not a certificate" in get_failures(cert_file="settings.yaml")["page"]
    assert "No such file" in get_failures(cert_file="missing.pem")["page"]
    broker.start()
    assert "cannot listen" in get_failures(port=broker.port)["page"]


def test_doctor_as_root_reports_file_unreadable_by_service_user(get_failures, edgeid, tmp_path):
    if os.geteuid():
        pytest.skip("requires root")
    secrets_directory = edgeid.settings.with_name("secrets")
    secrets_directory.mkdir()
    edgeid.data.mkdir()
    shutil.chown(edgeid.data, SERVICE_USER_ID, SERVICE_USER_ID)
    create_ssl_context(PageSettings(host="pi.lan"), tmp_path)
    assert "cannot read" in get_failures(cert_file=str(tmp_path / "page.pem"))["permissions"]
    assert get_failures(cert_file=shutil.move(tmp_path / "page.pem", secrets_directory)) == {}


def test_doctor_reports_data_directory_that_is_a_file(get_failures, edgeid):
    edgeid.data.touch()
    assert "is a file" in get_failures()["permissions"]


def test_doctor_reports_read_only_file_system(get_failures, edgeid, small_disk):
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    edgeid.environment["EDGEID_DATA_DIR"] = str(small_disk)
    assert "read-only file system" in get_failures()["permissions"]
