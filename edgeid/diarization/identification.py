"""Identifies each cluster from all its turns.

Each turn is scored as in the daemon, but its history has both earlier and later turns. A cluster's
LLR is the mean of its turns' LLRs, not their sum, because a similar nontarget scores high in every
turn. A false acceptance mislabels many turns, so the threshold is higher than for one turn. A
cluster can also contain outliers, so a turn's own decision can override the cluster's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeid.diarization.speakers import Cluster, Turn
from edgeid.dsp.arrays import l2_normalize
from edgeid.scoring.decision import (
    Decision,
    compute_posteriors,
    create_empty_decision,
    make_decision,
)
from edgeid.scoring.history import FULL_WEIGHT_SECONDS, MAX_TURNS
from edgeid.scoring.scorer import SHORT_SPEECH_SECONDS, Scorer
from edgeid.scoring.system import System
from edgeid.speakers.speaker_model import SpeakerModel

_CLUSTER_ODDS_FACTOR = 2.5  # multiplies the odds that a single turn requires
_MAX_ABS_LLR = 12  # keeps one turn from dominating the mean
# Below this posterior, a turn is an outlier in an identified cluster. Short turns score lower.
_OUTLIER_CONFIDENCE, _SHORT_OUTLIER_CONFIDENCE = 0.4, 0.1
_SAME_AUDIO_COSINE = 0.9


class TurnGroup(NamedTuple):
    """The turns of one cluster that have the same decision."""

    decision: Decision
    turns: list[Turn]
    is_enrollment_source: bool = False  # a speaker was enrolled from this cluster's audio


def identify_clusters(
    system: System,
    speakers: Sequence[SpeakerModel],
    clusters: Sequence[Cluster],
    min_confidence: float | None,
) -> list[TurnGroup]:
    """Return the main group of each of `clusters` in order, followed by the outlier groups."""
    if not speakers:
        return [
            TurnGroup(create_empty_decision("no_voices"), cluster.turns) for cluster in clusters
        ]
    identifier = _ClusterIdentifier(system, speakers, clusters, min_confidence)
    cluster_groups = [identifier.group_turns(cluster) for cluster in clusters]
    outlier_groups = [group for groups in cluster_groups for group in groups[1:]]
    return [groups[0] for groups in cluster_groups] + outlier_groups


class _ClusterIdentifier:
    def __init__(
        self,
        system: System,
        speakers: Sequence[SpeakerModel],
        clusters: Sequence[Cluster],
        min_confidence: float | None,
    ) -> None:
        self._scorer = Scorer(system, speakers, min_confidence)
        self._min_confidence = min_confidence
        recordings = (recording for speaker in speakers for recording in speaker.recordings)
        recording_vectors = [
            recording.vectors[system.embedding_space_id] for recording in recordings
        ]
        self._enrolled_vectors = l2_normalize(
            np.vstack([self._scorer.enrollments, *recording_vectors])
        )
        turns = (turn for cluster in clusters for turn in cluster.turns)
        self._turns = sorted(turns, key=lambda turn: turn.start)
        self._past_turns = [self._scorer.create_past_turn(turn.embedding) for turn in self._turns]
        self._turn_starts = np.array([turn.start for turn in self._turns])

    def group_turns(self, cluster: Cluster) -> list[TurnGroup]:
        """Group the turns of `cluster` by decision, with the cluster's own decision first."""
        turn_decisions = [self._identify_turn(turn) for turn in cluster.turns]
        cluster_decision = self._identify_cluster(cluster, turn_decisions)
        name = cluster_decision.speaker
        max_cosine = (self._enrolled_vectors @ l2_normalize(cluster.embedding.vector)).max()
        groups = {name: TurnGroup(cluster_decision, [], bool(max_cosine > _SAME_AUDIO_COSINE))}
        override_confidence = self._scorer.system.calibration.early_confidence
        for turn, turn_decision in zip(cluster.turns, turn_decisions, strict=True):
            decision = cluster_decision
            if turn_decision.speaker and turn_decision.confidence >= override_confidence:
                decision = turn_decision
            elif name and _is_outlier(turn, turn_decision, name):
                decision = cluster_decision.to_rejection("uncertain")
            groups.setdefault(decision.speaker, TurnGroup(decision, [])).turns.append(turn)
        return list(groups.values())

    def _identify_turn(self, turn: Turn) -> Decision:
        """Score `turn` with the MAX_TURNS turns around it as the history."""
        index = int(self._turn_starts.searchsorted(turn.start))
        first_index = max(0, min(index - MAX_TURNS // 2, len(self._turns) - MAX_TURNS - 1))
        context = [
            *self._past_turns[first_index:index],
            *self._past_turns[index + 1 : first_index + MAX_TURNS + 1],
        ]
        self._scorer.history = self._scorer.history.replace_turns(context)
        return self._scorer.identify_speaker(turn.embedding)

    def _identify_cluster(self, cluster: Cluster, turn_decisions: list[Decision]) -> Decision:
        weights = [min(turn.embedding.seconds, FULL_WEIGHT_SECONDS) for turn in cluster.turns]
        turn_llrs = [decision.llrs.clip(-_MAX_ABS_LLR, _MAX_ABS_LLR) for decision in turn_decisions]
        llrs = np.average(turn_llrs, 0, weights)
        scores = np.average([decision.scores for decision in turn_decisions], 0, weights)
        turn_seconds = cluster.embedding.seconds / len(cluster.turns)
        calibration, factor = self._scorer.system.calibration, _CLUSTER_ODDS_FACTOR
        threshold = calibration.compute_threshold(turn_seconds, self._min_confidence)
        threshold = factor * threshold / (1 + (factor - 1) * threshold)
        decision = make_decision(self._scorer.names, scores, llrs, cluster.embedding, threshold)
        # Clusters of single words are too impure for their turns to share evidence.
        if decision.speaker and turn_seconds < SHORT_SPEECH_SECONDS:
            return decision.to_rejection("uncertain")
        return decision


def _is_outlier(turn: Turn, decision: Decision, name: str) -> bool:
    is_short = turn.embedding.seconds < SHORT_SPEECH_SECONDS
    threshold = _SHORT_OUTLIER_CONFIDENCE if is_short else _OUTLIER_CONFIDENCE
    return bool(compute_posteriors(decision.llrs)[decision.names.index(name)] < threshold)
