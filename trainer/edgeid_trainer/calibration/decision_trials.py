"""Fits the feature weights and the confidence threshold on the decisions that a device makes."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize

from edgeid.dsp.arrays import Array
from edgeid.scoring.calibration import Calibration
from edgeid.scoring.decision import MIN_DECISION_SECONDS, compute_prior_log_odds
from edgeid.scoring.features import Weights
from edgeid.scoring.system import System
from edgeid_trainer.evaluation.households import SimulatedHousehold, compute_household_weights
from edgeid_trainer.recipe import CalibrationRecipe

_THRESHOLDS = [permille / 1000 for permille in range(500, 996, 5)]
_PRIOR_WEIGHT = 1e-4  # towards the system's current weights


@dataclass(frozen=True)
class DecisionTrials:
    """A turn has a decision after each chunk, and a decision has a row for each candidate."""

    keys: list[str]
    features: Array  # (rows, keys)
    prior_log_odds: Array  # (rows,)
    is_target: Array  # (rows,)
    decision_indices: Array  # (rows,)
    turn_indices: Array  # (decisions,)
    seconds: Array  # (decisions,)
    turn_weights: Array  # (turns,)
    kinds: Array  # (turns,) of their households
    is_unknown: Array  # (turns,) whether the speaker is not enrolled

    @classmethod
    def from_households(cls, system: System, households: list[SimulatedHousehold]) -> Self:
        blocks: list[Array] = []
        decisions: list[tuple[int, float]] = []
        turns: list[tuple[float, str, bool]] = []
        for household, weight in zip(
            households, compute_household_weights(households), strict=True
        ):
            for scorer, turn, prefixes in household.replay_turns(system):
                is_target = np.array(scorer.names) == turn.speaker
                prior = compute_prior_log_odds(len(scorer.names))
                for embedding in prefixes:
                    if embedding.seconds < MIN_DECISION_SECONDS:
                        continue
                    indices, features = scorer.compute_features(embedding)
                    columns = *features.values(), prior, is_target[indices], len(decisions)
                    blocks.append(block := np.empty((len(columns), len(indices))))
                    for row, values in zip(block, columns, strict=True):
                        row[:] = values
                    decisions.append((len(turns), embedding.seconds))
                turns.append((weight, household.kind, not is_target.any()))
        *feature_rows, priors, labels, decision_indices = np.hstack(blocks)
        return cls(
            list(features),
            np.array(feature_rows).T,
            priors,
            labels > 0,
            decision_indices.astype(int),
            *map(np.array, zip(*decisions, strict=True)),
            *map(np.array, zip(*turns, strict=True)),
        )

    def fit_weights(self, initial: Weights) -> Weights:
        """Minimize the cross-entropy of the posteriors, with a weak prior at `initial`."""
        decision_weights = self.turn_weights[self.turn_indices]
        decision_weights /= decision_weights.sum()
        row_weights = decision_weights[self.decision_indices]
        start = self._to_vector(initial)

        def compute_loss(vector: Array) -> tuple[float, Array]:
            log_odds, log_totals = self._compute_log_odds(vector)
            loss = decision_weights @ log_totals - (row_weights * self.is_target) @ log_odds
            errors = np.exp(log_odds - log_totals[self.decision_indices]) - self.is_target
            return (
                loss + _PRIOR_WEIGHT * np.square(vector - start).sum(),
                (row_weights * errors) @ self.features + 2 * _PRIOR_WEIGHT * (vector - start),
            )

        vector = minimize(compute_loss, start, jac=True, method="L-BFGS-B").x
        return dict(zip(self.keys, vector.round(3).tolist(), strict=True))

    def fit_threshold(self, calibration: Calibration, recipe: CalibrationRecipe) -> Calibration:
        """Set the lowest `min_confidence` that meets the false accept rates in `recipe`."""

        def is_sufficient(threshold: float) -> bool:
            is_accepted = self.find_false_accepts(replace(calibration, min_confidence=threshold))
            is_accepted, kinds = is_accepted[self.is_unknown], self.kinds[self.is_unknown]
            worst_rate = max(is_accepted[kinds == kind].mean() for kind in np.unique(kinds))
            is_safe_everywhere = worst_rate <= recipe.strangers_named_in_rooms
            return bool(is_safe_everywhere and is_accepted.mean() <= recipe.strangers_named)

        index = bisect_left(_THRESHOLDS, True, hi=len(_THRESHOLDS) - 1, key=is_sufficient)
        return replace(calibration, min_confidence=_THRESHOLDS[index])

    def find_false_accepts(self, calibration: Calibration) -> Array:
        """Return (turns,) whether any decision has a wrong name."""
        log_odds, log_totals = self._compute_log_odds(self._to_vector(calibration.weights))
        posteriors = np.exp(log_odds - log_totals[self.decision_indices])
        thresholds = np.array(list(map(calibration.compute_threshold, self.seconds.tolist())))
        is_wrong = (posteriors >= thresholds[self.decision_indices]) & ~self.is_target
        turn_indices = self.turn_indices[self.decision_indices]
        return np.bincount(turn_indices, is_wrong, len(self.kinds)) > 0

    def _to_vector(self, weights: Weights) -> Array:
        return np.array([weights[key] for key in self.keys])

    def _compute_log_odds(self, vector: Array) -> tuple[Array, Array]:
        """Return each row's log odds against an unknown speaker, and each decision's normalizer."""
        log_odds = self.features @ vector + self.prior_log_odds
        odds = np.exp(np.minimum(log_odds, 500))
        return log_odds, np.log1p(np.bincount(self.decision_indices, odds))
