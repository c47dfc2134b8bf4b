"""Keeps a device's snapshot and its data directory consistent, through crashes and full disks."""

import errno
import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from edgeid.bundle import BUILT_IN_ID, BUILT_IN_PATH
from edgeid.bundle.format import BUNDLE_FORMAT, Bundle
from edgeid.errors import EdgeidError, format_error
from edgeid.serialization.paths import path_exists
from edgeid.storage.data_directory import DataDirectory
from edgeid.storage.snapshot import DeviceSnapshot
from edgeid.storage.speaker_matching import match_speakers
from edgeid.storage.state import PendingFileOperation, State
from edgeid.text import format_count

log = logging.getLogger(__name__)


class DeviceStore:
    """Any thread may read `snapshot`. It is replaced only within `begin_transaction`."""

    def __init__(self, directory: DataDirectory) -> None:
        self.directory, self.files = directory, directory.recordings
        self._lock = threading.RLock()
        self._state_on_disk = directory.read_state()
        self.snapshot = _load_snapshot(
            directory, _restore_tombstones(directory, self._state_on_disk)
        )
        with _log_os_errors(directory):
            self._complete_pending_work()

    def refresh_snapshot(self) -> None:
        """Update embeddings and speaker records for the model. A normal start writes nothing."""
        with self._lock:
            original, refreshed = self.snapshot, self.snapshot.rebuild_embeddings(self.files)
            if refreshed.state.matched_bundle_id != refreshed.state.bundle_id:
                refreshed, _ = match_speakers(refreshed)
            with _log_os_errors(self.directory):
                try:
                    if refreshed.state is not self._state_on_disk:
                        self.commit_snapshot(refreshed)
                finally:
                    if self.snapshot is original:  # identification must work on a read-only disk
                        self.snapshot = refreshed
                self.directory.remove_unreferenced_files(self.snapshot.state)
                self.directory.allocate_reserve()

    @contextmanager
    def begin_transaction(self, *, only_adds: bool = False) -> Iterator[DeviceSnapshot]:
        """Lock the store. `only_adds` skips cleanup on success, or bulk enrollment is quadratic."""
        with self._lock:
            needs_cleanup = True
            try:
                self._complete_pending_work()  # an earlier deletion must not hit new files
                yield self.snapshot
                needs_cleanup = not only_adds
            finally:
                if needs_cleanup:  # reread the state: a commit can fail after taking effect
                    self._state_on_disk = self.directory.read_state()
                    self.directory.remove_unreferenced_files(self._state_on_disk)
                self.directory.allocate_reserve()

    def commit_snapshot(
        self,
        snapshot: DeviceSnapshot,
        deletions: Sequence[PendingFileOperation] = (),
        stored_bundles: dict[str, Bundle] | None = None,
    ) -> None:
        """Write `snapshot`, move the recordings of renamed speakers, and apply `deletions`.

        `stored_bundles` is the result of `read_stored_bundles`, if the caller already has it.
        """
        if snapshot.state.tombstone_fields != self.snapshot.state.tombstone_fields:
            revision = self.snapshot.state.tombstone_revision + 1
            snapshot = snapshot.with_state(tombstone_revision=revision)
        operations = [*deletions, *self._plan_moves(snapshot.state)]
        if deletions or snapshot.state.must_clean_bundles:
            self.directory.release_reserve()
        self._require_access(operations, snapshot.state)
        if operations := [*self.snapshot.state.pending_operations, *operations]:
            snapshot = snapshot.with_state(pending_operations=operations)
        try:
            self._write_snapshot(snapshot)
        except OSError as error:
            if error.errno != errno.ENOSPC or not deletions:
                raise
            for deletion in deletions:  # only deleting these files can free space
                self.files.apply_operation(deletion)
            self._write_snapshot(snapshot)
        self._complete_pending_work(stored_bundles)

    def _require_access(self, operations: Sequence[PendingFileOperation], state: State) -> None:
        """Fail before the commit, because work that cannot be completed blocks later changes."""
        directories = [self.files.get_speaker_directory(operation.name) for operation in operations]
        if operations:
            directories.append(self.files.directory)
        if state.must_clean_bundles:
            directories.append(self.directory.bundles_directory)
        for directory in directories:
            if path_exists(directory) and not os.access(directory, os.R_OK | os.W_OK | os.X_OK):
                is_read_only = os.statvfs(directory).f_flag & os.ST_RDONLY
                code = errno.EROFS if is_read_only else errno.EACCES
                raise OSError(code, os.strerror(code), str(directory))

    def _write_snapshot(self, snapshot: DeviceSnapshot) -> None:
        self.directory.write_state(snapshot.state)
        self.snapshot, self._state_on_disk = snapshot, snapshot.state

    def _plan_moves(self, state: State) -> Iterator[PendingFileOperation]:
        old_names = {record.id: record.name for record in self.snapshot.state.speakers}
        for record in state.speakers:
            if (old_name := old_names.get(record.id, record.name)) != record.name:
                for recording in record.recordings:
                    yield PendingFileOperation(old_name, recording.id, record.name)

    def _complete_pending_work(self, stored_bundles: dict[str, Bundle] | None = None) -> None:
        """Apply the file changes of the last commit. It is safe to interrupt and to repeat."""
        state = self.snapshot.state
        if state.pending_operations or state.must_clean_bundles:
            self._apply_file_changes(state, stored_bundles)
        self.directory.write_tombstone_copy(state)

    def _apply_file_changes(self, state: State, stored_bundles: dict[str, Bundle] | None) -> None:
        self.directory.release_reserve()
        self.directory.remove_unreferenced_files(state)  # a partial file may use the space needed
        previous_id = state.previous_bundle_id
        try:
            for operation in state.pending_operations:
                self.files.apply_operation(operation)
        finally:
            if state.must_clean_bundles:
                bundles = stored_bundles or self.directory.read_stored_bundles(state)
                self._clean_bundles(bundles)
                if previous_id not in bundles:  # it cannot be cleaned, so it must be deleted
                    previous_id = None
        self._write_snapshot(
            self.snapshot.with_state(
                pending_operations=[], must_clean_bundles=False, previous_bundle_id=previous_id
            )
        )

    def _clean_bundles(self, bundles: dict[str, Bundle]) -> None:
        for bundle_id, bundle in bundles.items():
            if (filtered := remove_forgotten_speakers(bundle, self.snapshot.state)) is not bundle:
                self.directory.write_bundle(bundle_id, BUNDLE_FORMAT.serialize(filtered))


def remove_forgotten_speakers(bundle: Bundle, state: State) -> Bundle:
    enrolled_names = [record.name for record in state.speakers if record.recordings]
    return state.tombstones.filter_bundle(bundle, enrolled_names)


def _restore_tombstones(directory: DataDirectory, state: State) -> State:
    """If `state` was restored or rebuilt, repeat each `forget` that it does not know of."""
    copy = directory.read_tombstone_copy()
    if (
        copy is None
        or copy.tombstone_revision < state.tombstone_revision
        or copy == state.tombstone_fields
    ):
        return state
    tombstones, retained, deletions = copy.tombstones, [], []
    for record in state.speakers:
        # A rebuilt state gives each speaker a new id, so the recordings are evidence too.
        ids = record.own_ids
        if tombstones.has_speaker_id(record.id) or (
            ids and all(map(tombstones.has_recording, ids))
        ):
            deletions += [
                PendingFileOperation(record.name, recording.id)
                for recording in record.recordings
                if tombstones.has_recording(recording.id) or tombstones.has_name(record.name)
            ]
        else:
            retained.append(record)
    if erased_count := len(state.speakers) - len(retained):
        log.warning(
            "the restored state predates a `forget`: erasing %s again",
            format_count(erased_count, "speaker"),
        )
    return replace(
        state,
        speakers=retained,
        matched_bundle_id=None,
        tombstones=tombstones,
        applied_request_ids=copy.applied_request_ids,
        tombstone_revision=copy.tombstone_revision,
        pending_operations=[*state.pending_operations, *deletions],
        must_clean_bundles=True,
    )


@contextmanager
def _log_os_errors(directory: DataDirectory) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        log.warning("%s (retrying at the next start)", format_error(error, directory.path))


def _load_snapshot(directory: DataDirectory, state: State) -> DeviceSnapshot:
    """Load the models that `state` references, with a fallback for any that fails to load."""
    network = None
    try:
        network = directory.read_network(state.network_id) if state.network_id else None
    except (EdgeidError, OSError) as error:
        log.warning(
            "%s (continuing without that neural model)", format_error(error, directory.path)
        )
    bundle_ids = state.bundle_id, state.previous_bundle_id or BUILT_IN_ID, BUILT_IN_ID
    for bundle_id in dict.fromkeys(bundle_ids):
        try:
            bundle = remove_forgotten_speakers(directory.read_bundle(bundle_id), state)
        except (EdgeidError, OSError) as error:
            log.warning(
                "%s (falling back to the previous bundle)", format_error(error, directory.path)
            )
            continue
        if bundle_id != state.bundle_id:
            fallback_state = state.with_bundle(bundle_id, is_rollback=True)
            state = replace(fallback_state, damaged_bundle_id=state.bundle_id)
        return DeviceSnapshot(state, bundle, network)
    raise EdgeidError(
        f"failed to load any bundle, including the built-in one at {BUILT_IN_PATH}",
        hint="reinstall edgeid",
        code="invalid_file",
    )
