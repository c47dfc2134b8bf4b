"""A workstation's `fleet.ledger`: the speakers that it has deleted, and its unfinished requests."""

import logging
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field

from edgeid.bundle.format import Bundle
from edgeid.config.settings import get_settings_path
from edgeid.fleet.protocol import Forget
from edgeid.serialization.atomic import write_atomically
from edgeid.serialization.file_format import FileFormat, return_unchanged
from edgeid.serialization.paths import path_exists
from edgeid.storage.tombstones import Tombstones, get_exclusion_warnings

log = logging.getLogger(__name__)


class RollbackRecord(Struct):
    """One device's part in a rollback that has not succeeded on every device."""

    from_bundle_id: str = field(name="away_from")
    is_done: bool = field(name="done", default=False)
    to_bundle_id: str = field(name="to", default="")  # empty unless the device reported it


class WorkstationState(Struct):
    # The speakers that were forgotten on every device.
    tombstones: Tombstones = field(name="forgotten", default_factory=Tombstones)
    # By device, until it confirms them.
    pending_requests: dict[str, list[Forget]] = field(name="owed", default_factory=dict)
    # By device, so that a rerun does not roll the finished devices forward.
    rollbacks: dict[str, RollbackRecord] = field(name="rollbacks", default_factory=dict)


WORKSTATION_STATE_FORMAT: FileFormat[WorkstationState] = FileFormat(
    b"EDGEFL",
    "a fleet ledger",
    "restore it, or delete it and run each `edgeid forget --all` again",
    {1: (WorkstationState, return_unchanged)},
)


def read_workstation_state() -> WorkstationState:
    if not path_exists(path := _get_state_path()):
        return WorkstationState()
    return WORKSTATION_STATE_FORMAT.deserialize(path.read_bytes(), str(path))


def write_workstation_state(state: WorkstationState) -> None:
    write_atomically(_get_state_path(), WORKSTATION_STATE_FORMAT.serialize(state))


def remove_forgotten_speakers(bundle: Bundle, restored_names: Sequence[str] = ()) -> Bundle:
    """Return `bundle` without the fleet's forgotten speakers, and log a warning that names them.

    The tombstones of `restored_names` are removed from the ledger permanently.
    """
    state = read_workstation_state()
    tombstones = state.tombstones.restore_speakers(restored_names, bundle)
    if tombstones != state.tombstones:
        state.tombstones = tombstones
        write_workstation_state(state)
    filtered_bundle = tombstones.filter_bundle(bundle)
    for warning in get_exclusion_warnings(bundle, filtered_bundle):
        log.warning("%s", warning)
    return filtered_bundle


def _get_state_path() -> Path:
    return get_settings_path().with_name("fleet.ledger")
