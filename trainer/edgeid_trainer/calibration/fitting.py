"""Fits a system's calibration on simulated households."""

from msgspec.structs import replace

from edgeid.bundle.embedding_space import compute_embedding_space_id
from edgeid.embedding.embedder import Embedder
from edgeid.errors import EdgeidError
from edgeid.scoring.backend import Backend, Projection
from edgeid.scoring.calibration import Calibration
from edgeid.scoring.comparison import TYPICAL_PLDA, Comparison, Plda
from edgeid.scoring.features import TYPICAL_WEIGHTS
from edgeid.scoring.system import Role, System
from edgeid_trainer.calibration.decision_trials import DecisionTrials
from edgeid_trainer.calibration.pair_trials import fit_household_plda
from edgeid_trainer.evaluation.households import SimulatedHousehold
from edgeid_trainer.recipe import CalibrationRecipe

TEST_SECONDS = (0.6, 1.2, 0.8, 2.0, 1.5, 2.0, 3.5, 6.0)
MIN_SPEAKERS = 10
MAX_SPEAKERS = 80  # in each population; enough for so few parameters
_UNCALIBRATED_THRESHOLD = 0.99


def build_uncalibrated_system(role: Role, embedder: Embedder, backend: Backend) -> System:
    """Build a `System` whose comparison has typical numbers, and the identity as its projection."""
    identity = Projection.create_identity(backend.size)
    comparison = Comparison(identity, TYPICAL_PLDA)
    calibration = Calibration(
        comparison, TYPICAL_WEIGHTS, _UNCALIBRATED_THRESHOLD, _UNCALIBRATED_THRESHOLD
    )
    embedding_space_id = compute_embedding_space_id(embedder, backend.projection)
    return System(role, embedding_space_id, embedder, backend, calibration)


def replace_comparison(system: System, **changes: Projection | Plda) -> System:
    comparison = replace(system.calibration.comparison, **changes)
    return replace(system, calibration=replace(system.calibration, comparison=comparison))


def calibrate_system(
    system: System, households: list[SimulatedHousehold], recipe: CalibrationRecipe
) -> System:
    """Return `system` with its PLDA, feature weights and threshold fitted on `households`."""
    speaker_count = len({turn.speaker for household in households for turn in household.turns})
    if speaker_count < MIN_SPEAKERS:
        raise EdgeidError(
            f"calibration requires at least {MIN_SPEAKERS} speakers with speech, "
            f"got {speaker_count}",
            hint="add speakers to the calibration corpus",
            code="insufficient_data",
        )

    system = replace_comparison(system, plda=fit_household_plda(system, households))
    trials = DecisionTrials.from_households(system, households)
    weights = trials.fit_weights(system.calibration.weights)
    weights["crowd"] *= recipe.crowd_caution
    weights["child"] *= recipe.child_caution
    calibration = replace(
        system.calibration, weights=weights, early_confidence=recipe.early_confidence
    )
    return replace(system, calibration=trials.fit_threshold(calibration, recipe))
