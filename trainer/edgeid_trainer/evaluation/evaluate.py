"""Enroll each speaker from their first session, and score the utterances of their others."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError
from edgeid.scoring.decision import Decision
from edgeid.scoring.scorer import Scorer
from edgeid.scoring.system import System
from edgeid_trainer.evaluation.households import (
    CLIPS_PER_HOUSEHOLD,
    MAX_HOUSEHOLD_SIZE,
    simulate_households,
)
from edgeid_trainer.evaluation.metrics import DetCurve, OpenSetRates
from edgeid_trainer.evaluation.trials import EmbeddedUtterance

_MIN_SPEAKERS = 2
_HOUSEHOLDS_PER_TEST = 8  # on average; the open-set rates then depend little on the sampling


@dataclass(frozen=True)
class Evaluation:
    speaker_names: list[str]
    reference_indices: Array  # (tests,) into `speaker_names`
    scores: Array  # (tests, speakers)
    open_set_rates: OpenSetRates
    confidences: Array  # (household trials,)
    is_top_speaker_correct: Array  # (household trials,) bool

    @property
    def is_target(self) -> Array:
        mask: Array = self.reference_indices[:, None] == np.arange(len(self.speaker_names))
        return mask

    @property
    def predicted_indices(self) -> Array:
        indices: Array = self.scores.argmax(axis=1)
        return indices

    @property
    def det_curve(self) -> DetCurve:
        return DetCurve.from_scores(self.scores, self.is_target)

    def compute_metrics(self) -> dict[str, float]:
        """Return the metrics under their `--json` keys, with rates in percent."""
        curve, rates = self.det_curve, self.open_set_rates
        return {
            "speakers": len(self.speaker_names),
            "tests": len(self.reference_indices),
            "accuracy": _to_percent(np.mean(self.predicted_indices == self.reference_indices)),
            "eer": _to_percent(curve.equal_error_rate),
            "min_dcf": round(curve.min_dcf, 3),
            "named": _to_percent(rates.identification_rate),
            "misnamed": _to_percent(rates.misidentification_rate),
            "strangers_named": _to_percent(rates.false_accept_rate),
        }


def evaluate_system(system: System, utterances: list[EmbeddedUtterance]) -> Evaluation:
    """Score each test against all speakers (closed set), and in households (open set)."""
    speaker_models = {u.speaker: u.to_speaker_model(system) for u in utterances if u.is_enrollment}
    tests = [u for u in utterances if not u.is_enrollment and u.speaker in speaker_models]
    if (speaker_count := len({test.speaker for test in tests})) < _MIN_SPEAKERS:
        raise EdgeidError(
            f"evaluation requires at least {_MIN_SPEAKERS} speakers with enrollment and test "
            f"speech, got {speaker_count}",
            hint="add speakers with about 30 s of speech each",
            code="insufficient_data",
        )
    scorer, projection = Scorer(system, list(speaker_models.values())), system.backend.projection
    trials = list(_score_household_clips(system, utterances, _HOUSEHOLDS_PER_TEST * len(tests)))
    return Evaluation(
        scorer.names,
        np.array([scorer.names.index(test.speaker) for test in tests]),
        np.array(
            [scorer.identify_speaker(test.pool_embeddings(projection)).scores for test in tests]
        ),
        OpenSetRates.from_predictions(
            [(reference, decision.speaker) for reference, decision in trials]
        ),
        np.array([decision.confidence for _, decision in trials]),
        np.array([decision.closest == reference for reference, decision in trials]),
    )


def _score_household_clips(
    system: System, utterances: list[EmbeddedUtterance], clip_count: int
) -> Iterator[tuple[str | None, Decision]]:
    """Yield (reference speaker, decision) for about `clip_count` clips. None is a visitor."""
    household_count = math.ceil(clip_count / CLIPS_PER_HOUSEHOLD)
    for household in simulate_households(
        "evaluation", utterances, sizes=[MAX_HOUSEHOLD_SIZE], clean_count=household_count
    ):
        if household.is_stream:
            continue
        scorer = household.build_scorer(system)
        for clip in household.turns:
            reference = clip.speaker if clip.speaker in scorer.names else None
            yield (
                reference,
                scorer.identify_speaker(clip.pool_embeddings(system.backend.projection)),
            )


def _to_percent(rate: float) -> float:
    return round(100 * float(rate), 1)
