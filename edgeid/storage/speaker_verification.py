"""The check that speech must pass to join an existing speaker, from any source."""

from collections.abc import Sequence
from typing import NamedTuple

from edgeid.scoring.model import Model
from edgeid.scoring.scorer import Scorer
from edgeid.scoring.system import System
from edgeid.speakers.speaker_model import SpeakerModel
from edgeid.streaming.engine import choose_engine

# A false accept corrupts a voice unnoticed, and a false reject only asks for confirmation.
# `benchmarks.speaker_verification` chooses the value.
MIN_ADDITION_LLR = 1.0
_COMPETING_SPEAKER_MARGIN_LLR = 1.0


class Verification(NamedTuple):
    llr: float
    competing_name: str | None  # another speaker whom the speech matches better

    @property
    def is_accepted(self) -> bool:
        return self.llr >= MIN_ADDITION_LLR and self.competing_name is None


class SpeakerVerifier:
    def __init__(
        self, system: System, speaker: SpeakerModel, others: Sequence[SpeakerModel]
    ) -> None:
        # The threshold must not depend on who else is enrolled, so it has a scorer of its own.
        self._scorer = Scorer(system, [speaker])
        self._joint_scorer = Scorer(system, [speaker, *others])

    def verify_speech(self, speech: SpeakerModel) -> Verification:
        embedding = speech.get_embedding(self._scorer.system)
        [llr] = self._scorer.compute_llrs(embedding)
        llrs = self._joint_scorer.compute_llrs(embedding)
        has_competitor = llrs.max() > max(llrs[0], 0) + _COMPETING_SPEAKER_MARGIN_LLR
        competing_name = self._joint_scorer.names[llrs.argmax()] if has_competitor else None
        return Verification(float(llr), competing_name)


def choose_common_system(model: Model, speakers: Sequence[SpeakerModel]) -> System | None:
    """Return the best system for which all `speakers` have embeddings, or None.

    A bundle's speakers have none for a network that was added on the device.
    """
    for engine_name in (None, "fused", "ivector"):
        system = choose_engine(model, engine_name).rescoring_system
        if all(system.embedding_space_id in speaker.vectors for speaker in speakers):
            return system
    return None
