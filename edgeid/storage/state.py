"""The state file, which lists what a data directory contains.

These structs are stored. Their encoded names never change: use `field(name=...)` to rename one.
"""

import hashlib
import os
from typing import Annotated, Self

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from edgeid.bundle import BUILT_IN_ID, schema
from edgeid.bundle.conversion import dump_recording
from edgeid.bundle.migrations import format1
from edgeid.serialization.file_format import FileFormat, return_unchanged
from edgeid.speakers.names import get_name_key
from edgeid.speakers.speaker_model import EmbeddedRecording
from edgeid.storage.tombstones import Tombstones

_FORMAT1_BUILT_IN_ID = "1bb1d101816c34b3"

Name = Annotated[str, Meta(min_length=1)]


class LocalRecording(schema.Recording, frozen=True):
    """A recording whose audio is on this device."""

    # Unix time, equal for the recordings of one enrollment; 0 if unknown.
    added_time: float = field(default=0, name="added")

    @classmethod
    def from_embedded(cls, recording: EmbeddedRecording, added_time: float) -> Self:
        return replace(dump_recording(recording, cls), added_time=added_time)


class SpeakerRecord(Struct, frozen=True):
    """A speaker that this device knows, from local recordings, from a bundle, or from both."""

    name: Name
    id: str = field(default_factory=lambda: os.urandom(6).hex())
    recordings: list[LocalRecording] = []
    name_in_bundle: str | None = field(default=None, name="bundled_as")  # the active bundle
    former_names: list[str] = []  # replaced on this device, so that no bundle reverts a rename
    # Every recording that has belonged to the speaker, locally or in any bundle.
    known_ids: frozenset[str] = field(default=frozenset(), name="known")
    # Recordings that no bundle may restore.
    removed_ids: frozenset[str] = field(default=frozenset(), name="removed")

    @property
    def is_active(self) -> bool:
        """False if the speaker is only in the previous bundle, and is retained for a rollback."""
        return bool(self.recordings or self.name_in_bundle)

    @property
    def own_ids(self) -> frozenset[str]:
        """The recordings that identify the speaker. A removed one may be someone else's."""
        return self.known_ids - self.removed_ids

    @property
    def names(self) -> list[str]:
        return [self.name, *self.former_names, *filter(None, [self.name_in_bundle])]


class PendingFileOperation(Struct, frozen=True):
    """A move or deletion. It is committed first, so that the next start can complete it."""

    name: Name
    recording_id: schema.RecordingId | None = field(name="recording")  # None for the directory
    move_to: Name | None = None  # None to delete


class State(Struct, frozen=True):
    bundle_id: str = field(default=BUILT_IN_ID, name="bundle")
    previous_bundle_id: str | None = field(default=None, name="previous")
    was_rolled_back: bool = False  # if so, the previous bundle is the newer of the two
    network_id: str | None = field(default=None, name="network")
    # The bundle that was active when the network was added.
    network_bundle_id: str | None = field(default=None, name="network_added_under")
    speakers: list[SpeakerRecord] = field(default_factory=list, name="members")
    # The bundle against which `speakers` were last matched.
    matched_bundle_id: str | None = field(default=BUILT_IN_ID, name="members_follow")
    tombstones: Tombstones = field(default_factory=Tombstones, name="forgotten")
    # Of a workstation's forget requests, which may be delivered again.
    applied_request_ids: list[str] = field(default_factory=list, name="obeyed")
    # Counts the changes to the two fields above, to detect a state that is older than their copy.
    tombstone_revision: int = 0
    pending_operations: list[PendingFileOperation] = field(default_factory=list, name="chores")
    must_clean_bundles: bool = False  # the stored bundles may still contain a forgotten speaker
    # The bundle that failed to load, until a bundle is installed or rolled back to.
    damaged_bundle_id: str | None = field(default=None, name="damaged_bundle")

    @property
    def tombstone_fields(self) -> "State":
        """A state with only what must outlive the state file. It contains no name or embedding."""
        return State(
            tombstones=self.tombstones,
            applied_request_ids=self.applied_request_ids,
            tombstone_revision=self.tombstone_revision,
        )

    def with_bundle(self, bundle_id: str, *, is_rollback: bool = False) -> Self:
        if bundle_id == self.bundle_id:
            return replace(self, damaged_bundle_id=None)
        return replace(
            self,
            bundle_id=bundle_id,
            previous_bundle_id=self.bundle_id,
            was_rolled_back=is_rollback and not self.was_rolled_back,
            damaged_bundle_id=None,
        )


def _migrate_state(stored: format1.State) -> State:
    # In format 1, installing the built-in bundle stored a copy of it.
    bundle_id, previous_bundle_id, network_bundle_id = (
        BUILT_IN_ID if stored_id == _FORMAT1_BUILT_IN_ID else stored_id
        for stored_id in (stored.bundle, stored.previous, stored.network_added_under)
    )
    by_key: dict[str, tuple[str, list[LocalRecording]]] = {}
    moves: list[PendingFileOperation] = []
    for local in stored.speakers:
        speaker, ids = local.speaker, [file_name[:16] for file_name in local.recordings]
        new_name = format1.migrate_name(speaker.name)
        name, recordings = by_key.setdefault(get_name_key(new_name), (new_name, []))
        # Format 1 stored only the summed vectors. The first recording has them until re-embedding.
        first_id, *other_ids = ids or [format1.migrate_recording(speaker).id]
        recordings += [LocalRecording(first_id, speaker.seconds, speaker.vectors)]
        recordings += [LocalRecording(recording_id, 0, {}) for recording_id in other_ids]
        if name != speaker.name:
            moves += [PendingFileOperation(speaker.name, file_id, name) for file_id in ids]
    records = []
    for key, (name, recordings) in by_key.items():
        # The id is deterministic, because the directory may not be writable yet.
        speaker_id = hashlib.sha256(stored.salt + b"id" + key.encode()).hexdigest()[:12]
        known_ids = frozenset(recording.id for recording in recordings)
        records.append(SpeakerRecord(name, speaker_id, recordings, known_ids=known_ids))
    return State(
        bundle_id=bundle_id or BUILT_IN_ID,
        previous_bundle_id=None if previous_bundle_id == bundle_id else previous_bundle_id,
        network_id=stored.network,
        network_bundle_id=network_bundle_id,
        speakers=records,
        matched_bundle_id=None,
        tombstones=Tombstones(stored.salt, frozenset(stored.tombstones)),
        pending_operations=moves,
        must_clean_bundles=bool(stored.tombstones),
    )


STATE_FORMAT: FileFormat[State] = FileFormat(
    b"EDGEST",
    "an edgeid state file",
    "run `edgeid recover` to rebuild it from the recordings",
    {1: (format1.State, _migrate_state), 2: (State, return_unchanged)},
)
