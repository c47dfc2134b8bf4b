"""The YAML settings file. Nothing here changes a score: the bundle owns those settings."""

import os
import re
import socket
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from edgeid.config.annotations import MAY_BE_EMPTY
from edgeid.config.yaml_file import read_yaml
from edgeid.errors import EdgeidError, get_error_details
from edgeid.serialization.paths import path_exists
from edgeid.speakers.names import clean_name
from edgeid.streaming.engine import EngineName

# One MQTT topic level, and a valid Home Assistant id.
Identifier = Annotated[
    str,
    Meta(pattern=r"\A[A-Za-z0-9_-]{1,64}\Z", description="up to 64 letters, digits, '-' and '_'"),
]
Port = Annotated[int, Meta(ge=1, le=65535)]
LOOPBACK = "127.0.0.1"


def _generate_device_name() -> str:
    """Every new Pi is called raspberrypi, so the host name alone would collide."""
    host = re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname().split(".")[0])[:56]
    machine_id = Path("/etc/machine-id")
    seed = machine_id.read_bytes() if path_exists(machine_id) else host.encode()
    return f"{host}-{zlib.crc32(seed) % 10_000:04d}"


def _create_error(message: str, hint: str) -> EdgeidError:
    return EdgeidError(message, hint, code="invalid_settings")


def _validate_address(key: str, url: str, example: str) -> None:
    """urllib's own message would quote `url`, in which a password may have been typed."""
    with suppress(ValueError):
        if (address := urlsplit(url)).hostname and address.port != 0:
            return
    raise _create_error(
        f"{key} needs a host, and any port must be from 1 to 65535", f"write it as in {example}"
    )


class MicrophoneSettings(Struct, frozen=True, omit_defaults=True):
    enabled: bool = True
    name: Annotated[str | None, MAY_BE_EMPTY] = None
    channel: Annotated[int, Meta(ge=0, le=63), MAY_BE_EMPTY] = 0


class MqttSettings(Struct, frozen=True, omit_defaults=True):
    url: Annotated[
        str,
        Meta(
            pattern=r"\Amqtts?://[^\s/@?#]+/?\Z",
            description="mqtt://HOST[:PORT] or mqtts://HOST[:PORT], with any login in its own keys",
        ),
    ]
    username: Annotated[str | None, MAY_BE_EMPTY] = None
    password: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    home_assistant: bool = True

    def __post_init__(self) -> None:
        _validate_address("url", self.url, "mqtt://192.168.1.5:1883")
        if self.password and self.password_file:
            raise _create_error("password and password_file are both set", "keep one")
        if (self.password or self.password_file) and not self.username:
            raise _create_error("a password is set, but username is not", "add username")
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise _create_error(
                "ca_file or cert_file is set, but url does not use TLS", "use mqtts://"
            )
        if self.key_file and not self.cert_file:
            raise _create_error("key_file is set, but cert_file is not", "add cert_file")

    @property
    def uses_tls(self) -> bool:
        return self.url.startswith("mqtts:")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or (8883 if self.uses_tls else 1883)


class Satellite(Struct, frozen=True, omit_defaults=True):
    port: Port
    allow: Annotated[
        Literal["anyone", "enrolled"] | Annotated[list[str], Meta(min_length=1)],
        Meta(description="anyone, enrolled, or a list of names such as [Ada, Ben]"),
    ] = "anyone"
    when_unsure: Literal["block", "pass"] | None = None  # None blocks
    when_failed: Literal["block", "pass"] | None = None
    blocked_text: Annotated[str | None, MAY_BE_EMPTY] = None
    template: Annotated[str | None, MAY_BE_EMPTY] = None
    unknown_name: Annotated[str, MAY_BE_EMPTY] = "unknown"
    cut_other_voices: bool = False

    def __post_init__(self) -> None:
        if self.allow == "anyone" and (self.when_unsure or self.when_failed or self.blocked_text):
            raise _create_error(
                "when_unsure, when_failed and blocked_text have no effect while allow is anyone",
                "set allow to enrolled, or to a list of names",
            )
        if self.template and set(re.findall(r"\{\w*\}", self.template)) - {"{name}"} != {"{text}"}:
            raise _create_error(
                f"template must contain {{text}} and no other field but {{name}}, "
                f"got {self.template!r}",
                'write it as in "{name}: {text}"',
            )
        for name in self.allow if isinstance(self.allow, list) else []:
            clean_name(name)  # raises if it is not valid

    @property
    def changes_transcripts(self) -> bool:
        return self.allow != "anyone" or bool(self.template)


class SatelliteSettings(Struct, frozen=True, omit_defaults=True):
    speech_to_text: Annotated[
        str, Meta(pattern=r"\Atcp://[^\s/@]+:\d{1,5}/?\Z", description="tcp://HOST:PORT")
    ]
    entries: Annotated[
        dict[Identifier, Port | Satellite],
        Meta(min_length=1, description="lines such as 'kitchen: 10301', with no spaces in a name"),
    ] = field(name="ports")
    host: str = LOOPBACK

    def __post_init__(self) -> None:
        _validate_address("speech_to_text", self.speech_to_text, "tcp://192.168.1.5:10300")
        if len({*self.ports.values()}) < len(self.ports):
            raise _create_error(
                f"ports has a duplicate: {sorted(self.ports.values())}",
                "give each satellite its own port",
            )
        host, port = self.upstream
        if host in (self.host, "localhost", LOOPBACK) and port in self.ports.values():
            raise _create_error(
                f"speech_to_text points to the proxy's own port {port}",
                "give the address of the speech-to-text server",
            )

    @property
    def by_name(self) -> dict[str, Satellite]:
        """A bare port is a satellite with no rules."""
        entries = self.entries.items()
        return {
            name: Satellite(entry) if isinstance(entry, int) else entry for name, entry in entries
        }

    @property
    def ports(self) -> dict[str, int]:
        return {name: satellite.port for name, satellite in self.by_name.items()}

    @property
    def upstream(self) -> tuple[str, int]:
        address = urlsplit(self.speech_to_text)
        return address.hostname or "", address.port or 0


class PageSettings(Struct, frozen=True, omit_defaults=True):
    enabled: bool = False
    host: str = LOOPBACK
    port: Annotated[Port, MAY_BE_EMPTY] = 8770
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        if self.key_file and not self.cert_file:
            raise _create_error("key_file is set, but cert_file is not", "add cert_file")

    @property
    def uses_tls(self) -> bool:
        """Voices and the token never cross a network in the clear."""
        return bool(self.cert_file) or self.host not in (LOOPBACK, "localhost", "::1")


class Settings(Struct, frozen=True, omit_defaults=True):
    device: Annotated[Identifier, MAY_BE_EMPTY] = field(default_factory=_generate_device_name)
    engine: Annotated[EngineName | None, MAY_BE_EMPTY] = None
    min_confidence: (
        Annotated[float, Meta(ge=0.5, lt=1, description="a number from 0.5 to below 1")] | None
    ) = None
    microphone: MicrophoneSettings = field(default_factory=MicrophoneSettings)
    mqtt: MqttSettings | None = None
    satellites: SatelliteSettings | None = None
    page: PageSettings = field(default_factory=PageSettings)
    trusted_key_file: Path | None = None
    share_recordings: bool = False  # with the holder of that key


def get_settings_path() -> Path:
    if override := os.environ.get("EDGEID_CONFIG"):
        return Path(override)
    import platformdirs  # 1 MB of memory that the service never needs

    return platformdirs.user_config_path("edgeid") / "settings.yaml"


def get_data_directory() -> Path:
    if override := os.environ.get("EDGEID_DATA_DIR"):
        return Path(override)
    import platformdirs

    return platformdirs.user_data_path("edgeid")


def resolve_secret_path(path: Path) -> Path:
    """The service cannot read the secrets directory, so systemd passes it a copy of each file."""
    if credentials := os.environ.get("CREDENTIALS_DIRECTORY"):
        credential_path = Path(credentials, f"{path.parent.name}_{path.name}")
        return credential_path if path_exists(credential_path) else path
    return path


def load_settings() -> Settings:
    path = get_settings_path()
    try:
        if path_exists(path):
            return read_yaml(path, Settings)
    except OSError as error:
        code, message, hint = get_error_details(error)
        raise EdgeidError(f"cannot read the settings file {message}", hint, code) from None
    if os.environ.get("EDGEID_CONFIG"):
        raise EdgeidError(
            f"EDGEID_CONFIG names {path}, which does not exist",
            hint="create the file, or unset the variable",
            code="file_not_found",
        )
    return Settings()
