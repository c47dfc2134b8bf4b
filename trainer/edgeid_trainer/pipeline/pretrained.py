"""Fits a back end for a pretrained network, whose weights stay frozen."""

import numpy as np

from edgeid.dsp.arrays import Array
from edgeid.dsp.chunker import extract_chunks
from edgeid.dsp.vad import Vad
from edgeid.embedding.embedder import Embedder
from edgeid.scoring.backend import Backend, Projection
from edgeid_trainer.augment.microphones import apply_faults, sample_faults
from edgeid_trainer.data.examples import EXAMPLE_SAMPLES, Shard
from edgeid_trainer.estimators.compensation import build_backend
from edgeid_trainer.execution.workers import parallel_map
from edgeid_trainer.recipe import Recipe

_EXAMPLES_PER_SPEAKER = 3  # inference is slow, and a few embeddings give a stable mean


def fit_pretrained_backend(
    embedder: Embedder, vad: Vad, shards: list[Shard], recipe: Recipe
) -> Backend:
    shard_count = -(-recipe.backend.cohort // len(shards[-1].speakers))
    results = parallel_map("Cohort", _compute_speaker_means, shards[:shard_count], embedder, vad)
    speaker_means = np.array([mean for shard_means in results for mean in shard_means])
    # Centering and WCCN slightly degrade a good network, so the projection is the identity.
    identity = Projection.create_identity(speaker_means.shape[1])
    return build_backend(identity, speaker_means, recipe.backend)


def _compute_speaker_means(shard: Shard, embedder: Embedder, vad: Vad) -> list[Array]:
    """Return each speaker's mean embedding, with one random channel per speaker."""
    rng = np.random.default_rng([shard.seed, shard.index])
    speaker_means = []
    for _, recording in shard.read_recordings([]):
        scene = shard.load_bank().sample_scene(shard.augmentation, rng)
        faults = sample_faults(shard.augmentation.fault_share, rng)
        starts = np.linspace(0, len(recording) - EXAMPLE_SAMPLES, _EXAMPLES_PER_SPEAKER, dtype=int)
        embeddings = []
        for start in starts:
            segment = recording[start : start + EXAMPLE_SAMPLES]
            chunks = extract_chunks(
                vad, [apply_faults(faults, scene.simulate_recording(segment, rng))]
            )
            if longest_chunk := max(chunks, key=lambda chunk: chunk.seconds, default=None):
                embeddings.append(embedder.embed_chunk(longest_chunk).vector)
        if embeddings:
            speaker_means.append(np.mean(embeddings, axis=0))
    return speaker_means
