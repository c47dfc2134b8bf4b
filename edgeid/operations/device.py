"""Every operation that reads or changes a device's model and speakers."""

import hashlib
import os
from collections.abc import Callable, Iterator
from typing import Literal

from edgeid.bundle.format import BUNDLE_FORMAT, Bundle
from edgeid.dsp.arrays import Array
from edgeid.errors import (
    ConfirmationRequiredError,
    EdgeidError,
    ErrorDetails,
    get_error_details,
)
from edgeid.operations import models, recordings, speakers
from edgeid.operations.results import (
    Addition,
    EnrollmentResult,
    ForgetResult,
    InstallResult,
    RecordingInfo,
    RejectedEnrollment,
    RemovalResult,
    RollbackPreview,
    SpeakerInfo,
)
from edgeid.speakers.enrollment import (
    Clip,
    EnrollmentRecorder,
    Recording,
    prepare_recordings,
    validate_recordings,
)
from edgeid.storage import recovery
from edgeid.storage.data_directory import DataDirectory
from edgeid.storage.recordings import encode_flac
from edgeid.storage.snapshot import DeviceSnapshot
from edgeid.storage.state import SpeakerRecord
from edgeid.storage.store import DeviceStore
from edgeid.text import format_count

_MICROPHONE_SOURCE_NAME = "the recording"


class Device:
    """Thread-safe. The control socket exposes its public methods."""

    def __init__(self, directory: DataDirectory, microphone: Callable[[], Iterator[Array]]) -> None:
        self._directory, self._microphone = directory, microphone
        self._is_muted = directory.read_metadata_file("muted") is not None
        self._store = DeviceStore(directory)
        models.upgrade_network(self._store)
        self._store.refresh_snapshot()

    def get_active_bundle(self) -> Bundle:
        """Return the active model and the speakers it can score. Each change makes a new object."""
        return self._store.snapshot.active_bundle

    def serialize_active_bundle(self) -> bytes:
        return BUNDLE_FORMAT.serialize(self.get_active_bundle())

    def get_bundle_id(self) -> str:
        return self._store.snapshot.state.bundle_id

    def get_directory_id(self) -> str:
        """Return an opaque id of the data directory. A new or rebuilt state may change it."""
        salt = self._store.snapshot.state.tombstones.salt
        return hashlib.sha256(b"directory" + salt).hexdigest()[:16]

    def get_fallback_error(self) -> ErrorDetails | None:
        """Return an error if the installed bundle or added model failed to load."""
        return models.get_fallback_error(self._store.snapshot)

    def list_speakers(self) -> list[SpeakerInfo]:
        snapshot = self._store.snapshot
        return [_describe_speaker(snapshot, record) for record in snapshot.records.values()]

    def is_muted(self) -> bool:
        return self._is_muted

    def set_muted(self, muted: bool) -> None:
        """Apply `muted` immediately, even if storing it then fails."""
        self._is_muted = muted
        if muted != (self._directory.read_metadata_file("muted") is not None):
            self._directory.write_metadata_file("muted", b"" if muted else None)

    def get_page_token(self, renew: bool) -> str:
        if renew or not (token := self._directory.read_metadata_file("page-token")):
            token = os.urandom(16).hex().encode()
            self._directory.write_metadata_file("page-token", token)
        return token.decode(errors="replace")

    def capture_audio(self) -> Iterator[Array]:
        """Yield blocks from the device's microphone until the caller stops reading."""
        if self._is_muted:
            raise EdgeidError(
                "cannot capture audio: the device is muted", hint="unmute it first", code="muted"
            )
        yield from self._microphone()

    def enroll_speaker(self, name: str, clips: list[Clip], force: bool) -> EnrollmentResult:
        """Create the speaker `name`, or add `clips` to it. `force` skips validation."""
        with self._store.begin_transaction(only_adds=True) as snapshot:
            usable, warnings = prepare_recordings(clips, snapshot.model.vad)
            result = speakers.enroll_recordings(self._store, name, usable, force=force)
            return result.prepend_warnings(warnings)

    def create_speaker(self, name: str, clips: list[Clip], force: bool) -> EnrollmentResult:
        """Enroll a new speaker. If `name` is in use, raise, even with `force`."""
        with self._store.begin_transaction(only_adds=True) as snapshot:
            speakers.require_unused_name(snapshot, name)
            return self.enroll_speaker(name, clips, force)

    def add_recordings(self, speaker_id: str, clips: list[Clip], force: bool) -> EnrollmentResult:
        """Add `clips` to an existing speaker. `speaker_id` stays valid after a rename."""
        with self._store.begin_transaction(only_adds=True) as snapshot:
            record = speakers.get_record_by_id(snapshot, speaker_id)
            return self.enroll_speaker(record.name, clips, force)

    def enroll_from_microphone(
        self, name: str, force: bool
    ) -> Iterator[float | EnrollmentResult | RejectedEnrollment]:
        """Yield the seconds of speech so far after each audio block, and then the result."""
        recorder = EnrollmentRecorder(self._store.snapshot.model.vad)
        for _ in recorder.record_blocks(self.capture_audio()):
            yield float(recorder.seconds)
        result: EnrollmentResult | RejectedEnrollment
        with self._store.begin_transaction(only_adds=True) as snapshot:
            recording = recorder.finish_recording()
            if snapshot.model.vad is not recorder.vad:  # a bundle was installed while recording
                recording = Recording.from_samples(recording.samples, snapshot.model.vad)
            usable, warnings = validate_recordings([(_MICROPHONE_SOURCE_NAME, recording)])
            try:
                result = speakers.enroll_recordings(self._store, name, usable, force=force)
                result = result.prepend_warnings(warnings)
            except ConfirmationRequiredError as error:
                clip = Clip(_MICROPHONE_SOURCE_NAME, recording.samples)
                result = RejectedEnrollment(get_error_details(error), clip)
        yield result

    def rename_speaker(self, old_name: str, new_name: str) -> None:
        with self._store.begin_transaction():
            speakers.rename_speaker(self._store, old_name, new_name)

    def list_recordings(self, name: str) -> list[RecordingInfo]:
        """Return the local recordings, oldest first, and then those only in the bundle."""
        snapshot = self._store.snapshot
        return recordings.list_recordings(snapshot, speakers.get_record(snapshot, name))

    def list_local_recordings(self) -> dict[str, list[str]]:
        """Return the ids by speaker name."""
        return {
            record.name: [recording.id for recording in record.recordings]
            for record in self._store.snapshot.records.values()
            if record.recordings
        }

    def export_recording(self, name: str, recording_id: str) -> bytes:
        """Return a local recording as FLAC."""
        record = speakers.get_record(self._store.snapshot, name)
        if recording_id not in (stored.id for stored in record.recordings):
            raise EdgeidError(
                f"{record.name} has no local recording with id {recording_id[:40]}",
                hint="check their list of recordings",
                code="recording_not_found",
            )
        return encode_flac(self._store.files.read_samples(record.name, recording_id))

    def remove_recordings(self, name: str, ids: list[str]) -> RemovalResult:
        """Remove exactly `ids`, local or bundled. Raise if too little speech would remain."""
        with self._store.begin_transaction() as snapshot:
            record = speakers.get_record(snapshot, name)
            return recordings.remove_recordings(self._store, record, ids)

    def get_last_addition(self, name: str) -> Addition:
        return recordings.get_last_addition(speakers.get_record(self._store.snapshot, name))

    def undo_addition(self, speaker_id: str, ids: list[str]) -> RemovalResult:
        """Remove exactly the local recordings `ids`, whatever has been added since."""
        with self._store.begin_transaction() as snapshot:
            record = speakers.get_record_by_id(snapshot, speaker_id)
            return recordings.undo_addition(self._store, record, ids)

    def undo_enrollment(self, name: str) -> RemovalResult:
        """Undo the last addition to `name`."""
        with self._store.begin_transaction():
            addition = self.get_last_addition(name)
            ids = [recording.id for recording in addition.recordings]
            return self.undo_addition(addition.speaker_id, ids)

    def count_orphaned_recordings(self) -> dict[str, int]:
        """Return the count of orphaned recordings by directory name."""
        try:
            return self._count_orphans()
        except PermissionError:  # `check_recordings` reports it; listing speakers must still work
            return {}

    def recover_recordings(self) -> list[str]:
        with self._store.begin_transaction():
            return recovery.adopt_orphaned_recordings(self._store)

    def check_recordings(self) -> list[ErrorDetails]:
        """Read every recording, and return an error for each that is orphaned or unreadable."""
        try:
            errors = list(map(describe_orphans, self._count_orphans().items()))
        except PermissionError as error:
            errors = [get_error_details(error)]
        for record in self._store.snapshot.records.values():
            for stored in record.recordings:
                if details := self._store.files.check_recording(record.name, stored.id):
                    hint = f"{details.hint}, or remove it with `edgeid recordings`"
                    errors.append(details._replace(hint=hint))
        return errors

    def forget_speaker(self, name: str, missing_ok: bool) -> ForgetResult:
        """Delete all data of a speaker. If this is interrupted, the next start completes it."""
        with self._store.begin_transaction():
            return speakers.forget_speaker(self._store, name, missing_ok=missing_ok)

    def apply_forget_request(self, name: str, request_id: str) -> ForgetResult:
        """Apply a workstation's forget request. A repeated `request_id` does nothing."""
        with self._store.begin_transaction():
            return speakers.forget_speaker(
                self._store, name, missing_ok=True, request_id=request_id
            )

    def install_bundle(
        self, data: bytes, source_name: str, force: bool, restored_names: list[str]
    ) -> InstallResult:
        """Activate a bundle. Forgotten speakers are skipped, except `restored_names`."""
        with self._store.begin_transaction():
            return models.install_bundle(self._store, data, source_name, force, restored_names)

    def roll_back_bundle(self, force: bool, change_id: str = "") -> InstallResult:
        """Swap the active and previous bundles. With `change_id`, do so only as previewed."""
        with self._store.begin_transaction():
            return models.roll_back_bundle(self._store, force, change_id)

    def preview_rollback(self) -> RollbackPreview:
        with self._store.begin_transaction(only_adds=True):
            return models.preview_rollback(self._store)

    def get_rollback_direction(self) -> Literal["earlier", "later"] | None:
        """Return when the previous bundle was installed, relative to the active one."""
        state = self._store.snapshot.state
        if state.previous_bundle_id is None:
            return None
        return "later" if state.was_rolled_back else "earlier"

    def add_network(self, data: bytes, force: bool) -> InstallResult:
        with self._store.begin_transaction():
            return models.add_network(self._store, data, force)

    def remove_network(self, name: str | None, force: bool) -> InstallResult:
        with self._store.begin_transaction():
            return models.remove_network(self._store, name, force)

    def _count_orphans(self) -> dict[str, int]:
        records = self._store.snapshot.state.speakers
        ids_by_name = recovery.find_orphaned_recordings(records, self._store.files)
        return {name: len(ids) for name, ids in ids_by_name.items()}


def _describe_speaker(snapshot: DeviceSnapshot, record: SpeakerRecord) -> SpeakerInfo:
    return SpeakerInfo(
        name=record.name,
        seconds=round(snapshot.get_speech_seconds(record), 1),
        source="device" if record.recordings else "bundle",
        usable=record.id in snapshot.speaker_models,
        id=record.id,
        in_bundle=record.name_in_bundle is not None,
    )


def describe_orphans(name_and_count: tuple[str, int]) -> ErrorDetails:
    name, count = name_and_count
    return ErrorDetails(
        "orphaned_recordings",
        f"{name}'s directory has {format_count(count, 'recording')} that no speaker includes",
        "run `edgeid recover`",
    )
