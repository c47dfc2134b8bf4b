"""An engine: a first-pass system that segments turns, and a system that rescores them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from edgeid.errors import ErrorDetails, get_error_details
from edgeid.scoring.decision import Decision
from edgeid.scoring.model import Model
from edgeid.scoring.scorer import KnownImpostor, Scorer
from edgeid.scoring.system import Role, System
from edgeid.speakers.speaker_model import SpeakerModel

EngineName = Literal["ivector", "fused", "cascade", "neural"]

# The first-pass roles in order of preference, and the rescoring role. Sorted by descending cost.
_ROLES: dict[EngineName, tuple[tuple[Role, ...], Role]] = {
    "neural": (("neural",), "neural"),
    "cascade": (("network", "fused", "ivector"), "neural"),
    "fused": (("fused",), "fused"),
    "ivector": (("ivector",), "ivector"),
}
_DEFAULT_ENGINES: tuple[EngineName, ...] = ("cascade", "fused", "ivector")
_REQUIREMENTS: dict[Role, tuple[str, str]] = {
    "neural": ("a neural model", "run `edgeid model add campplus`"),
    "fused": ("a network", "build the bundle again with the built-in model"),
}


class Engine(NamedTuple):
    """Its scorers hold a history of turns, so each microphone needs its own engine."""

    name: EngineName
    first_pass_scorer: Scorer
    rescorer: Scorer  # the first-pass scorer itself, except in a cascade

    @property
    def is_cascade(self) -> bool:
        return self.first_pass_scorer is not self.rescorer

    def update_history(self, decision: Decision, position: int) -> None:
        """Add the turn of `decision`, which ended at the sample `position`, to each history."""
        first_pass_embedding = decision.embeddings.get(
            self.first_pass_scorer.system.embedding_space_id
        )
        rescorer_embedding = decision.embeddings.get(self.rescorer.system.embedding_space_id)
        if rescorer_embedding:
            self.rescorer.update_history(rescorer_embedding, position)
        if first_pass_embedding and self.is_cascade:
            self.first_pass_scorer.update_history(
                first_pass_embedding, position, rescorer_embedding
            )

    def expire_history(self, position: int) -> None:
        for scorer in {self.first_pass_scorer, self.rescorer}:
            scorer.expire_history(position)


class EngineChoice(NamedTuple):
    name: EngineName
    first_pass_system: System
    rescoring_system: System
    fallback_reason: ErrorDetails | None  # why this is not the requested engine

    def create_engine(
        self,
        speakers: Sequence[SpeakerModel],
        min_confidence: float | None = None,
        known_impostors: dict[str, KnownImpostor] | None = None,
    ) -> Engine:
        arguments = speakers, min_confidence, known_impostors
        first_pass = rescorer = Scorer(self.first_pass_system, *arguments)
        if self.rescoring_system is not self.first_pass_system:
            rescorer = Scorer(self.rescoring_system, *arguments, first_pass=first_pass)
        return Engine(self.name, first_pass, rescorer)


def choose_engine(model: Model, requested: EngineName | None = None) -> EngineChoice:
    """Return `requested` if it can run, else the best engine that can. Load no other systems."""
    fallback_reason = None
    for name in (requested, *_DEFAULT_ENGINES) if requested else _DEFAULT_ENGINES:
        first_pass_roles, role = _ROLES[name]
        rescoring = model.get_system(role)
        if rescoring and not rescoring.load_error:
            candidates = map(model.get_system, first_pass_roles)
            first_pass = next(system for system in candidates if system and not system.load_error)
            return EngineChoice(name, first_pass, rescoring, fallback_reason)
        error = rescoring.load_error if rescoring else None
        if name == requested and error:
            message = f"engine {name} cannot run: {error.message}"
            fallback_reason = ErrorDetails(error.code, message, error.hint)
        elif name == requested:
            requirement, hint = _REQUIREMENTS[role]
            message = f"engine {name} needs {requirement}"
            fallback_reason = ErrorDetails("engine_unavailable", message, hint)
        elif error and role == "neural":  # the user added it, and so expects it to run
            fallback_reason = fallback_reason or get_error_details(error)
    raise AssertionError("model.systems has no runnable system with the role 'ivector'")


def find_cheaper_engine(model: Model, name: EngineName) -> EngineName | None:
    """Return the most expensive runnable engine that costs less than `name`, or None."""
    cheaper_names = list(_ROLES)[list(_ROLES).index(name) + 1 :]
    return next(
        (cheaper for cheaper in cheaper_names if choose_engine(model, cheaper).name == cheaper),
        None,
    )
