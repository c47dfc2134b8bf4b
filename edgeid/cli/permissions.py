"""`doctor`'s check that stored data and secrets are private, and that the service can read them."""

import os
import subprocess
from pathlib import Path

from edgeid.config.settings import Settings, get_data_directory, get_settings_path, load_settings
from edgeid.errors import EdgeidError
from edgeid.serialization.paths import is_directory, list_directory, path_exists

_SANDBOXED_DIRECTORIES = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")  # see the unit file


def check_permissions() -> str:
    directory, settings = get_data_directory(), load_settings()
    if not path_exists(directory):
        return f"{directory} will be made on first use"
    if not is_directory(directory):
        raise _create_error(
            f"the data directory {directory} is a file", "move it, or change EDGEID_DATA_DIR"
        )
    if os.statvfs(directory).f_flag & os.ST_RDONLY:
        raise _create_error(
            f"the data directory {directory} is on a read-only file system",
            "remount it as writable; a failing SD card can cause this",
        )
    if not os.access(directory, os.R_OK | os.W_OK | os.X_OK):
        raise _create_error(
            f"user {os.geteuid()} cannot read and write {directory}",
            "run this as its owner, or with sudo",
        )
    roots = filter(path_exists, (directory / name for name in ("state", "recordings", "bundles")))
    stored_paths = [path for root in roots for path in _list_tree(root)]
    owner_uid = directory.stat().st_uid
    if owner_uid and any(path.stat().st_uid != owner_uid for path in stored_paths):
        raise _create_error(
            f"some files in {directory} do not belong to its owner, uid {owner_uid}",
            f"run `chown -R {owner_uid} {directory}`",
        )
    secret_paths, certificate_paths = _list_configured_files(settings)
    for path in stored_paths + secret_paths:
        if path.stat().st_mode & 0o007:
            raise _create_error(f"anyone can read {path}", f"run `chmod -R o= {path}`")
    for path in secret_paths + certificate_paths:
        if is_checking_service() and not _can_service_read(path):
            raise _create_error(
                f"the service cannot read {path}",
                f"copy it into {get_settings_path().parent}/secrets/, and set the copy's path",
            )
    return f"{directory} and the secrets are private"


def is_checking_service() -> bool:
    """Return whether root is checking on behalf of an unprivileged daemon."""
    return (
        os.geteuid() == 0
        and path_exists(get_data_directory())
        and get_data_directory().stat().st_uid != 0
    )


def _create_error(message: str, hint: str) -> EdgeidError:
    return EdgeidError(message, hint, code="wrong_permissions")


def _list_tree(root: Path) -> list[Path]:
    """Return `root` and its descendants. Unlike `rglob`, raise on an unreadable directory."""
    children = list_directory(root)
    return [root, *(path for child in children for path in _list_tree(child))]


def _list_configured_files(settings: Settings) -> tuple[list[Path], list[Path]]:
    """Return the files that hold secrets, and the certificates."""
    secrets = [settings.trusted_key_file, settings.page.key_file]
    certificates = [settings.page.cert_file]
    if mqtt := settings.mqtt:
        secrets += [
            mqtt.password_file,
            mqtt.key_file,
            get_settings_path() if mqtt.password else None,
        ]
        certificates += [mqtt.ca_file, mqtt.cert_file]
    return list(filter(None, secrets)), list(filter(None, certificates))


def _can_service_read(path: Path) -> bool:
    if path.parent.resolve() == get_settings_path().with_name("secrets").resolve():
        return True  # systemd passes it as a credential
    if _is_sandboxed(path) and not _is_sandboxed(get_data_directory()):
        return False
    owner = get_data_directory().stat()
    result = subprocess.run(
        ["test", "-r", path.absolute()], user=owner.st_uid, group=owner.st_gid, extra_groups=[]
    )
    return result.returncode == 0


def _is_sandboxed(path: Path) -> bool:
    """Return whether the unit's ProtectHome or PrivateTmp hides `path`."""
    return any(map(path.resolve().is_relative_to, _SANDBOXED_DIRECTORIES))
