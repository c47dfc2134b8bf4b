"""The stages that embed the training examples and accumulate the back end's statistics."""

from collections.abc import Iterable
from functools import partial, reduce

import numpy as np
from msgspec import Struct

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.embedding.ivector import TotalVariabilityModel
from edgeid.embedding.network import NetworkEmbedder
from edgeid_trainer.data.examples import EXAMPLE_SAMPLES
from edgeid_trainer.estimators.compensation import ScatterStatistics, compute_group_means
from edgeid_trainer.execution.cache import CacheEntry, StageCache, hash_value
from edgeid_trainer.execution.workers import parallel_map
from edgeid_trainer.pipeline.examples import ShardCacheEntries
from edgeid_trainer.pipeline.ivector import concatenate_ivectors
from edgeid_trainer.pipeline.ivector_stages import StatisticsEntry
from edgeid_trainer.recipe import Recipe

# With less speech, a speaker's examples repeat the same words, and LDA would model the words.
_FULL_WEIGHT_SECONDS = 26
_NETWORK_EXAMPLE_STRIDE = 4  # WCCN and the cohort need far fewer examples than T does
_CANDIDATES_PER_COHORT_SPEAKER = 3


class EmbeddingStatistics(Struct, frozen=True):
    scatter: ScatterStatistics
    speaker_means: Array  # (speakers, R) at the original speed only
    example_counts: Array  # (speakers,)


def compute_ivector_statistics(
    shards: list[ShardCacheEntries],
    statistics: list[StatisticsEntry],
    subspaces: list[CacheEntry[TotalVariabilityModel]],
    recipe: Recipe,
    cache: StageCache,
) -> EmbeddingStatistics:
    jobs, copies = list(zip(statistics, shards, strict=True)), recipe.augmentation.copies
    results = parallel_map("I-vectors", _extract_shard_ivectors, jobs, subspaces, copies)
    return _get_merged_statistics(results, [entry.key for entry in subspaces], recipe, cache)


def compute_network_statistics(
    shards: list[ShardCacheEntries], network: NetworkEmbedder, recipe: Recipe, cache: StageCache
) -> EmbeddingStatistics:
    copies = recipe.augmentation.copies
    results = parallel_map("Network embeddings", _embed_shard, shards, network, copies)
    input_keys = [hash_value(network), *(shard.examples.key for shard in shards)]
    return _get_merged_statistics(results, input_keys, recipe, cache)


def _extract_shard_ivectors(
    job: tuple[StatisticsEntry, ShardCacheEntries],
    subspaces: list[CacheEntry[TotalVariabilityModel]],
    copies: float,
) -> EmbeddingStatistics:
    statistics, shard = job
    embeddings = concatenate_ivectors(statistics, (entry.read_value() for entry in subspaces))
    return _summarize_embeddings(embeddings, shard, 1, copies)


def _embed_shard(
    shard: ShardCacheEntries, network: NetworkEmbedder, copies: float
) -> EmbeddingStatistics:
    embeddings = [
        network.embed_chunk(chunk).vector
        for speaker in shard.examples
        for chunk in speaker.extract_chunks(_NETWORK_EXAMPLE_STRIDE)
    ]
    return _summarize_embeddings(np.array(embeddings), shard, _NETWORK_EXAMPLE_STRIDE, copies)


def _summarize_embeddings(
    embeddings: Array, shard: ShardCacheEntries, stride: int, copies: float
) -> EmbeddingStatistics:
    """Summarize `embeddings`, which has a row for every `stride`-th example of each speaker."""
    speakers = [(len(speaker.frames), speaker.is_original_speed) for speaker in shard.examples]
    example_counts, is_original_speed = map(np.array, zip(*speakers, strict=True))
    labels = np.repeat(np.arange(len(example_counts)), -(-example_counts // stride))
    seconds = example_counts * EXAMPLE_SAMPLES / SAMPLE_RATE / copies
    weights = np.minimum(seconds / _FULL_WEIGHT_SECONDS, 1) ** 4
    means, _ = compute_group_means(embeddings, labels)
    return EmbeddingStatistics(
        ScatterStatistics.from_embeddings(embeddings, labels, weights),
        means[is_original_speed],
        example_counts[is_original_speed],
    )


def _get_merged_statistics(
    shard_results: Iterable[EmbeddingStatistics],
    input_keys: list[str],
    recipe: Recipe,
    cache: StageCache,
) -> EmbeddingStatistics:
    """Merge `shard_results`, a lazy iterable that is consumed only on a cache miss."""
    candidate_count = _CANDIDATES_PER_COHORT_SPEAKER * recipe.backend.cohort
    entry = cache.get_entry(
        "embeddings", EmbeddingStatistics, _merge_statistics, input_keys, candidate_count
    )
    merge_pair = partial(_merge_statistics, candidate_count=candidate_count)
    return entry.get_or_compute(lambda: reduce(merge_pair, shard_results))


def _merge_statistics(
    first: EmbeddingStatistics, second: EmbeddingStatistics, candidate_count: int
) -> EmbeddingStatistics:
    """Add the scatter, and keep the `candidate_count` means that have the most examples."""
    example_counts = np.concatenate((first.example_counts, second.example_counts))
    indices = np.argsort(-example_counts, kind="stable")[:candidate_count]
    means = np.vstack((first.speaker_means, second.speaker_means))[indices]
    return EmbeddingStatistics(first.scatter + second.scatter, means, example_counts[indices])
