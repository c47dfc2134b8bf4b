"""The results of operations.

Their field names and tags appear in the Python API, `--json`, the page and fleet replies, so they
never change.
"""

from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from edgeid.errors import ErrorDetails
from edgeid.speakers.enrollment import Clip

Source = Literal["device", "bundle"]


class SpeakerInfo(Struct, frozen=True):
    name: str
    seconds: float  # of speech
    source: Source  # "device" if any recording is local
    usable: bool  # false if too little speech is embedded for the active model
    id: str  # local to this device; stable across renames and pushes
    in_bundle: bool


class RecordingInfo(Struct, frozen=True):
    id: str
    seconds: float
    source: Source  # a bundle has the embeddings but not the audio
    added: float  # Unix time, or 0 if unknown


class EnrollmentResult(Struct, frozen=True, tag="Enrolled"):
    name: str
    added_seconds: float
    total_seconds: float
    warnings: list[str]
    # The arguments of `Device.undo_addition`. There are no ids if nothing was added.
    speaker_id: str = ""
    recording_ids: list[str] = []

    def prepend_warnings(self, warnings: list[str]) -> Self:
        return replace(self, warnings=warnings + self.warnings)


class RejectedEnrollment(Struct, frozen=True, tag="Doubted"):
    """Microphone audio that failed validation. `clip` can be submitted again with `force`."""

    error: ErrorDetails
    clip: Clip


class Addition(Struct, frozen=True):
    """The local recordings that one enrollment added."""

    speaker_id: str
    recordings: list[RecordingInfo]


class RemovalResult(Struct, frozen=True):
    name: str
    recordings: list[RecordingInfo]  # as they were before the removal
    total_seconds: float  # of the speech that remains
    warnings: list[str]


class ForgetResult(Struct, frozen=True):
    was_known: bool
    names: list[str]  # name keys
    recordings: list[str]  # ids


class InstallResult(Struct, frozen=True):
    bundle: str  # the id of the active bundle
    people: int  # the count of usable speakers
    warnings: list[str]
    gained: list[str]
    changed: list[str]
    lost: list[str]

    @property
    def changes(self) -> list[str]:
        groups = {"gained": self.gained, "changed": self.changed, "lost": self.lost}
        return [f"{label} {', '.join(names)}" for label, names in groups.items() if names]


class RollbackPreview(InstallResult, frozen=True):
    change_id: str  # for `Device.roll_back_bundle`; any change to the device invalidates it
    requires_force: bool  # `warnings` names the speakers who would become unusable
