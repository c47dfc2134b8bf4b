"""Matches a bundle's speakers to a device's speaker records.

A speaker matches the record with which it shares the most recordings, whatever their names.
Otherwise it matches the record with its name, current or former, if it passes the check that any
other addition to that record must pass.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from edgeid.speakers.names import get_name_key
from edgeid.speakers.speaker_model import SpeakerModel
from edgeid.storage.snapshot import DeviceSnapshot
from edgeid.storage.speaker_verification import SpeakerVerifier, choose_common_system
from edgeid.storage.state import SpeakerRecord


class _Candidate(NamedTuple):
    shared_recording_count: int
    has_same_name: bool
    record: SpeakerRecord
    speaker: SpeakerModel


class _Links(NamedTuple):
    records: dict[str, SpeakerRecord]  # by id, after linking
    bundled_names: set[str]
    warnings: list[str]


def match_speakers(
    snapshot: DeviceSnapshot, previous: DeviceSnapshot | None = None, *, force: bool = False
) -> tuple[DeviceSnapshot, list[str]]:
    """Link each bundled speaker to a record. Also return a warning for each skipped or forced one.

    `previous` is the snapshot before a change of bundle. `force` merges namesakes that differ.
    """
    state = snapshot.state
    links, linked_names, warnings = _choose_links(snapshot, previous, force)
    # An inactive record is retained for one rollback only.
    is_new_bundle = state.matched_bundle_id != state.bundle_id
    records = _adopt_bundle_names(
        [
            links.get(record.id) or replace(record, name_in_bundle=None)
            for record in state.speakers
            if record.is_active or record.id in links or not is_new_bundle
        ]
    )

    used_keys = _get_active_keys(records)
    for speaker in snapshot.bundle.speakers:
        if speaker.name in linked_names:
            continue
        if get_name_key(speaker.name) not in used_keys:
            records.append(_link_record(SpeakerRecord(speaker.name), speaker))
        else:
            warnings.append(
                f"skipped the bundle's {speaker.name}, who does not match the local speaker of "
                "that name; rename one, or force the installation if they are one person"
            )
    active_keys = _get_active_keys(records)
    records = [
        record
        for record in records
        if record.is_active or get_name_key(record.name) not in active_keys
    ]
    return snapshot.with_state(speakers=records, matched_bundle_id=state.bundle_id), warnings


def _get_active_keys(records: list[SpeakerRecord]) -> set[str]:
    return {get_name_key(record.name) for record in records if record.is_active}


def _choose_links(snapshot: DeviceSnapshot, previous: DeviceSnapshot | None, force: bool) -> _Links:
    """Assign bundled speakers to records one to one, greedily, strongest evidence first."""
    links = _Links({}, set(), [])
    evidence = attrgetter("shared_recording_count", "has_same_name")
    candidates = sorted(_find_candidates(snapshot), key=evidence, reverse=True)
    for shared_count, _, record, speaker in candidates:
        if record.id in links.records or speaker.name in links.bundled_names:
            continue
        if not (shared_count or (is_match := _verify_speaker(snapshot, previous, record, speaker))):
            if not record.recordings and is_match is None:
                # Nothing is merged, but the ids may be another person's and must not link later.
                record = replace(record, known_ids=frozenset())
            elif record.recordings and force:
                links.warnings.append(
                    f"merged the bundle's {speaker.name} with the local {record.name}, although "
                    "their voices do not match; if they are two people, remove the bundle's "
                    "recordings from that speaker"
                )
            else:
                continue
        links.records[record.id] = _link_record(record, speaker)
        links.bundled_names.add(speaker.name)
    return links


def _find_candidates(snapshot: DeviceSnapshot) -> Iterator[_Candidate]:
    """Yield each pair of a record and a bundled speaker that shares a recording or a name."""
    records = snapshot.state.speakers
    indices_by_recording, indices_by_name = defaultdict(list), defaultdict(list)
    for index, record in enumerate(records):
        for recording_id in record.known_ids:
            indices_by_recording[recording_id].append(index)
        for name in record.names:
            indices_by_name[get_name_key(name)].append(index)
    for speaker in snapshot.bundle.speakers:
        key, ids = get_name_key(speaker.name), [recording.id for recording in speaker.recordings]
        shared_counts = Counter(
            index for recording_id in ids for index in indices_by_recording[recording_id]
        )
        for index in sorted({*shared_counts, *indices_by_name[key]}):
            record = records[index]
            # A recording that was removed from a speaker may belong to someone else.
            removed_count = sum(recording_id in record.removed_ids for recording_id in ids)
            shared_count = max(shared_counts[index] - removed_count, 0)
            if shared_count or index in indices_by_name[key]:
                yield _Candidate(shared_count, get_name_key(record.name) == key, record, speaker)


def _verify_speaker(
    snapshot: DeviceSnapshot,
    previous: DeviceSnapshot | None,
    record: SpeakerRecord,
    speaker: SpeakerModel,
) -> bool | None:
    """Return whether `speaker` has the voice of `record`, or None if they cannot be compared."""
    recordings = snapshot.get_compatible_local_recordings(record)
    if previous and not record.recordings:
        recordings = previous.get_bundled_recordings(record)
    enrolled = SpeakerModel.from_recordings(record.name, recordings)
    if (system := choose_common_system(snapshot.model, [enrolled, speaker])) is None:
        return None
    others = [other for key, other in snapshot.local_speaker_models.items() if key != record.id]
    return SpeakerVerifier(system, enrolled, others).verify_speech(speaker).is_accepted


def _link_record(record: SpeakerRecord, speaker: SpeakerModel) -> SpeakerRecord:
    """A speaker whose recordings were all removed on this device has no speech: leave it out."""
    ids = {recording.id for recording in speaker.recordings}
    has_speech = record.recordings or not ids <= record.removed_ids
    name_in_bundle = speaker.name if has_speech else None
    return replace(record, name_in_bundle=name_in_bundle, known_ids=record.known_ids | ids)


def _adopt_bundle_names(records: list[SpeakerRecord]) -> list[SpeakerRecord]:
    """Use the bundle's names, unless that reverts a local rename or duplicates a name."""
    new_names = {
        record.id: name
        for record in records
        if (name := record.name_in_bundle) and name not in (record.name, *record.former_names)
    }
    while True:
        renamed = [
            replace(record, name=new_names.get(record.id, record.name)) for record in records
        ]
        key_counts = Counter(get_name_key(record.name) for record in renamed if record.is_active)
        unique_names = {
            record_id: name
            for record_id, name in new_names.items()
            if key_counts[get_name_key(name)] == 1
        }
        if unique_names == new_names:
            return renamed
        new_names = unique_names
