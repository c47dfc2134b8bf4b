"""The page's TLS certificate: `page.cert_file` if it is set, and otherwise self-signed."""

import hashlib
import ipaddress
import re
import socket
import ssl
import subprocess
import time
from pathlib import Path

from edgeid.config.settings import PageSettings, resolve_secret_path
from edgeid.errors import EdgeidError
from edgeid.serialization.atomic import write_atomically
from edgeid.serialization.paths import path_exists

# Apple's systems require the host in subjectAltName, serverAuth, SHA-2, and at most 825 days.
_GENERATE_ARGUMENTS = (
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -sha256 -nodes -keyout - -days 820 "
    "-subj /CN=edgeid -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth"
)
_RENEWAL_MARGIN_SECONDS = 365 * 86_400  # renewal happens only at startup or reload, maybe rarely
_SELF_SIGNED_FILE_NAME = "page.pem"


def get_public_host(page: PageSettings) -> str:
    """Return the host name for the page's URL."""
    is_wildcard = page.host in ("0.0.0.0", "::")
    return f"{socket.gethostname().split('.')[0]}.local" if is_wildcard else page.host


def create_ssl_context(page: PageSettings, data_directory: Path) -> ssl.SSLContext:
    if not page.cert_file:
        path = data_directory / _SELF_SIGNED_FILE_NAME
        _ensure_self_signed_certificate(path, get_public_host(page))
        return _load_context(path)
    try:
        key_path = page.key_file and resolve_secret_path(page.key_file)
        return _load_context(resolve_secret_path(page.cert_file), key_path)
    except OSError as error:
        is_malformed = isinstance(error, ssl.SSLError)
        cause = "not a certificate and its private key" if is_malformed else error.strerror
        raise EdgeidError(
            f"the certificate cannot be loaded from page.cert_file {page.cert_file} ({cause})",
            hint="set page.cert_file and page.key_file to PEM files without a password",
            code="invalid_certificate",
        ) from None


def read_certificate_fingerprint(data_directory: Path) -> str:
    """Return the SHA-256 fingerprint of the self-signed certificate."""
    path = data_directory / _SELF_SIGNED_FILE_NAME
    text = path.read_text(errors="replace") if path_exists(path) else ""
    if not (match := re.search(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", text, re.DOTALL)):
        raise EdgeidError(
            f"{path} is missing or contains no PEM certificate",
            hint="run `edgeid reload` to generate another",
            code="invalid_certificate",
        )
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(match[0])).digest().hex(":").upper()


def _load_context(certificate_path: Path, key_path: Path | None = None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # Without a dummy password, OpenSSL prompts on the terminal for an encrypted key.
    context.load_cert_chain(certificate_path, key_path, "none")
    return context


def _ensure_self_signed_certificate(path: Path, host: str) -> None:
    """Write a certificate and key to `path`, unless it has current, valid ones for `host`."""
    try:
        host = str(ipaddress.ip_address(host.partition("%")[0]))
        name_type, verify_flag = "IP", "-verify_ip"
    except ValueError:
        name_type, verify_flag = "DNS", "-verify_hostname"
    min_expiry = int(time.time()) + _RENEWAL_MARGIN_SECONDS
    try:
        _load_context(path)
        _run_openssl(
            "verify", "-trusted", path, "-attime", min_expiry, verify_flag, host, path.absolute()
        )
    except (OSError, subprocess.CalledProcessError):
        write_atomically(path, _generate_certificate(f"{name_type}:{host}"))


def _generate_certificate(alt_name: str) -> bytes:
    try:
        return _run_openssl(*_GENERATE_ARGUMENTS.split(), "-addext", f"subjectAltName={alt_name}")
    except (OSError, subprocess.CalledProcessError):
        raise EdgeidError(
            f"openssl failed to generate the page's certificate for {alt_name}",
            hint="install openssl, or set page.cert_file",
            code="missing_dependency",
        ) from None


def _run_openssl(*arguments: object) -> bytes:
    return subprocess.run(["openssl", *map(str, arguments)], capture_output=True, check=True).stdout
