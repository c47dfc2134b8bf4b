"""Builds a bundle from a model and each speaker's audio files."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

from edgeid.audio.files import stream_named_files
from edgeid.bundle.format import Bundle
from edgeid.bundle.schema import MAX_SPEAKERS
from edgeid.errors import ConfirmationRequiredError, EdgeidError
from edgeid.operations.enrollment_batches import enroll_in_batches, split_into_clips
from edgeid.operations.enrollment_validation import validate_enrollment
from edgeid.operations.enrollment_warnings import get_enrollment_warnings
from edgeid.operations.results import EnrollmentResult
from edgeid.scoring.model import Model
from edgeid.scoring.scorer import Scorer
from edgeid.speakers.enrollment import (
    Clip,
    Recording,
    embed_new_speech,
    prepare_recordings,
    require_speech,
)
from edgeid.speakers.names import clean_name, get_name_key
from edgeid.speakers.speaker_model import EmbeddedRecording, SpeakerModel
from edgeid.streaming.engine import choose_engine

_SAME_SPEAKER_LLR = 4.0  # no pair among 73 LibriSpeech readers exceeds 3.2 with the built-in model


def build_speaker_bundle(
    model: Model,
    files_by_name: dict[str, list[Path]],
    on_enrolled: Callable[[EnrollmentResult], None],
    *,
    force: bool,
) -> Bundle:
    """Enroll every speaker or raise: an omitted speaker would vanish from every device."""
    if len(files_by_name) > MAX_SPEAKERS:
        raise EdgeidError(
            f"a bundle can contain at most {MAX_SPEAKERS} speakers, got {len(files_by_name)}",
            hint="build several bundles",
            code="limit_exceeded",
        )
    # On another machine, a system without embeddings would drop these speakers.
    model = model.select_runnable_systems()
    files_by_key: dict[str, tuple[str, list[Path]]] = {}
    for name, files in files_by_name.items():
        files_by_key.setdefault(get_name_key(name), (clean_name(name), []))[1].extend(files)
    speakers: list[SpeakerModel] = []
    try:
        for _, (name, files) in sorted(files_by_key.items()):
            speaker, warnings = _build_speaker(model, name, files, force)
            bundle = Bundle(model, speakers)
            _require_distinct_speaker(bundle, speaker, force)
            warnings += get_enrollment_warnings(bundle, speaker, speaker)
            on_enrolled(EnrollmentResult(name, speaker.seconds, speaker.seconds, warnings))
            speakers.append(speaker)
    except ConfirmationRequiredError as error:
        hint = f"{error.hint}, or add --force"
        raise ConfirmationRequiredError(error.message, hint, error.code) from None
    return Bundle(model, speakers)


def _build_speaker(
    model: Model, name: str, files: list[Path], force: bool
) -> tuple[SpeakerModel, list[str]]:
    embedded: list[EmbeddedRecording] = []

    def embed_batch(clips: list[Clip]) -> EnrollmentResult:
        recordings, warnings = prepare_recordings(clips, model.vad)
        additions = embed_new_speech(recordings, embedded, model)
        added = SpeakerModel.from_recordings(name, (recording for _, recording in additions))
        if additions or not embedded:
            require_speech(added, is_new=not embedded)
        if additions and not force:
            enrolled = [SpeakerModel.from_recordings(name, embedded)] if embedded else []
            shares_recording = bool(_get_ids(recordings) & _get_ids(embedded))
            additions, validation_warnings = validate_enrollment(
                model, name, additions, enrolled, shares_recording=shares_recording
            )
            warnings += validation_warnings
        embedded.extend(recording for _, recording in additions)
        return EnrollmentResult(name, added.seconds, 0, warnings)

    result = enroll_in_batches(split_into_clips(stream_named_files(files)), embed_batch)
    return SpeakerModel.from_recordings(name, embedded), result.warnings


def _require_distinct_speaker(bundle: Bundle, speaker: SpeakerModel, force: bool) -> None:
    """Raise if `bundle` has `speaker` under another name, because then neither is identified."""
    if not bundle.speakers:
        return
    system = choose_engine(bundle.model).rescoring_system
    llrs = Scorer(system, bundle.speakers).identify_speaker(speaker.get_embedding(system)).llrs
    closest, ids = bundle.speakers[llrs.argmax()], _get_ids(speaker.recordings)
    duplicates = [other for other in bundle.speakers if ids & _get_ids(other.recordings)]
    # Fingerprints also find a copy that was cut or encoded again, but are too slow for every pair.
    if any(recording.is_duplicate_of(closest.recordings) for recording in speaker.recordings):
        duplicates.append(closest)
    hint = "keep each person's recordings in one directory"
    if duplicates:
        message = f"{duplicates[0].name} and {speaker.name} have the same recording"
        raise EdgeidError(message, hint, "duplicate_speaker")
    # Each further speaker is another chance of a false match, so the prior odds are divided.
    if not force and llrs.max() > _SAME_SPEAKER_LLR + math.log(len(llrs)):
        message = f"{closest.name} and {speaker.name} appear to be the same person"
        raise ConfirmationRequiredError(message, hint, "duplicate_speaker")


def _get_ids(recordings: Iterable[Recording | EmbeddedRecording]) -> set[str]:
    return {recording.id for recording in recordings}
