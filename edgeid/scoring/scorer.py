"""Scores embeddings against the enrolled speakers, for one system and one microphone."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from edgeid.dsp.arrays import Array, l2_normalize
from edgeid.scoring.calibration import WORD_SECONDS
from edgeid.scoring.comparison import Channel, Points, Trials
from edgeid.scoring.decision import Decision, create_empty_decision, make_decision
from edgeid.scoring.embeddings import PooledEmbedding
from edgeid.scoring.features import (
    Features,
    combine_features,
    compute_child_features,
    compute_crowd_feature,
)
from edgeid.scoring.history import History, PastTurn
from edgeid.scoring.system import System

_SHORTLIST_SIZE = 8  # speakers with lower cosines have negligible posteriors
_EXCLUDED_LLR = -30
# A correction says that the impostor was just here, so they are the likelier speaker a priori.
_IMPOSTOR_LOG_ODDS = 3.0
SHORT_SPEECH_SECONDS = 0.9  # a word or two
# A cascade's first pass is the weaker system. On short speech it counts more, because its errors
# differ from the rescorer's, and its history has the sentence before.
_RESCORER_WEIGHT, _FIRST_PASS_WEIGHT, _SHORT_FIRST_PASS_WEIGHT = 0.85, 0.15, 0.25


class EnrolledSpeaker(Protocol):
    """The part of a speaker model that scoring reads."""

    @property
    def name(self) -> str: ...
    @property
    def seconds(self) -> float: ...
    @property
    def vectors(self) -> Mapping[str, Array]: ...  # by embedding space id
    @property
    def pitch_hz(self) -> float: ...


class KnownImpostor(NamedTuple):
    """An unknown speaker who was falsely accepted as `name`, and must not be again."""

    name: str
    embeddings: Mapping[str, PooledEmbedding]  # by embedding space id
    expires_at: float  # on the clock of the code that expires it


class Scorer:
    def __init__(
        self,
        system: System,
        speakers: Sequence[EnrolledSpeaker],
        min_confidence: float | None = None,
        known_impostors: dict[str, KnownImpostor] | None = None,
        *,
        first_pass: "Scorer | None" = None,
    ) -> None:
        """Another thread may modify `known_impostors` at any time.

        A rescorer gets only the uncertain turns, so it counts speakers in the history of the
        `first_pass` scorer, which gets every turn.
        """
        self._known_impostors = {} if known_impostors is None else known_impostors
        self._first_pass = first_pass
        self.system, self.names = system, [speaker.name for speaker in speakers]
        self.comparison = system.calibration.comparison
        self._min_confidence = min_confidence
        embeddings = [
            PooledEmbedding(speaker.vectors[system.embedding_space_id], speaker.seconds)
            for speaker in speakers
        ]
        vectors = np.array([embedding.vector for embedding in embeddings], np.float32)
        self.enrollments = l2_normalize(vectors.reshape(len(speakers), system.backend.size))
        self._enrollment_moments = system.backend.reporting_backend.compute_cohort_moments(
            self.enrollments, is_test=False
        )
        self._points = self.comparison.project_embeddings(embeddings)
        self._child_features = compute_child_features([speaker.pitch_hz for speaker in speakers])
        enrolled = Channel(self._points.vectors.sum(axis=0), len(speakers))
        self.history = History(self.comparison, enrolled)

    def project_embedding(self, embedding: PooledEmbedding) -> Points:
        return self.comparison.project_embeddings([embedding]).select(0)

    def identify_speaker(
        self,
        embedding: PooledEmbedding,
        *,
        is_preview: bool = False,
        first_pass_llrs: Array | None = None,
    ) -> Decision:
        """Identify `embedding`, and fuse in another system's `first_pass_llrs`."""
        if not self.names:
            return create_empty_decision("no_voices")
        [scores] = self.system.backend.reporting_backend.compute_scores(
            l2_normalize(embedding.vector)[None], self.enrollments, self._enrollment_moments
        )
        llrs = self.compute_llrs(embedding)
        if first_pass_llrs is not None:
            is_short = embedding.seconds < SHORT_SPEECH_SECONDS
            weight = _SHORT_FIRST_PASS_WEIGHT if is_short else _FIRST_PASS_WEIGHT
            llrs = _RESCORER_WEIGHT * llrs + weight * first_pass_llrs
        calibration = self.system.calibration
        # A preview is an extra chance of a false accept, which calibration does not simulate.
        seconds = WORD_SECONDS if is_preview else embedding.seconds
        threshold = calibration.compute_threshold(seconds, self._min_confidence)
        return make_decision(self.names, scores, llrs, embedding, threshold)

    def compute_llrs(self, embedding: PooledEmbedding) -> Array:
        """Return each speaker's (N,) LLR against an unknown speaker."""
        indices, features = self.compute_features(embedding)
        llrs = np.full(len(self.names), _EXCLUDED_LLR, np.float32)
        llrs[indices] = combine_features(self.system.calibration.weights, features)
        for impostor in self._known_impostors.copy().values():
            if self._is_impostor(embedding, impostor):
                llrs[self.names.index(impostor.name)] = _EXCLUDED_LLR
        return llrs

    def compute_features(self, embedding: PooledEmbedding) -> tuple[Array, Features]:
        """Return the indices of the shortlisted speakers, and their features."""
        history, test = self.history, self.project_embedding(embedding)
        indices = self.select_shortlist(test)
        neighbors, posterior = history.find_neighbors(test) if history.turns else (test, 0)
        tests = Points(
            np.array(((test.vectors,), (neighbors.vectors,))),
            np.array(((test.seconds,), (neighbors.seconds,))),
        )
        trials = self.build_identity_trials(tests, indices)
        llrs, neighbor_llrs = self.comparison.plda.compute_llrs(trials)
        return indices, {
            "llr": llrs,
            "neighbors": posterior * (neighbor_llrs - llrs),
            "child": self._child_features[indices],
            "crowd": compute_crowd_feature((self._first_pass or self).history, embedding.level_db),
            "fresh": 1 / (1 + len(history.turns)),
            "one": 1.0,
        }

    def select_shortlist(self, point: Points) -> Array:
        if len(self.names) <= _SHORTLIST_SIZE:
            return np.arange(len(self.names))
        cosines = self._points.vectors @ point.vectors
        return np.argpartition(-cosines, _SHORTLIST_SIZE)[:_SHORTLIST_SIZE]

    def build_identity_trials(self, tests: Points, indices: Array) -> Trials:
        """Pair `tests` with the speakers at `indices`, leaving each out of its own channel."""
        speakers = self._points.select(indices)
        return Trials.from_points(
            tests, speakers, self._exclude_from_channel(speakers), shares_session=False
        )

    def compute_continuity_llr(self, first: PooledEmbedding, second: PooledEmbedding) -> float:
        """Return the LLR that the adjacent segments `first` and `second` have one speaker."""
        points = self.comparison.project_embeddings((first, second))
        return float(self.history.compare_points(points.select(0), points.select(1)))

    def find_cached_embedding(
        self, embedding: PooledEmbedding, min_llr: float
    ) -> PooledEmbedding | None:
        """Return the rescorer embedding of the most similar past turn with LLR >= `min_llr`."""
        history = self.history
        llrs = history.compare_points(history.points, self.project_embedding(embedding))
        indices = np.argsort(-llrs)[: np.sum(llrs >= min_llr)]
        candidates = (history.turns[index].rescorer_embedding for index in indices)
        return next(filter(None, candidates), None)

    def update_history(
        self,
        embedding: PooledEmbedding,
        position: int,
        rescorer_embedding: PooledEmbedding | None = None,
    ) -> None:
        """Add a turn that ended at the sample `position`. Enrollments are never modified."""
        if self.names and not embedding.narrowband_seconds:
            turn = self.create_past_turn(embedding)._replace(
                position=position, rescorer_embedding=rescorer_embedding
            )
            self.history = self.history.add_turn(turn)

    def create_past_turn(self, embedding: PooledEmbedding) -> PastTurn:
        vector = self.project_embedding(embedding).vectors
        return PastTurn(vector, embedding.seconds, embedding.level_db)

    def expire_history(self, position: int) -> None:
        self.history = self.history.drop_expired_turns(position)

    def _exclude_from_channel(self, speakers: Points) -> Channel:
        """Return the channel without each of the enrolled `speakers` in turn."""
        vector_sum, speaker_count = self.history.channel
        return Channel(vector_sum - speakers.vectors, speaker_count - 1)

    def _is_impostor(self, embedding: PooledEmbedding, impostor: KnownImpostor) -> bool:
        """Return whether `embedding` is likelier `impostor` than the speaker whom they matched."""
        impostor_embedding = impostor.embeddings.get(self.system.embedding_space_id)
        if impostor_embedding is None or impostor.name not in self.names:
            return False
        points = self.comparison.project_embeddings((embedding, impostor_embedding))
        test, speaker = points.select(0), self._points.select(self.names.index(impostor.name))
        # The impostor resembles the speaker, so neither comparison has the speaker in its channel.
        channel, compare_points = (
            self._exclude_from_channel(speaker),
            self.comparison.compare_points,
        )
        impostor_llr = compare_points(test, points.select(1), channel, shares_session=True)
        speaker_llr = compare_points(test, speaker, channel, shares_session=False)
        return bool(impostor_llr + _IMPOSTOR_LOG_ODDS > speaker_llr)
