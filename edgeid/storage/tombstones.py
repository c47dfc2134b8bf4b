"""Tombstones of forgotten speakers: salted hashes of their names, ids and recording ids."""

import hashlib
import os
from collections.abc import Collection, Iterable
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from edgeid.bundle.format import Bundle
from edgeid.speakers.names import get_name_key
from edgeid.speakers.speaker_model import SpeakerModel

_SPEAKER_ID_PREFIX = "speaker:"


class Tombstones(Struct, frozen=True):
    salt: bytes = field(default_factory=lambda: os.urandom(16))
    hashes: frozenset[str] = field(default=frozenset(), name="marks")

    def add_entries(self, names: Iterable[str], recording_ids: Iterable[str]) -> Self:
        return replace(self, hashes=self.hashes | self._hash_entries(names, recording_ids))

    def remove_entries(self, names: Iterable[str], recording_ids: Iterable[str]) -> Self:
        return replace(self, hashes=self.hashes - self._hash_entries(names, recording_ids))

    def restore_speakers(self, names: Iterable[str], bundle: Bundle) -> Self:
        """Remove the tombstones of `names`, and of their recordings in `bundle`."""
        keys = set(map(get_name_key, names))
        speakers = [speaker for speaker in bundle.speakers if get_name_key(speaker.name) in keys]
        ids = (recording.id for speaker in speakers for recording in speaker.recordings)
        return self.remove_entries(keys, ids)

    def has_name(self, name: str) -> bool:
        return bool(self.hashes and self.hashes & self._hash_entries([name], []))

    def add_speaker_id(self, speaker_id: str) -> Self:
        """A speaker id is never reused, so its tombstone is never removed."""
        return self.add_entries([], [_SPEAKER_ID_PREFIX + speaker_id])

    def has_speaker_id(self, speaker_id: str) -> bool:
        return self.has_recording(_SPEAKER_ID_PREFIX + speaker_id)

    def has_recording(self, recording_id: str) -> bool:
        return bool(self.hashes and self.hashes & self._hash_entries([], [recording_id]))

    def filter_bundle(self, bundle: Bundle, enrolled_names: Collection[str] = ()) -> Bundle:
        """Remove forgotten speakers, under any name. Return `bundle` itself if it has none.

        A speaker in `enrolled_names` was enrolled again, and loses only the forgotten recordings.
        """
        speakers, enrolled_keys = [], set(map(get_name_key, enrolled_names))
        for speaker in bundle.speakers:
            if self.has_name(speaker.name):
                continue
            recordings = [
                recording
                for recording in speaker.recordings
                if not self.has_recording(recording.id)
            ]
            if len(recordings) == len(speaker.recordings):
                speakers.append(speaker)
            elif recordings and get_name_key(speaker.name) in enrolled_keys:
                speakers.append(SpeakerModel.from_recordings(speaker.name, recordings))
        is_unchanged = list(map(id, speakers)) == list(map(id, bundle.speakers))
        return bundle if is_unchanged else Bundle(bundle.model, speakers)

    def _hash_entries(self, names: Iterable[str], recording_ids: Iterable[str]) -> set[str]:
        # No name contains a NUL, so a name cannot collide with an id.
        entries = [
            *map(get_name_key, names),
            *(f"\0{recording_id}" for recording_id in recording_ids),
        ]
        return {hashlib.sha256(self.salt + entry.encode()).hexdigest()[:32] for entry in entries}


def get_exclusion_warnings(original: Bundle, filtered: Bundle) -> list[str]:
    """Return a warning that names the speakers in `original` but not in `filtered`, if any."""
    original_names, filtered_names = (
        {speaker.name for speaker in bundle.speakers} for bundle in (original, filtered)
    )
    names = ", ".join(sorted(original_names - filtered_names))
    hint = "enrol them again, or restore them by name along with the bundle"
    return [f"skipped speakers that were forgotten here: {names}; {hint}"] if names else []
