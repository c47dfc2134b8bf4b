"""The page's private API. Each public method of `Actions` is `POST /api/<method>`.

The type of a method's one parameter is the schema of its JSON body. Methods run in worker threads.
"""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from edgeid.audio.files import Warn, stream_audio
from edgeid.config.settings import Settings
from edgeid.dsp.arrays import Array
from edgeid.dsp.faults import FAULT_HINTS, detect_microphone_faults
from edgeid.errors import ConfirmationRequiredError, EdgeidError
from edgeid.http.analysis import Analysis, analyze_audio
from edgeid.http.campplus import Installation, get_installer
from edgeid.http.corrections import Correction, Corrections
from edgeid.http.monitor import Monitor, MonitorState
from edgeid.operations.campplus import CAMPPLUS_OFFER
from edgeid.operations.device import Device
from edgeid.operations.hardware import should_recommend_campplus
from edgeid.operations.results import (
    EnrollmentResult,
    InstallResult,
    RecordingInfo,
    RemovalResult,
    RollbackPreview,
    SpeakerInfo,
)
from edgeid.speakers.enrollment import (
    ENROLLMENT_TEXT,
    MIN_ENROLLMENT_SECONDS,
    TARGET_SECONDS,
    Clip,
    EnrollmentRecorder,
    read_clips,
)

MAX_UPLOAD_BYTES = 50_000_000


class EmptyRequest(Struct):
    pass


class UploadedFile(Struct):
    name: str
    data: bytes

    def read_blocks(self, warn: Warn) -> Iterator[Array]:
        """`warn` replaces the log, which must not get the file's name, often a person's."""
        return stream_audio(io.BytesIO(self.data), self.name, warn)


class SpeakerRequest(Struct):
    speaker_id: str  # unlike a name, it cannot come to mean someone else while a question is open


class EnrollRequest(Struct):
    name: str
    files: list[UploadedFile]
    speaker_id: str | None = None  # None creates a speaker, and fails if `name` is in use
    confirmed_message: str | None = None


class RenameRequest(SpeakerRequest):
    new_name: str


class RecordingRequest(SpeakerRequest):
    recording_id: str


class RemovalRequest(SpeakerRequest):
    recording_ids: list[str]


class TurnRequest(Struct):
    turn_id: str


class EnrollTurnRequest(TurnRequest):
    speaker_id: str
    confirmed_message: str | None = None


class RollbackRequest(Struct):
    change_id: Annotated[str, Meta(min_length=1)]  # from the preview
    force: bool = False


class MuteRequest(Struct):
    muted: bool


class LiveState(Struct):
    """The state that the page polls."""

    monitor: MonitorState
    campplus: Installation


class DeviceState(Struct):
    """The state that the page fetches again when `MonitorState.revision` changes."""

    name: str
    speakers: list[SpeakerInfo]
    orphaned_names: list[str]  # directories with recordings that no speaker references
    other_bundle: str | None
    corrections: list[Correction]
    campplus_offer: str | None  # None if CAM++ is not recommended
    prompt_text: str
    min_seconds: float
    target_seconds: float
    max_upload_bytes: int


class PcmAudio(Struct):
    pcm: bytes  # 16-bit, 16 kHz
    speech_seconds: float = 0


class FlacAudio(Struct):
    flac: bytes


class Actions:
    def __init__(
        self, device: Device, monitor: Monitor, corrections: Corrections, settings: Settings
    ) -> None:
        self._device, self._monitor, self._settings = device, monitor, settings
        self._corrections, self._installer = corrections, get_installer(device)

    def get_live_state(self, _: EmptyRequest) -> LiveState:
        return LiveState(self._monitor.poll_state(), self._installer.installation)

    def get_device_state(self, _: EmptyRequest) -> DeviceState:
        # With `engine` set, CAM++ would be installed but not used.
        offers_campplus = self._settings.engine is None and should_recommend_campplus(
            self._device.get_active_bundle().model
        )
        return DeviceState(
            name=self._settings.device,
            speakers=self._device.list_speakers(),
            orphaned_names=list(self._device.count_orphaned_recordings()),
            other_bundle=self._device.get_rollback_direction(),
            corrections=self._corrections.list_corrections(),
            campplus_offer=CAMPPLUS_OFFER if offers_campplus else None,
            prompt_text=" ".join(ENROLLMENT_TEXT.split()),
            min_seconds=MIN_ENROLLMENT_SECONDS,
            target_seconds=TARGET_SECONDS,
            max_upload_bytes=MAX_UPLOAD_BYTES,
        )

    def record_audio(self, _: EmptyRequest) -> Iterator[PcmAudio]:
        """Stream to the page, so that nothing remains here if it closes without saving."""
        recorder = EnrollmentRecorder(self._device.get_active_bundle().model.vad)
        for block in recorder.record_blocks(self._device.capture_audio()):
            pcm = np.rint(block.clip(-1, 1) * 32767).astype("<i2").tobytes()
            yield PcmAudio(pcm, recorder.seconds)

    def enroll_speaker(self, request: EnrollRequest) -> EnrollmentResult:
        # Batches would allow more audio, but a doubt about a later one would leave half an upload.
        warnings: list[str] = []
        clips = read_clips((file.name, file.read_blocks(warnings.append)) for file in request.files)
        if request.speaker_id:
            enroll = partial(self._device.add_recordings, request.speaker_id, clips)
        else:
            enroll = partial(self._device.create_speaker, request.name, clips)
        result = _enroll_with_confirmation(enroll, request.confirmed_message)
        return result.prepend_warnings(warnings)

    def rename_speaker(self, request: RenameRequest) -> None:
        self._device.rename_speaker(self._get_name(request), request.new_name)

    def forget_speaker(self, request: SpeakerRequest) -> None:
        self._device.forget_speaker(self._get_name(request), False)
        self._monitor.discard_unnamed_speech()  # without waiting for the main loop

    def list_recordings(self, request: SpeakerRequest) -> list[RecordingInfo]:
        return self._device.list_recordings(self._get_name(request))

    def get_recording_audio(self, request: RecordingRequest) -> FlacAudio:
        name = self._get_name(request)
        return FlacAudio(self._device.export_recording(name, request.recording_id))

    def remove_recordings(self, request: RemovalRequest) -> RemovalResult:
        return self._device.remove_recordings(self._get_name(request), request.recording_ids)

    def undo_addition(self, request: RemovalRequest) -> RemovalResult:
        return self._device.undo_addition(request.speaker_id, request.recording_ids)

    def recover_recordings(self, _: EmptyRequest) -> None:
        self._device.recover_recordings()

    def get_turn_audio(self, request: TurnRequest) -> PcmAudio:
        return PcmAudio(self._monitor.get_turn_audio(request.turn_id).tobytes())

    def enroll_turn(self, request: EnrollTurnRequest) -> EnrollmentResult:
        clip = Clip("that turn", self._monitor.get_turn_audio(request.turn_id))
        enroll = partial(self._device.add_recordings, request.speaker_id, [clip])
        result = _enroll_with_confirmation(enroll, request.confirmed_message)
        self._monitor.remove_turn(request.turn_id)
        return result

    def add_correction(self, request: TurnRequest) -> None:
        decision = self._monitor.get_turn_decision(request.turn_id)
        self._corrections.add_correction(request.turn_id, decision)
        self._monitor.increment_revision()

    def remove_correction(self, request: TurnRequest) -> None:
        self._corrections.remove_correction(request.turn_id)
        self._monitor.increment_revision()

    def list_microphone_faults(self, _: EmptyRequest) -> list[str]:
        """Diagnose the audio that was buffered since the page opened."""
        vad = self._device.get_active_bundle().model.vad
        return [
            FAULT_HINTS[fault]
            for fault in detect_microphone_faults(self._monitor.get_recent_audio(), vad)
        ]

    def analyze_recording(self, file: UploadedFile) -> Analysis:
        return analyze_audio(
            self._device.get_active_bundle(), self._settings, file.read_blocks, file.name
        )

    def set_muted(self, request: MuteRequest) -> None:
        self._device.set_muted(request.muted)

    def install_campplus(self, _: EmptyRequest) -> Installation:
        return self._installer.start_installation()

    def preview_rollback(self, _: EmptyRequest) -> RollbackPreview:
        return self._device.preview_rollback()

    def roll_back_bundle(self, request: RollbackRequest) -> InstallResult:
        return self._device.roll_back_bundle(request.force, request.change_id)

    def _get_name(self, request: SpeakerRequest) -> str:
        for speaker in self._device.list_speakers():
            if speaker.id == request.speaker_id:
                return speaker.name
        raise EdgeidError(
            "that speaker is no longer enrolled",
            hint="check the list of people",
            code="speaker_not_found",
        )


def _enroll_with_confirmation(
    enroll: Callable[[bool], EnrollmentResult], confirmed_message: str | None
) -> EnrollmentResult:
    """Call `enroll(force)`. Force only if validation fails with the message that the user saw."""
    try:
        return enroll(False)
    except ConfirmationRequiredError as error:
        if error.message != confirmed_message:
            raise
    return enroll(True)
