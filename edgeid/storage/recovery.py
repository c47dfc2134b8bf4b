"""Recovers orphaned recordings: files that a lost or restored state file does not reference."""

import logging
from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from edgeid.bundle import BUILT_IN_ID
from edgeid.bundle.migrations.format1 import migrate_name
from edgeid.errors import EdgeidError
from edgeid.serialization.file_format import NewerFormatError
from edgeid.speakers.names import MAX_NAME_LENGTH, get_name_key
from edgeid.storage.data_directory import DataDirectory
from edgeid.storage.recordings import RecordingStore
from edgeid.storage.snapshot import DeviceSnapshot
from edgeid.storage.speaker_matching import match_speakers
from edgeid.storage.state import LocalRecording, PendingFileOperation, SpeakerRecord, State
from edgeid.storage.store import DeviceStore
from edgeid.text import format_count

log = logging.getLogger(__name__)


def find_orphaned_recordings(
    records: Sequence[SpeakerRecord], files: RecordingStore
) -> dict[str, set[str]]:
    """Return the ids that `records` do not reference, by the name of their directory."""
    referenced_ids = {
        record.name: {recording.id for recording in record.recordings} for record in records
    }
    return {
        name: orphaned_ids
        for name, ids in files.list_recording_ids().items()
        if (orphaned_ids := ids - referenced_ids.get(name, set()))
    }


def find_speaker_recordings(
    record: SpeakerRecord, others: Sequence[SpeakerRecord], files: RecordingStore
) -> dict[str, set[str]]:
    """Return the ids in each directory of `record`, including any left under a former name."""
    ids_by_name = files.list_recording_ids(excluded_names={other.name for other in others})
    return {
        name: ids
        for name, ids in ids_by_name.items()
        if _find_owner(name, ids, [record, *others]) is record
    }


def _find_owner(name: str, ids: set[str], records: Sequence[SpeakerRecord]) -> SpeakerRecord | None:
    key = get_name_key(migrate_name(name))
    by_name = (record for record in records if get_name_key(record.name) == key)
    by_recording = (record for record in records if ids & record.own_ids)
    return next(by_name, None) or next(by_recording, None)


def adopt_orphaned_recordings(store: DeviceStore) -> list[str]:
    """Assign each orphaned recording to its speaker, and return the names of those speakers."""
    _delete_forgotten_orphans(store)
    snapshot, files, owner_names, moves = store.snapshot, store.files, [], []
    orphans = find_orphaned_recordings(snapshot.state.speakers, files)
    for name, ids in orphans.items():
        owner = _choose_owner(snapshot, name, orphans)
        new_ids = ids - {recording.id for recording in owner.recordings}
        recordings = [
            LocalRecording(
                new_id, 0, {}, added_time=files.get_recording_path(name, new_id).stat().st_mtime
            )
            for new_id in new_ids
        ]
        recordings.sort(key=lambda recording: recording.added_time)
        snapshot = snapshot.with_recordings(owner, recordings)
        if name != owner.name:
            moves += [PendingFileOperation(name, recording_id, owner.name) for recording_id in ids]
        owner_names.append(owner.name)
    store.commit_snapshot(snapshot.with_state(pending_operations=moves))
    snapshot, _ = match_speakers(store.snapshot.rebuild_embeddings(files))
    store.commit_snapshot(snapshot)
    return list(dict.fromkeys(owner_names))


def _delete_forgotten_orphans(store: DeviceStore) -> None:
    """Delete the audio of forgotten speakers, which a backup has put back."""
    state = store.snapshot.state
    deletions = [
        PendingFileOperation(name, recording_id)
        for name, ids in find_orphaned_recordings(state.speakers, store.files).items()
        for recording_id in ids
        if state.tombstones.has_recording(recording_id)
        or state.tombstones.has_name(migrate_name(name))
    ]
    if deletions:
        store.commit_snapshot(store.snapshot, deletions)
        log.warning("erased %s of forgotten speakers", format_count(len(deletions), "recording"))


def _choose_owner(
    snapshot: DeviceSnapshot, name: str, orphans: dict[str, set[str]]
) -> SpeakerRecord:
    """Return the record, possibly a new one, for the orphans in the directory `name`."""
    ids, name = orphans[name], migrate_name(name)
    namesake = snapshot.records.get(get_name_key(name))
    for record in filter(None, [namesake, *snapshot.state.speakers]):
        # A minority of shared recordings may be a mistake that was added to two speakers.
        if 2 * len(ids & record.own_ids) > min(len(ids), len(record.own_ids)):
            return record
    if namesake is None:
        return SpeakerRecord(name)
    if ids & namesake.own_ids:
        return namesake
    if not namesake.recordings:  # unlink it, so that `match_speakers` compares the two voices
        return replace(namesake, name_in_bundle=None, known_ids=frozenset())
    local_ids = {recording.id for recording in namesake.recordings}
    if not any(local_ids & other_ids for other_ids in orphans.values()):
        return namesake
    # `namesake` has moved to another directory, so it was renamed and someone else took its name.
    names = (f"{name[: MAX_NAME_LENGTH - 6]} ({number})" for number in count(2))
    return SpeakerRecord(next(new for new in names if get_name_key(new) not in snapshot.records))


def replace_lost_state(directory: DataDirectory) -> bool:
    """Replace the state file if it is missing or corrupt, and return whether it was replaced.

    The newest stored bundle and network become active.
    """
    try:
        directory.read_state()
    except NewerFormatError:
        raise
    except EdgeidError:
        stored_ids = [path.stem for path in directory.list_model_files(".edgeid")]
        bundle_id, previous_id, *_ = *stored_ids, BUILT_IN_ID, BUILT_IN_ID
        state = State(
            bundle_id=bundle_id,
            previous_bundle_id=None if previous_id == bundle_id else previous_id,
            network_id=next((path.stem for path in directory.list_model_files(".network")), None),
            network_bundle_id=bundle_id,
            matched_bundle_id=None,
        )
        directory.write_state(state)
        return True
    return False
