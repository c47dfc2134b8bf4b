"""The web server's self-signed certificate."""

import re
import ssl

import pytest

from edgeid.config.settings import PageSettings
from edgeid.http.certificate import (
    create_ssl_context,
    get_public_host,
    read_certificate_fingerprint,
)
from tests.support.openssl import run_openssl
from tests.support.processes import require_programs

APPLE_MAX_VALIDITY_SECONDS = 825 * 86_400


@pytest.fixture(autouse=True)
def openssl_installed():
    require_programs("openssl")


@pytest.mark.parametrize(
    ("host", "name_type"), [("0.0.0.0", "DNS"), ("pi.lan", "DNS"), ("127.0.0.2", "IP Address")]
)
def test_self_signed_certificate_meets_apple_requirements_and_is_reused(tmp_path, host, name_type):
    settings = PageSettings(host=host)
    create_ssl_context(settings, tmp_path)
    certificate_text = run_openssl("x509 -in page.pem -noout -text", tmp_path)
    assert f"{name_type}:{get_public_host(settings)}\n" in certificate_text
    assert "TLS Web Server Authentication" in certificate_text
    assert "SHA256" in certificate_text
    validity_dates = re.findall(r"Not \w+ ?: (.*)", certificate_text)
    not_before, not_after = map(ssl.cert_time_to_seconds, validity_dates)
    assert not_after - not_before < APPLE_MAX_VALIDITY_SECONDS

    fingerprint = read_certificate_fingerprint(tmp_path)
    create_ssl_context(settings, tmp_path)
    assert read_certificate_fingerprint(tmp_path) == fingerprint


@pytest.mark.parametrize(
    "openssl_options",
    [
        pytest.param("-days 7300", id="no_alt_name"),
        pytest.param("-days 30 -addext subjectAltName=DNS:pi.lan", id="expiring"),
        pytest.param("-days 800 -addext subjectAltName=DNS:old.lan", id="other_host"),
        pytest.param("-days 800 -addext subjectAltName=DNS:pi.lan -keyout other.key", id="no_key"),
    ],
)
def test_invalid_self_signed_certificate_is_regenerated(tmp_path, openssl_options):
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=edgeid"
    pem_text = run_openssl(f"{command} -keyout - {openssl_options}", tmp_path)
    (tmp_path / "page.pem").write_text(pem_text)
    old_fingerprint = read_certificate_fingerprint(tmp_path)
    create_ssl_context(PageSettings(host="pi.lan"), tmp_path)
    assert read_certificate_fingerprint(tmp_path) != old_fingerprint
