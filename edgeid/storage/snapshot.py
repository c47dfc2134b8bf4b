"""An immutable snapshot of a device: its speakers, and the model that scores them.

A speaker's model is the union of their recordings in the bundle and on the device.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from msgspec.structs import replace

from edgeid.bundle.conversion import load_recordings
from edgeid.bundle.format import Bundle
from edgeid.errors import EdgeidError
from edgeid.scoring.model import Model
from edgeid.scoring.system import System
from edgeid.speakers.enrollment import MIN_ENROLLMENT_SECONDS, Recording
from edgeid.speakers.names import get_name_key
from edgeid.speakers.speaker_model import EmbeddedRecording, SpeakerModel, merge_recordings
from edgeid.storage.recordings import RecordingStore
from edgeid.storage.state import LocalRecording, SpeakerRecord, State

# Below the enrollment minimum, because another VAD may detect less speech in the same audio.
_MIN_USABLE_SECONDS = MIN_ENROLLMENT_SECONDS / 2


@dataclass(frozen=True)
class DeviceSnapshot:
    state: State
    bundle: Bundle  # with forgotten speakers already removed
    network: System | None  # added on this device

    @cached_property
    def model(self) -> Model:
        """If the bundle and the device each have a network, the one installed later is used."""
        model = self.bundle.model
        is_network_newer = self.state.network_bundle_id == self.state.bundle_id
        if self.network and (is_network_newer or not model.get_system("neural")):
            return model.replace_system(self.network)
        return model

    @cached_property
    def records(self) -> dict[str, SpeakerRecord]:
        """The active speakers by name key, sorted."""
        records = (record for record in self.state.speakers if record.is_active)
        return dict(sorted({get_name_key(record.name): record for record in records}.items()))

    @cached_property
    def speaker_models(self) -> dict[str, SpeakerModel]:
        """The speakers that `model` can score, by speaker id."""
        speakers = {}
        for record in self.records.values():
            speaker = SpeakerModel.from_recordings(record.name, self.get_scored_recordings(record))
            if speaker.seconds >= MIN_ENROLLMENT_SECONDS or (
                speaker.seconds >= _MIN_USABLE_SECONDS and self._is_fully_embedded(record)
            ):
                speakers[record.id] = speaker
        return speakers

    @cached_property
    def local_speaker_models(self) -> dict[str, SpeakerModel]:
        """The speakers as their compatible local recordings alone give them, by speaker id."""
        return {
            record.id: SpeakerModel.from_recordings(record.name, recordings)
            for record in self.records.values()
            if (recordings := self.get_compatible_local_recordings(record))
        }

    @cached_property
    def active_bundle(self) -> Bundle:
        return Bundle(self.model, list(self.speaker_models.values()))

    @property
    def incompatible_names(self) -> list[str]:
        """The speakers who cannot be scored only because they lack embeddings for `model`."""
        return [
            record.name
            for record in self.records.values()
            if not (record.id in self.speaker_models or self._is_fully_embedded(record))
        ]

    def get_speech_seconds(self, record: SpeakerRecord) -> float:
        """Return the seconds that are scored, or all stored seconds if `record` is unusable."""
        if speaker := self.speaker_models.get(record.id):
            return speaker.seconds
        return sum(recording.seconds for recording in self.get_all_recordings(record))

    def get_all_recordings(self, record: SpeakerRecord) -> list[EmbeddedRecording]:
        return load_recordings(record.recordings) + self.get_bundled_recordings(record)

    def get_bundled_recordings(self, record: SpeakerRecord) -> list[EmbeddedRecording]:
        speaker = self._bundled_speakers.get(record.name_in_bundle)
        recordings = speaker.recordings if speaker else []
        return [recording for recording in recordings if recording.id not in record.removed_ids]

    def get_compatible_local_recordings(self, record: SpeakerRecord) -> list[EmbeddedRecording]:
        return self._filter_compatible(load_recordings(record.recordings))

    def get_scored_recordings(self, record: SpeakerRecord) -> list[EmbeddedRecording]:
        """Return the local and bundled recordings that `model` can score, without duplicates."""
        bundled = self._filter_compatible(self.get_bundled_recordings(record))
        return merge_recordings(self.get_compatible_local_recordings(record), bundled)

    def with_state(self, **changes: Any) -> Self:
        return type(self)(replace(self.state, **changes), self.bundle, self.network)

    def with_record(self, record: SpeakerRecord) -> Self:
        """Replace the record that has the same id, and any inactive one that has the same name."""
        others = [
            other
            for other in self.state.speakers
            if other.id != record.id
            and (other.is_active or get_name_key(other.name) != get_name_key(record.name))
        ]
        return self.with_state(speakers=[*others, record])

    def with_recordings(self, record: SpeakerRecord, added: Sequence[LocalRecording]) -> Self:
        """Append `added` to `record`, and remove the tombstones of both.

        A recording that `record` already has is replaced, but stays part of its own addition.
        """
        ids = {recording.id for recording in added}
        recordings = {recording.id: recording for recording in record.recordings}
        for recording in added:
            added_time = recordings.get(recording.id, recording).added_time
            recordings[recording.id] = replace(recording, added_time=added_time)
        updated = replace(
            record,
            recordings=list(recordings.values()),
            known_ids=record.known_ids | ids,
            removed_ids=record.removed_ids - ids,
        )
        tombstones = self.state.tombstones.remove_entries([record.name], ids)
        return self.with_record(updated).with_state(tombstones=tombstones)

    def rebuild_embeddings(self, files: RecordingStore) -> Self:
        """Embed the readable local recordings that are stale. Return `self` if there are none."""
        records = [self._rebuild_record(record, files) for record in self.state.speakers]
        is_unchanged = list(map(id, records)) == list(map(id, self.state.speakers))
        return self if is_unchanged else self.with_state(speakers=records)

    @cached_property
    def _bundled_speakers(self) -> dict[str | None, SpeakerModel]:
        return {speaker.name: speaker for speaker in self.bundle.speakers}

    def _is_fully_embedded(self, record: SpeakerRecord) -> bool:
        recordings = self.get_all_recordings(record)
        return all(recording.is_compatible_with(self.model) for recording in recordings)

    def _filter_compatible(
        self, recordings: Iterable[EmbeddedRecording]
    ) -> list[EmbeddedRecording]:
        return [recording for recording in recordings if recording.is_compatible_with(self.model)]

    def _rebuild_record(self, record: SpeakerRecord, files: RecordingStore) -> SpeakerRecord:
        stale = [
            recording
            for recording in load_recordings(record.recordings)
            if not (recording.fingerprint and recording.is_compatible_with(self.model))
        ]
        samples_by_id = {}
        for recording in stale:
            with suppress(EdgeidError, OSError):
                samples_by_id[recording.id] = files.read_samples(record.name, recording.id)
        # A stale but compatible recording has format 1's sum over all of them: rebuild all or none.
        if not samples_by_id or (
            len(samples_by_id) < len(stale) and self._filter_compatible(stale)
        ):
            return record

        def rebuild_recording(stored: LocalRecording) -> LocalRecording:
            if stored.id not in samples_by_id:
                return stored
            analyzed = Recording.from_samples(samples_by_id[stored.id], self.model.vad, stored.id)
            return LocalRecording.from_embedded(
                analyzed.embed_speech(self.model), stored.added_time
            )

        return replace(record, recordings=list(map(rebuild_recording, record.recordings)))
