"""Warnings about an enrollment that succeeded."""

from edgeid.bundle.format import Bundle
from edgeid.scoring.scorer import Scorer
from edgeid.speakers.enrollment import RECOMMENDED_SECONDS
from edgeid.speakers.speaker_model import SpeakerModel
from edgeid.streaming.engine import choose_engine

_SIMILAR_SPEAKER_LLR = 4.0  # odds of about 50 to 1


def get_enrollment_warnings(
    bundle: Bundle, added: SpeakerModel, speaker: SpeakerModel
) -> list[str]:
    """`bundle` precedes the enrollment, `added` is the new speech, and `speaker` includes it."""
    warnings = []
    if speaker.seconds < RECOMMENDED_SECONDS:
        warnings.append(
            f"{speaker.name} has only {speaker.seconds:.0f} s of speech; enrol again to add more"
        )
    system = choose_engine(bundle.model).rescoring_system
    llrs = Scorer(system, bundle.speakers).identify_speaker(added.get_embedding(system)).llrs
    similar_names = [
        other.name
        for other, other_llr in zip(bundle.speakers, llrs, strict=True)
        if other_llr > _SIMILAR_SPEAKER_LLR and other.name != speaker.name
    ]
    if similar_names:
        warnings.append(
            f"{speaker.name} sounds close to {', '.join(similar_names[:5])}, "
            "so either may not be identified; enrol more speech from each"
        )
    return warnings
