"""Keeps the retained discovery message, which has names, current while no daemon is running."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgeid.config.settings import Settings, get_data_directory, load_settings
from edgeid.errors import EdgeidError, format_error
from edgeid.mqtt.discovery import REGISTRY_FILE_NAME
from edgeid.serialization.paths import path_exists

log = logging.getLogger(__name__)


@contextmanager
def keep_discovery_current(data_directory: Path) -> Iterator[None]:
    """Update discovery if the block changes the device's state, even if it then raises.

    A failure to update is only logged, because the change itself has been made.
    """
    version = _get_state_version(data_directory)
    try:
        yield
    finally:
        try:
            has_changed = _get_state_version(data_directory) != version
            if has_changed and path_exists(data_directory / REGISTRY_FILE_NAME):
                _update_discovery(data_directory)
        except (EdgeidError, OSError) as error:
            log.warning(
                "%s (the broker retains the previous names until the daemon connects)",
                format_error(error),
            )


def clear_previous_broker(previous: Settings, current: Settings) -> None:
    """Clear the retained messages that a new broker or device name would leave behind.

    Call it while the secret files of `previous` still exist. A failure is only logged.
    """
    from edgeid.mqtt.entity_registry import EntityRegistry

    EntityRegistry(get_data_directory(), current.device).clear_previous_broker(previous, current)


def _get_state_version(data_directory: Path) -> tuple[int, int] | None:
    """Each commit replaces the file. An inaccessible one is for the caller to report."""
    try:
        status = (data_directory / "state").stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _update_discovery(data_directory: Path) -> None:
    from edgeid.mqtt.entity_registry import refresh_discovery
    from edgeid.operations.access import is_daemon_running, open_device

    if is_daemon_running(data_directory):
        return
    if data_directory.resolve() != get_data_directory().resolve():
        raise EdgeidError(
            f"the broker of the data directory {data_directory} is unknown",
            hint="set EDGEID_DATA_DIR and EDGEID_CONFIG instead of data_dir",
            code="invalid_settings",
        )
    with open_device(data_directory) as device:  # its lock orders concurrent updates
        refresh_discovery(load_settings(), device.list_speakers(), data_directory)
