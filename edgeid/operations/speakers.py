"""Changes to a device's speakers. Each runs within `DeviceStore.begin_transaction`, and commits."""

import difflib
import time
from collections.abc import Sequence

from msgspec.structs import replace

from edgeid.errors import EdgeidError
from edgeid.operations.enrollment_validation import validate_enrollment
from edgeid.operations.enrollment_warnings import get_enrollment_warnings
from edgeid.operations.results import EnrollmentResult, ForgetResult
from edgeid.serialization.paths import path_exists
from edgeid.speakers.enrollment import Recording, embed_new_speech, require_speech
from edgeid.speakers.names import clean_name, get_name_key
from edgeid.speakers.speaker_model import SpeakerModel
from edgeid.storage.recordings import encode_flac
from edgeid.storage.recovery import find_speaker_recordings
from edgeid.storage.snapshot import DeviceSnapshot
from edgeid.storage.speaker_matching import match_speakers
from edgeid.storage.state import LocalRecording, PendingFileOperation, SpeakerRecord
from edgeid.storage.store import DeviceStore, remove_forgotten_speakers


def get_record(snapshot: DeviceSnapshot, name: str) -> SpeakerRecord:
    if record := snapshot.records.get(get_name_key(name)):
        return record
    raise _build_not_found_error(snapshot, name)


def get_record_by_id(snapshot: DeviceSnapshot, speaker_id: str) -> SpeakerRecord:
    for record in snapshot.records.values():
        if record.id == speaker_id:
            return record
    raise EdgeidError(
        "that speaker has been forgotten, or is no longer in the bundle",
        hint="enrol them again",
        code="speaker_not_found",
    )


def require_unused_name(snapshot: DeviceSnapshot, name: str) -> None:
    if record := snapshot.records.get(get_name_key(name)):
        raise EdgeidError(
            f"a speaker named {record.name} is already enrolled",
            hint="add to their voice, or choose another name",
            code="speaker_exists",
        )


def _build_not_found_error(snapshot: DeviceSnapshot, name: str) -> EdgeidError:
    names = [record.name for record in snapshot.records.values()]
    similar_names = difflib.get_close_matches(name, names, n=1)
    return EdgeidError(
        f"no speaker named {name} is enrolled",
        hint=f"did you mean {similar_names[0]}?" if similar_names else "check the list of voices",
        code="speaker_not_found",
    )


def enroll_recordings(
    store: DeviceStore, name: str, recordings: list[Recording], *, force: bool
) -> EnrollmentResult:
    snapshot = store.snapshot
    record = snapshot.records.get(get_name_key(name)) or SpeakerRecord(clean_name(name))
    name, existing = record.name, snapshot.speaker_models.get(record.id)
    previous_seconds = existing.seconds if existing else 0
    # Only readable local audio counts as a duplicate, because only it can be embedded again.
    unreadable_ids = {
        recording.id for recording in recordings if store.files.check_recording(name, recording.id)
    }
    local = snapshot.get_compatible_local_recordings(record)
    local = [recording for recording in local if recording.id not in unreadable_ids]
    additions = embed_new_speech(recordings, local, snapshot.model)
    if recordings and not additions:
        warning = f"{name} already has this speech"
        return EnrollmentResult(name, 0, previous_seconds, [warning], record.id)

    require_speech(
        SpeakerModel.from_recordings(name, (embedded for _, embedded in additions)),
        is_new=not existing,
    )
    warnings: list[str] = []
    if not force:
        enrolled = list(snapshot.active_bundle.speakers)
        if record.is_active and not existing:  # an unusable speaker still has a voice to match
            enrolled.append(SpeakerModel.from_recordings(name, snapshot.get_all_recordings(record)))
        shares_recording = any(recording.id in record.own_ids for recording in recordings)
        additions, warnings = validate_enrollment(
            snapshot.model, name, additions, enrolled, shares_recording=shares_recording
        )
    added, added_time = (
        SpeakerModel.from_recordings(name, (embedded for _, embedded in additions)),
        time.time(),
    )
    updated = snapshot.with_recordings(
        record,
        [LocalRecording.from_embedded(recording, added_time) for recording in added.recordings],
    )
    _commit_recordings(store, updated, name, [recording for recording, _ in additions])
    speaker = updated.speaker_models[record.id]
    warnings += get_enrollment_warnings(snapshot.active_bundle, added, speaker)
    previous_ids = {recording.id for recording in record.recordings}
    added_ids = [recording.id for recording in added.recordings if recording.id not in previous_ids]
    added_seconds = max(0, speaker.seconds - previous_seconds)
    return EnrollmentResult(name, added_seconds, speaker.seconds, warnings, record.id, added_ids)


def _commit_recordings(
    store: DeviceStore, snapshot: DeviceSnapshot, name: str, recordings: Sequence[Recording]
) -> None:
    """Write the audio and commit `snapshot`. On failure, delete the uncommitted new files."""
    new_ids = {
        recording.id
        for recording in recordings
        if not path_exists(store.files.get_recording_path(name, recording.id))
    }
    try:
        for recording in recordings:
            store.files.write_recording(name, recording.id, encode_flac(recording.samples))
        store.commit_snapshot(snapshot)
    except OSError:
        records = store.directory.read_state().speakers
        committed_ids = {stored.id for record in records for stored in record.recordings}
        for recording_id in new_ids - committed_ids:
            store.files.apply_operation(PendingFileOperation(name, recording_id))
        raise


def rename_speaker(store: DeviceStore, old_name: str, new_name: str) -> None:
    snapshot, new_name = store.snapshot, clean_name(new_name)
    record = get_record(snapshot, old_name)
    if snapshot.records.get(get_name_key(new_name), record) is not record:
        raise EdgeidError(
            f"a speaker named {new_name} is already enrolled",
            hint="choose another name",
            code="invalid_name",
        )
    former_names = [name for name in dict.fromkeys(record.names) if name != new_name]
    snapshot = snapshot.with_record(replace(record, name=new_name, former_names=former_names))
    tombstones = snapshot.state.tombstones.remove_entries([new_name], [])
    # Match again, because a bundled speaker may now be able to use `old_name`.
    snapshot, _ = match_speakers(snapshot.with_state(tombstones=tombstones))
    store.commit_snapshot(snapshot)


def forget_speaker(
    store: DeviceStore, name: str, *, missing_ok: bool, request_id: str = ""
) -> ForgetResult:
    """Delete a speaker under all of their names, from every directory and stored bundle."""
    snapshot, state = store.snapshot, store.snapshot.state
    if request_id in state.applied_request_ids:
        return ForgetResult(True, [], [])
    existing = _find_record_to_forget(snapshot, name, match_bundle_names=missing_ok)
    record = existing or SpeakerRecord(clean_name(name))
    others = _get_other_records(snapshot, record)
    other_keys = {get_name_key(other_name) for other in others for other_name in other.names}
    keys = set(map(get_name_key, record.names)) - other_keys | {get_name_key(name)}
    stored_bundles = store.directory.read_stored_bundles(state)
    bundled_ids = {
        recording.id
        for bundle in stored_bundles.values()
        for speaker in bundle.speakers
        if get_name_key(speaker.name) in keys
        for recording in speaker.recordings
    }
    ids_by_name = find_speaker_recordings(record, others, store.files)
    was_known = bool(existing or bundled_ids or ids_by_name or state.tombstones.has_name(name))
    if not (was_known or missing_ok):
        raise _build_not_found_error(snapshot, name)

    ids = record.known_ids.union(bundled_ids, *ids_by_name.values()) - record.removed_ids
    ids = ids.difference(*(other.own_ids for other in others))
    state = replace(
        state,
        speakers=others,
        tombstones=state.tombstones.add_entries(keys, ids).add_speaker_id(record.id),
        applied_request_ids=[*state.applied_request_ids, *filter(None, [request_id])],
        must_clean_bundles=True,
    )
    store.commit_snapshot(
        DeviceSnapshot(state, remove_forgotten_speakers(snapshot.bundle, state), snapshot.network),
        [PendingFileOperation(directory_name, None) for directory_name in ids_by_name],
        stored_bundles,
    )
    return ForgetResult(was_known, sorted(keys), sorted(ids))


def _find_record_to_forget(
    snapshot: DeviceSnapshot, name: str, *, match_bundle_names: bool
) -> SpeakerRecord | None:
    """Find an active or inactive record. A workstation knows only the bundle's names."""
    records, key = snapshot.state.speakers, get_name_key(name)
    for record in records:
        if get_name_key(record.name) == key:
            return record
    for record in records:
        if record.name_in_bundle and get_name_key(record.name_in_bundle) == key:
            if match_bundle_names:
                return record
            raise EdgeidError(
                f"speaker {name} is named {record.name} on this device",
                hint="forget that name",
                code="speaker_not_found",
            )
    return None


def _get_other_records(snapshot: DeviceSnapshot, record: SpeakerRecord) -> list[SpeakerRecord]:
    return [other for other in snapshot.state.speakers if other.id != record.id]
