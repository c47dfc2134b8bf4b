"""Lists and removes a speaker's recordings. No removal erases a speaker or makes one unusable."""

from collections.abc import Collection

from msgspec.structs import replace

from edgeid.errors import EdgeidError
from edgeid.operations.results import Addition, RecordingInfo, RemovalResult
from edgeid.speakers.enrollment import MIN_ENROLLMENT_SECONDS
from edgeid.storage.snapshot import DeviceSnapshot
from edgeid.storage.state import PendingFileOperation, SpeakerRecord
from edgeid.storage.store import DeviceStore
from edgeid.text import format_count


def list_recordings(snapshot: DeviceSnapshot, record: SpeakerRecord) -> list[RecordingInfo]:
    """Return the local recordings, oldest first, and then those only in the bundle."""
    local = _list_local_recordings(record)
    local_ids = {recording.id for recording in local}
    return local + [
        RecordingInfo(recording.id, recording.seconds, "bundle", 0)
        for recording in snapshot.get_bundled_recordings(record)
        if recording.id not in local_ids
    ]


def get_last_addition(record: SpeakerRecord) -> Addition:
    local = _list_local_recordings(record)
    if not (local and local[-1].added):
        raise EdgeidError(
            f"{record.name} has no addition on this device to undo",
            hint="remove a recording instead",
            code="recording_not_found",
        )
    return Addition(
        record.id, [recording for recording in local if recording.added == local[-1].added]
    )


def remove_recordings(
    store: DeviceStore, record: SpeakerRecord, ids: Collection[str]
) -> RemovalResult:
    """Delete the local recordings among `ids`, and exclude the bundled ones from scoring."""
    removed = _select_recordings(record, list_recordings(store.snapshot, record), ids)
    total_seconds = _commit_removal(store, record, ids, excluded_ids=ids)
    return RemovalResult(record.name, removed, total_seconds, [])


def undo_addition(store: DeviceStore, record: SpeakerRecord, ids: Collection[str]) -> RemovalResult:
    """Delete the local recordings `ids`. A copy in the bundle is no part of the addition."""
    removed = _select_recordings(record, _list_local_recordings(record), ids)
    bundled_ids = {recording.id for recording in store.snapshot.get_bundled_recordings(record)}
    total_seconds = _commit_removal(store, record, ids, excluded_ids=set(ids) - bundled_ids)
    warnings = []
    if bundled_count := len(bundled_ids.intersection(ids)):
        warnings.append(
            f"the bundle has its own copy of {format_count(bundled_count, 'recording')}, which "
            f"still counts for {record.name}; remove it from their recordings if it is wrong"
        )
    return RemovalResult(record.name, removed, total_seconds, warnings)


def _list_local_recordings(record: SpeakerRecord) -> list[RecordingInfo]:
    return [
        RecordingInfo(stored.id, stored.seconds, "device", stored.added_time)
        for stored in record.recordings
    ]


def _select_recordings(
    record: SpeakerRecord, recordings: list[RecordingInfo], ids: Collection[str]
) -> list[RecordingInfo]:
    if unknown_ids := set(ids) - {recording.id for recording in recordings}:
        raise EdgeidError(
            f"{record.name} has no recording with id {min(unknown_ids)[:40]}, "
            "so nothing was removed",
            hint="check their list of recordings",
            code="recording_not_found",
        )
    return [recording for recording in recordings if recording.id in ids]


def _commit_removal(
    store: DeviceStore, record: SpeakerRecord, ids: Collection[str], excluded_ids: Collection[str]
) -> float:
    """Return the seconds of speech that remain. No bundle can restore `excluded_ids`."""
    # Format 1's summed vectors include the removed speech, so the rest must be embedded again.
    remaining = [
        recording if recording.fingerprint else replace(recording, seconds=0, vectors={})
        for recording in record.recordings
        if recording.id not in ids
    ]
    updated = replace(
        record, recordings=remaining, removed_ids=record.removed_ids.union(excluded_ids)
    )
    before = store.snapshot
    after = before.with_record(updated).rebuild_embeddings(store.files)
    updated = next(other for other in after.state.speakers if other.id == record.id)
    seconds = after.get_speech_seconds(updated)
    if record.id in before.speaker_models and record.id not in after.speaker_models:
        seconds = sum(recording.seconds for recording in after.get_scored_recordings(updated))
    if seconds < MIN_ENROLLMENT_SECONDS:
        raise EdgeidError(
            f"nothing was removed, because {record.name} would be left with {seconds:.1f} s of "
            f"speech, and a voice needs {MIN_ENROLLMENT_SECONDS} s",
            hint=f"add other speech first, or forget {record.name} to erase them",
            code="last_recordings",
        )
    deletions = [
        PendingFileOperation(record.name, recording.id)
        for recording in record.recordings
        if recording.id in ids
    ]
    store.commit_snapshot(after, deletions)
    return seconds
