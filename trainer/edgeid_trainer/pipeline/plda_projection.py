"""The stage that fits each comparison's projection, on chunks as a device would cut them."""

from collections.abc import Sequence

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.chunk import Chunk
from edgeid.dsp.chunker import extract_chunks
from edgeid.dsp.vad import Vad
from edgeid.errors import EdgeidError
from edgeid.scoring.system import System
from edgeid_trainer.augment.microphones import apply_faults, sample_faults
from edgeid_trainer.calibration.fitting import MIN_SPEAKERS, replace_comparison
from edgeid_trainer.data.examples import Shard
from edgeid_trainer.estimators.plda import fit_plda_projection
from edgeid_trainer.execution.workers import parallel_map

_SEGMENT_SAMPLES = int(2.2 * SAMPLE_RATE)
# Speakers with less speech add more estimation noise than variety.
_MIN_SEGMENTS, _MAX_SEGMENTS = 3, 5
_MAX_SPEAKERS = 20_000  # many have too little speech


def fit_plda_projections(systems: Sequence[System], vad: Vad, shards: list[Shard]) -> list[System]:
    """Return `systems` with projections that are fitted on the speakers of `shards`."""
    shards = shards[: -(-_MAX_SPEAKERS // len(shards[-1].speakers))]
    results = parallel_map("PLDA", _embed_shard, shards, systems, vad)
    speakers = [speaker for shard_speakers in results for speaker in shard_speakers]
    if len(speakers) < MIN_SPEAKERS:
        raise EdgeidError(
            f"the PLDA requires at least {MIN_SPEAKERS} speakers with 7 s of speech, "
            f"got {len(speakers)}",
            hint="add speakers with longer recordings",
            code="insufficient_data",
        )
    return [
        replace_comparison(
            system, projection=fit_plda_projection(vectors, system.backend.projection.part_slices)
        )
        for system, vectors in zip(systems, zip(*speakers, strict=True), strict=True)
    ]


def _embed_shard(shard: Shard, systems: Sequence[System], vad: Vad) -> list[list[Array]]:
    """Return (segments, 2, K) vectors by speaker and system: as recorded, and degraded."""
    rng, recipe = np.random.default_rng([shard.seed, shard.index]), shard.augmentation
    speakers = []
    for _, recording in shard.read_recordings([], _MIN_SEGMENTS * _SEGMENT_SAMPLES / SAMPLE_RATE):
        segments = np.array_split(recording, len(recording) // _SEGMENT_SAMPLES)
        pairs = []
        for index in rng.permutation(len(segments))[:_MAX_SEGMENTS]:
            scene = shard.load_bank().sample_scene(recipe, rng)
            faults = sample_faults(1 if scene.rir is None else recipe.fault_share, rng)
            degraded = apply_faults(faults, scene.simulate_recording(segments[index], rng))
            pair = _find_longest_chunk(vad, segments[index]) + _find_longest_chunk(vad, degraded)
            pairs += [pair] if len(pair) == 2 else []
        if len(pairs) > 1:
            speakers.append([_embed_pairs(system, pairs) for system in systems])
    return speakers


def _find_longest_chunk(vad: Vad, samples: Array) -> list[Chunk]:
    """Return an empty list if `samples` have no speech."""
    return sorted(extract_chunks(vad, [samples]), key=lambda chunk: chunk.seconds)[-1:]


def _embed_pairs(system: System, pairs: list[list[Chunk]]) -> Array:
    return np.array(
        [[system.embed_chunk(chunk).vector / chunk.seconds for chunk in pair] for pair in pairs]
    )
