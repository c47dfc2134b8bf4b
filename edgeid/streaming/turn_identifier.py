"""Identifies the speaker of one turn incrementally, as its chunks arrive.

The first-pass scorer always runs. In a cascade the rescorer is expensive, so it runs only when the
first pass is inconclusive and no similar past turn has a cached rescorer embedding.
"""

from dataclasses import replace

from edgeid.dsp.chunk import Chunk
from edgeid.scoring.decision import Decision, create_empty_decision
from edgeid.scoring.embeddings import PooledEmbedding
from edgeid.scoring.scorer import Scorer
from edgeid.streaming.engine import Engine

# The first-pass confidences that are conclusive without rescoring.
REJECT_CONFIDENCE, ACCEPT_CONFIDENCE = 0.02, 0.995
MIN_FINAL_REJECTION_SECONDS = 3.5  # two chunks; the first may begin with the previous speaker
# Rescoring stops at these limits. More speech rarely lifts such a confidence to the threshold.
MIN_RESCORER_CONFIDENCE, MAX_RESCORER_SECONDS = 0.1, 6.0
# A past turn's decision is reused at this continuity LLR, given this first-pass LLR for its name.
CACHE_CONTINUITY_LLR, CACHE_IDENTITY_LLR = 3.5, 4.0
CACHE_CONFIDENCE = 0.97  # of that decision


class TurnIdentifier:
    def __init__(self, engine: Engine) -> None:
        self._first_pass, self._rescorer = engine.first_pass_scorer, engine.rescorer
        self._is_cascade = engine.is_cascade
        self._embeddings: dict[Scorer, PooledEmbedding] = {}  # of complete chunks
        self.decision = create_empty_decision("no_speech")
        self.is_decided = False  # more speech will not change the decision

    @property
    def first_pass_embedding(self) -> PooledEmbedding:
        return self._embeddings[self._first_pass]

    def add_chunk(self, chunk: Chunk, *, is_preview: bool = False) -> None:
        """Update `decision`. A preview is not accumulated, because its complete chunk follows."""
        embedding = self._pool_chunk(self._first_pass, chunk, is_preview=is_preview)
        if self.is_decided:
            return
        self.decision = self._first_pass.identify_speaker(embedding, is_preview=is_preview)
        if self._is_cascade and not _is_conclusive(self.decision):
            cached_decision = self._find_cached_decision(embedding)
            self.decision = cached_decision or self._rescore_chunk(chunk, is_preview=is_preview)
        is_long_rejection = (
            embedding.seconds >= MIN_FINAL_REJECTION_SECONDS
            and self.decision.confidence <= REJECT_CONFIDENCE
            and self.decision.reason == "unknown_voice"
        )
        self.is_decided |= self.decision.speaker is not None or is_long_rejection

    def make_final_decision(self) -> Decision:
        """Return the decision on all the turn's speech, unless that would retract a name."""
        decision = self.decision
        if decision.speaker and not self._is_cascade and self._embeddings:
            full_decision = self._first_pass.identify_speaker(self.first_pass_embedding)
            decision = full_decision if full_decision.speaker == decision.speaker else decision
        embeddings = {
            scorer.system.embedding_space_id: pooled for scorer, pooled in self._embeddings.items()
        }
        return replace(decision, embeddings=embeddings)

    def _pool_chunk(self, scorer: Scorer, chunk: Chunk, *, is_preview: bool) -> PooledEmbedding:
        embedding = scorer.system.embed_chunk(chunk)
        pooled = self._embeddings[scorer] + embedding if scorer in self._embeddings else embedding
        if not is_preview:
            self._embeddings[scorer] = pooled
        return pooled

    def _find_cached_decision(self, embedding: PooledEmbedding) -> Decision | None:
        """Return the rescorer's decision on a similar past turn, if the first pass supports it."""
        if self._rescorer in self._embeddings:
            return None
        cached_embedding = self._first_pass.find_cached_embedding(embedding, CACHE_CONTINUITY_LLR)
        if cached_embedding is None:
            return None
        cached = self._rescorer.identify_speaker(cached_embedding)
        if cached.speaker:
            # That turn is in the history and raises its own score, so a weak match would propagate.
            self.is_decided = (
                cached.confidence >= CACHE_CONFIDENCE
                and self.decision.get_llr(cached.speaker) > CACHE_IDENTITY_LLR
            )
        else:
            self.is_decided = (
                cached.confidence < MIN_RESCORER_CONFIDENCE and self.decision.confidence < 0.5
            )
        return cached if self.is_decided else None

    def _rescore_chunk(self, chunk: Chunk, *, is_preview: bool) -> Decision:
        if is_preview:  # the rescorer would have to repeat the work on the complete chunk
            return self.decision.to_rejection("uncertain")
        embedding = self._pool_chunk(self._rescorer, chunk, is_preview=False)
        decision = self._rescorer.identify_speaker(embedding, first_pass_llrs=self.decision.llrs)
        is_rejected = decision.confidence < MIN_RESCORER_CONFIDENCE and embedding.seconds > 1
        self.is_decided = is_rejected or embedding.seconds > MAX_RESCORER_SECONDS
        return decision


def _is_conclusive(decision: Decision) -> bool:
    if decision.speaker:
        return decision.confidence >= ACCEPT_CONFIDENCE
    return decision.confidence <= REJECT_CONFIDENCE
