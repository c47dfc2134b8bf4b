"""The login and TLS context for a broker."""

import ssl
from pathlib import Path

from edgeid.config.settings import MqttSettings, resolve_secret_path
from edgeid.errors import EdgeidError
from edgeid.net.tls import create_client_context


class BrokerCredentials:
    """The broker's settings and secrets, read once so that an invalid file fails at startup."""

    def __init__(self, settings: MqttSettings) -> None:
        self.settings = settings
        self.password = settings.password
        if settings.password_file:
            self.password = _read_password(settings.password_file)
        self.tls_context = _create_tls_context(settings) if settings.uses_tls else None


def _read_password(path: Path) -> str:
    try:
        return resolve_secret_path(path).read_text("utf-8-sig", "replace").strip("\r\n")
    except OSError as error:
        raise EdgeidError(
            f"cannot read mqtt.password_file={path} ({error.strerror})",
            hint="set it to a readable file, or run `edgeid setup`",
            code="invalid_settings",
        ) from None


def _create_tls_context(settings: MqttSettings) -> ssl.SSLContext:
    try:
        context = create_client_context(settings.ca_file and resolve_secret_path(settings.ca_file))
        if settings.cert_file:
            key_file = settings.key_file and resolve_secret_path(settings.key_file)
            context.load_cert_chain(resolve_secret_path(settings.cert_file), key_file)
    except OSError as error:
        paths = {
            "ca_file": settings.ca_file,
            "cert_file": settings.cert_file,
            "key_file": settings.key_file,
        }
        values = ", ".join(f"mqtt.{key}={path}" for key, path in paths.items() if path)
        raise EdgeidError(
            f"cannot load the TLS files {values} ({error.strerror})",
            hint="set each of these to a readable PEM file",
            code="invalid_settings",
        ) from None
    return context
