"""Fits a comparison's numbers on pairs of utterances from simulated households."""

from collections.abc import Iterator

import numpy as np

from edgeid.dsp.arrays import Array
from edgeid.scoring.comparison import Plda, Trials
from edgeid.scoring.decision import compute_prior_log_odds
from edgeid.scoring.system import System
from edgeid_trainer.estimators.plda import fit_plda
from edgeid_trainer.evaluation.households import SimulatedHousehold, compute_household_weights

_TURN_STRIDE = 4  # five numbers need few trials
# The fit gives the mean channel, but false accepts come from the strongest. Without this margin,
# the worst measured room has over 10% of its unknown speakers' turns named.
_CHANNEL_MARGIN = 1.5
_PAST_TURN_COUNT = 8
_PAST_TURN_LOG_ODDS = -2.2  # that a past turn has the same speaker, among ten speakers


def fit_household_plda(system: System, households: list[SimulatedHousehold]) -> Plda:
    blocks = [
        np.broadcast_arrays(*trials, is_target, log_odds, weight)
        for household, weight in zip(households, compute_household_weights(households), strict=True)
        for trials, is_target, log_odds in _generate_trials(system, household)
    ]
    *fields, is_target, log_odds, weights = map(np.concatenate, zip(*blocks, strict=True))
    plda = fit_plda(Trials(*fields), is_target, weights / weights.sum(), log_odds)
    return plda._replace(channel=round(_CHANNEL_MARGIN * plda.channel, 3))


def _generate_trials(
    system: System, household: SimulatedHousehold
) -> Iterator[tuple[Trials, Array, float]]:
    """Pair turns with the enrollments, and with the earlier turns of a stream."""
    for index, (scorer, turn, prefixes) in enumerate(household.replay_turns(system)):
        if index % _TURN_STRIDE:
            continue
        point, history = scorer.project_embedding(prefixes[-1]), scorer.history
        indices, is_target = scorer.select_shortlist(point), np.array(scorer.names) == turn.speaker
        log_odds = compute_prior_log_odds(len(scorer.names))
        yield scorer.build_identity_trials(point, indices), is_target[indices], log_odds

        past_turns = [household.turns[past_turn.position] for past_turn in history.turns]
        is_target = np.array([past.speaker == turn.speaker for past in past_turns], bool)
        is_same_session = np.array([past.session == turn.session for past in past_turns], bool)
        indices = np.flatnonzero(is_same_session | ~is_target)[-_PAST_TURN_COUNT:]
        points = history.points.select(indices)
        trials = Trials.from_points(points, point, history.channel, shares_session=True)
        yield trials, is_target[indices], _PAST_TURN_LOG_ODDS
