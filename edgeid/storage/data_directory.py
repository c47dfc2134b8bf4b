"""The layout of the data directory.

    state                          lists what the directory contains
    recordings/<name>/<id>.flac    the audio of locally enrolled speakers
    bundles/<id>.edgeid            the active bundle and the previous bundle
    bundles/<id>.network           a neural model that was added on this device
    tombstones.<revision>          a copy of the tombstones, in case `state` is lost or restored
    reserve                        preallocated space, so that `forget` works on a full disk
    muted, page-token, ...         metadata files, which are independent of `state`

A change writes its new files and then replaces `state`. Only that step commits, so a crash leaves
either the old or the new contents. Model files that `state` does not reference are removed, but a
recording is deleted only by a pending operation that a user requested.
"""

import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from edgeid.bundle import BUILT_IN_ID, BUILT_IN_PATH
from edgeid.bundle.format import BUNDLE_FORMAT, Bundle
from edgeid.bundle.mapping import map_model_file
from edgeid.bundle.networks import NETWORK_FORMAT
from edgeid.errors import EdgeidError
from edgeid.scoring.system import System
from edgeid.serialization.atomic import make_private_directory, remove_durably, write_atomically
from edgeid.serialization.file_format import get_format_version
from edgeid.serialization.paths import list_directory, path_exists
from edgeid.speakers.names import get_name_key
from edgeid.storage.recordings import RecordingStore
from edgeid.storage.state import STATE_FORMAT, State

_MODEL_FILE_NAME = re.compile(r"[0-9a-f]{16}\.\w+")
_TOMBSTONE_FILE_NAME = re.compile(r"tombstones\.\d+")
_RESERVE_STEP_BYTES = 2**18  # so that the reserve rarely has to grow


class DataDirectory:
    """The caller must hold the directory's lock."""

    def __init__(self, path: Path) -> None:
        self.path, self.recordings = path, RecordingStore(path / "recordings")
        self.bundles_directory = path / "bundles"
        self._state_path, self._reserve_path = path / "state", path / "reserve"

    def read_state(self) -> State:
        """Read the state file, after creating it if the directory is new."""
        if not path_exists(self._state_path):
            if self.recordings.list_recording_ids() or self.list_model_files():
                raise STATE_FORMAT.build_error(f"the state file in {self.path} is missing")
            self.write_state(State())
        data = self._state_path.read_bytes()
        state = STATE_FORMAT.deserialize(data, f"the state file in {self.path}")
        return self._link_format1_speakers(state) if get_format_version(data) == 1 else state

    def write_state(self, state: State) -> None:
        write_atomically(self._state_path, STATE_FORMAT.serialize(state))

    def read_tombstone_copy(self) -> State | None:
        """Return the intact copy that has the highest revision, or None."""
        copies = []
        for path in self._list_tombstone_files():
            with suppress(EdgeidError, OSError):
                copies.append(STATE_FORMAT.deserialize(path.read_bytes(), str(path)))
        return max(copies, key=lambda copy: copy.tombstone_revision, default=None)

    def write_tombstone_copy(self, state: State) -> None:
        """Each revision has its own name, so copying a backup back cannot overwrite a later one."""
        copy = state.tombstone_fields
        if (
            copy.tombstones.hashes or copy.tombstone_revision
        ) and copy != self.read_tombstone_copy():
            path = self.path / f"tombstones.{copy.tombstone_revision}"
            write_atomically(path, STATE_FORMAT.serialize(copy))
            for old_path in set(self._list_tombstone_files()) - {path}:
                old_path.unlink()

    def remove_unreferenced_files(self, state: State) -> None:
        bundle_ids = filter(None, (state.bundle_id, state.previous_bundle_id))
        referenced_paths = set(map(self._get_bundle_path, bundle_ids))
        if state.network_id:
            referenced_paths.add(self._get_network_path(state.network_id))
        # rglob skips unreadable directories, such as lost+found, which must not block every
        # change. `forget` lists and deletes a speaker's directories itself.
        for path in {*self.list_model_files(), *self.path.rglob(".*.partial")} - referenced_paths:
            path.unlink()

    def allocate_reserve(self) -> None:
        """Reserve space to rewrite the state and one bundle. fallocate does not wear the flash."""
        with suppress(OSError):  # the disk may already be full
            bundle_sizes = [path.stat().st_size for path in self.list_model_files(".edgeid")]
            required_bytes = 2 * self._state_path.stat().st_size + max(bundle_sizes, default=0)
            required_bytes += 2 * _RESERVE_STEP_BYTES - required_bytes % _RESERVE_STEP_BYTES
            if not path_exists(self._reserve_path):
                write_atomically(self._reserve_path, b"")
            if (allocated_bytes := self._reserve_path.stat().st_blocks * 512) < required_bytes:
                with self._reserve_path.open("r+b") as file:
                    try:
                        os.posix_fallocate(file.fileno(), 0, required_bytes)
                    except OSError:
                        file.truncate(allocated_bytes)

    def release_reserve(self) -> None:
        remove_durably(self._reserve_path)

    def read_metadata_file(self, name: str) -> bytes | None:
        return (self.path / name).read_bytes() if path_exists(self.path / name) else None

    def write_metadata_file(self, name: str, content: bytes | None) -> None:
        """Delete the file if `content` is None."""
        if content is None:
            remove_durably(self.path / name)
        else:
            write_atomically(self.path / name, content)

    def list_model_files(self, suffix: str = "") -> list[Path]:
        """Return the stored bundles and networks whose names end in `suffix`, newest first."""
        paths = [
            path
            for path in list_directory(self.bundles_directory)
            if _MODEL_FILE_NAME.fullmatch(path.name) and path.name.endswith(suffix)
        ]
        return sorted(paths, key=lambda path: -path.stat().st_mtime)

    def write_bundle(self, bundle_id: str, data: bytes) -> None:
        make_private_directory(self.bundles_directory)
        write_atomically(self._get_bundle_path(bundle_id), data)

    def read_bundle(self, bundle_id: str) -> Bundle:
        """Skip the self-test, which ran on installation, so that unused systems never load."""
        if bundle_id == BUILT_IN_ID:
            return map_model_file(BUILT_IN_PATH, BUNDLE_FORMAT, "the built-in bundle")
        data = self._get_bundle_path(bundle_id).read_bytes()
        return BUNDLE_FORMAT.deserialize(data, f"the stored bundle {bundle_id}")

    def read_stored_bundles(self, state: State) -> dict[str, Bundle]:
        """Return the active and previous bundles by id, unfiltered. Omit any that is unreadable."""
        bundles = {}
        for bundle_id in filter(None, (state.bundle_id, state.previous_bundle_id)):
            with suppress(EdgeidError, OSError):
                bundles[bundle_id] = self.read_bundle(bundle_id)
        return bundles

    def write_network(self, network_id: str, data: bytes) -> None:
        make_private_directory(self.bundles_directory)
        write_atomically(self._get_network_path(network_id), data)

    def read_network(self, network_id: str) -> System:
        path = self._get_network_path(network_id)
        return map_model_file(path, NETWORK_FORMAT, "the added neural model")

    def _link_format1_speakers(self, state: State) -> State:
        """Format 1 joined local and bundled speakers by name. Record that as shared recordings."""
        ids_by_key = defaultdict[str, set[str]](set)
        for bundle in self.read_stored_bundles(state).values():
            for speaker in bundle.speakers:
                ids_by_key[get_name_key(speaker.name)] |= {part.id for part in speaker.recordings}
        records = [
            replace(record, known_ids=record.known_ids | ids_by_key[get_name_key(record.name)])
            for record in state.speakers
        ]
        return replace(state, speakers=records)

    def _list_tombstone_files(self) -> list[Path]:
        paths = list_directory(self.path)
        return [path for path in paths if _TOMBSTONE_FILE_NAME.fullmatch(path.name)]

    def _get_bundle_path(self, bundle_id: str) -> Path:
        return self.bundles_directory / f"{bundle_id}.edgeid"

    def _get_network_path(self, network_id: str) -> Path:
        return self.bundles_directory / f"{network_id}.network"
