"""Validates that enrollment audio is from one speaker, and from the named speaker."""

from collections.abc import Sequence
from typing import NamedTuple

from edgeid.errors import ConfirmationRequiredError
from edgeid.operations.speaker_mixture import (
    MIN_CLUSTER_SECONDS,
    MIN_SAME_SPEAKER_LLR,
    has_multiple_speakers,
)
from edgeid.scoring.model import Model
from edgeid.speakers.enrollment import MIN_ENROLLMENT_SECONDS, Recording
from edgeid.speakers.names import get_name_key
from edgeid.speakers.speaker_model import EmbeddedRecording, SpeakerModel
from edgeid.storage.speaker_verification import (
    MIN_ADDITION_LLR,
    SpeakerVerifier,
    Verification,
    choose_common_system,
)
from edgeid.streaming.engine import choose_engine

# The lenient threshold among recordings that one device has already accepted as one speaker.
_MIN_EXPORTED_LLR = -5.0

type Addition = tuple[Recording, EmbeddedRecording]


class _Group(NamedTuple):
    """One long recording, or all the short ones, which are too short to score separately."""

    speech: SpeakerModel
    was_exported: bool


def validate_enrollment(
    model: Model,
    name: str,
    additions: Sequence[Addition],
    enrolled: Sequence[SpeakerModel],
    *,
    shares_recording: bool = False,
) -> tuple[list[Addition], list[str]]:
    """Return the `additions` to store for `name`, and warnings, or raise ConfirmationRequiredError.

    `enrolled` may include the current model of `name`. `shares_recording` says that the additions
    came with one of that model's own recordings.
    """
    key, pending = get_name_key(name), _group_additions(model, name, additions)
    others = [speaker for speaker in enrolled if get_name_key(speaker.name) != key]
    existing = next((speaker for speaker in enrolled if get_name_key(speaker.name) == key), None)
    if existing and (system := choose_common_system(model, [existing])):
        speaker, min_llr = existing, MIN_ADDITION_LLR
    else:  # a new speaker, or one whose embeddings are all from another model
        existing, system = None, choose_engine(model).rescoring_system
        speaker, min_llr = pending.pop(0).speech, MIN_SAME_SPEAKER_LLR
    exported = [group.speech for group in pending if group.was_exported]
    if existing and exported and not shares_recording:  # it may be another home's namesake
        pooled = SpeakerModel.from_recordings(
            name, (recording for speech in exported for recording in speech.recordings)
        )
        verification = SpeakerVerifier(system, existing, others).verify_speech(pooled)
        if not verification.is_accepted:
            raise _build_mismatch_error(verification, name)
    # Merge the best match first, so that harder ones are scored against more sessions.
    while pending:
        verifier = SpeakerVerifier(system, speaker, others)
        verifications = [verifier.verify_speech(group.speech) for group in pending]
        margins = [
            verification.llr - (_MIN_EXPORTED_LLR if group.was_exported else min_llr)
            for verification, group in zip(verifications, pending, strict=True)
        ]
        best_index = margins.index(max(margins))
        verification, speech = verifications[best_index], pending.pop(best_index).speech
        if existing and (margins[best_index] < 0 or verification.competing_name):
            raise _build_mismatch_error(verification, name)
        if margins[best_index] >= 0:
            speaker = SpeakerModel.from_recordings(name, [*speaker.recordings, *speech.recordings])
        elif pending or speech.seconds >= MIN_CLUSTER_SECONDS:
            raise _build_mixture_error("the recordings appear to be of different speakers", name)
        else:
            # A word or two often scores low for the true speaker, so omit it and keep the rest.
            skipped_ids = {recording.id for recording in speech.recordings}
            return [addition for addition in additions if addition[0].id not in skipped_ids], [
                f"skipped {speech.seconds:.1f} s of speech in short clips that did not match the "
                f"other recordings of {name}; check who is speaking in them"
            ]
    return list(additions), []


def _group_additions(model: Model, name: str, additions: Sequence[Addition]) -> list[_Group]:
    """Return the groups, longest first. Raise if any of them contains several speakers."""
    batches = [
        [addition] for addition in additions if addition[1].seconds >= MIN_ENROLLMENT_SECONDS
    ]
    if short_additions := [
        addition for addition in additions if addition[1].seconds < MIN_ENROLLMENT_SECONDS
    ]:
        batches.append(short_additions)
    groups, key = [], get_name_key(name)
    for batch in batches:
        recordings = [recording for recording, _ in batch]
        was_exported = all(recording.exported_name_key == key for recording in recordings)
        if not was_exported and has_multiple_speakers(model, recordings):
            raise _build_mixture_error("the audio appears to contain more than one speaker", name)
        speech = SpeakerModel.from_recordings(name, (embedded for _, embedded in batch))
        groups.append(_Group(speech, was_exported))
    return sorted(groups, key=lambda group: -group.speech.seconds)


def _build_mismatch_error(verification: Verification, name: str) -> ConfirmationRequiredError:
    message = f"the audio does not match the enrolled speech of {name} closely enough"
    if verification.competing_name:
        message = f"the audio sounds more like {verification.competing_name} than {name}"
    return ConfirmationRequiredError(message, hint="check who is speaking", code="speaker_mismatch")


def _build_mixture_error(message: str, name: str) -> ConfirmationRequiredError:
    return ConfirmationRequiredError(
        message, hint=f"give audio of {name} alone", code="multiple_speakers"
    )
