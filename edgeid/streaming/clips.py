"""Identifies the speaker of a single-speaker clip, such as a file or a voice command."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, islice

from edgeid.dsp.arrays import Array
from edgeid.dsp.chunk import Chunk, merge_chunks, split_at_gaps
from edgeid.dsp.chunker import extract_chunks
from edgeid.dsp.vad import Vad
from edgeid.scoring.decision import Decision, create_empty_decision
from edgeid.scoring.embeddings import PooledEmbedding
from edgeid.scoring.scorer import Scorer
from edgeid.streaming.engine import Engine

_MAX_RETAINED_CHUNKS = 16  # searched for a second speaker; about the longest voice command
_MIN_SIDE_SECONDS = 0.5
# The prior against a second speaker who says little, in log odds times their seconds.
_BREVITY_LOG_ODDS = 1.4
# The evidence of one speaker that a name needs, and below which a cascade's rescorer checks it.
_MIN_EVIDENCE, _CONCLUSIVE_EVIDENCE = 1.2, 4.0


def identify_clip(vad: Vad, engine: Engine, blocks: Iterable[Array]) -> Decision:
    return identify_chunks(engine, extract_chunks(vad, blocks))[0]


def identify_chunks(engine: Engine, chunks: Iterable[Chunk]) -> tuple[Decision, list[Chunk]]:
    """Return the decision, and at most the first _MAX_RETAINED_CHUNKS, which bounds memory."""
    chunks = iter(chunks)
    if not (retained_chunks := list(islice(chunks, _MAX_RETAINED_CHUNKS))):
        return create_empty_decision("no_speech"), retained_chunks
    first_pass, rescorer, system = engine.first_pass_scorer, engine.rescorer, engine.rescorer.system
    merged_chunks = merge_chunks(retained_chunks, system.embedder.max_chunk_seconds)
    prefixes = list(accumulate(map(system.embed_chunk, merged_chunks)))
    embedding = prefixes[-1] + system.pool_chunks(chunks)
    decision = _keep_earlier_name(rescorer, rescorer.identify_speaker(embedding), prefixes)
    if decision.speaker and _has_second_speaker(engine, retained_chunks, decision.speaker):
        return decision.to_rejection("several_voices"), retained_chunks
    embeddings = {system.embedding_space_id: embedding}
    if engine.is_cascade:
        embeddings[first_pass.system.embedding_space_id] = first_pass.system.pool_chunks(
            retained_chunks
        )
    return replace(decision, embeddings=embeddings), retained_chunks


def _keep_earlier_name(
    scorer: Scorer, decision: Decision, prefixes: list[PooledEmbedding]
) -> Decision:
    """As in a stream, more speech does not lose a name, if that speaker is still probable."""
    if decision.reason == "uncertain":
        for earlier in map(scorer.identify_speaker, prefixes):
            if earlier.speaker == decision.closest:
                return replace(earlier, scores=decision.scores)
    return decision


def _has_second_speaker(engine: Engine, chunks: list[Chunk], name: str) -> bool:
    """Return whether a prefix or suffix of `chunks` matches neither the remainder nor `name`."""
    scorer, parts = engine.first_pass_scorer, [p for chunk in chunks for p in split_at_gaps(chunk)]
    embeddings = [scorer.system.embed_chunk(part) for part in parts]
    suffixes = list(accumulate(embeddings[:0:-1]))[::-1]
    evidence_by_index = {
        index: _weigh_split(scorer, sides, name)
        for index, sides in enumerate(zip(accumulate(embeddings), suffixes, strict=False), start=1)
        if min(side.seconds for side in sides) >= _MIN_SIDE_SECONDS
    }
    if not evidence_by_index:
        return False
    index, evidence = min(evidence_by_index.items(), key=lambda item: item[1])
    if engine.is_cascade and evidence < _CONCLUSIVE_EVIDENCE:
        pool_chunks = engine.rescorer.system.pool_chunks
        sides = pool_chunks(parts[:index]), pool_chunks(parts[index:])
        evidence = _weigh_split(engine.rescorer, sides, name)
    return evidence + math.log(len(evidence_by_index)) < _MIN_EVIDENCE  # the splits share a prior


def _weigh_split(
    scorer: Scorer, sides: tuple[PooledEmbedding, PooledEmbedding], name: str
) -> float:
    """Return the log odds that both `sides` are `name`, against one being someone else."""
    identity_llr = min(scorer.compute_llrs(side)[scorer.names.index(name)] for side in sides)
    prior = _BREVITY_LOG_ODDS / min(side.seconds for side in sides)
    return scorer.compute_continuity_llr(*sides) + float(identity_llr) + prior
