"""Runs the steps of `pipeline.ivector` over cached shards, in parallel."""

from functools import partial, reduce
from itertools import batched, chain
from operator import add

import numpy as np

from edgeid.dsp.arrays import Array
from edgeid.dsp.features import FeatureSettings
from edgeid.embedding.ivector import SubspaceKind, TotalVariabilityModel, UbmModel
from edgeid.errors import EdgeidError
from edgeid_trainer.estimators.variability import Expectations, WhitenedStatistics, run_m_step
from edgeid_trainer.execution.cache import CacheEntry, StageCache, hash_value
from edgeid_trainer.execution.workers import console, parallel_map
from edgeid_trainer.pipeline.examples import ShardCacheEntries
from edgeid_trainer.pipeline.ivector import (
    MAX_UBM_FRAMES,
    accumulate_statistics,
    choose_group_size,
    compute_expectations,
    fit_ubm_model,
    initialize_subspace,
)
from edgeid_trainer.recipe import Recipe

type StatisticsEntry = CacheEntry[WhitenedStatistics]  # one value per speaker of a shard

_MAX_UBM_SHARDS = 48
_GROUPS_PER_TASK = 1000  # amortizes the transfer of an E-step's large result


def train_ubm(shards: list[ShardCacheEntries], recipe: Recipe, cache: StageCache) -> UbmModel:
    shards = shards[:_MAX_UBM_SHARDS]

    def compute_ubm() -> UbmModel:
        max_frames = MAX_UBM_FRAMES // len(shards)
        samples = parallel_map("Features", _sample_features, shards, recipe.features, max_frames)
        frames, sexes = map(np.concatenate, zip(*samples, strict=True))
        with console.status("UBM"):
            return fit_ubm_model(frames, sexes, recipe)

    inputs = [shard.examples.key for shard in shards], recipe.features, recipe.ubm, recipe.seed
    return cache.get_entry("ubm", UbmModel, compute_ubm, *inputs).get_or_compute(compute_ubm)


def _sample_features(
    shard: ShardCacheEntries, settings: FeatureSettings, max_frames: int
) -> tuple[Array, Array]:
    """Return up to `max_frames` evenly spaced feature frames, and the speaker's sex for each."""
    stride = max(1, shard.summary.read_value().speech_frame_count // max_frames)
    # Feature extraction dominates the cost, so skip whole examples where the stride allows.
    example_stride, frame_stride = (stride // 4, 4) if stride >= 8 else (1, stride)
    frames, sexes = [], []
    for speaker in shard.examples:
        for example_frames in speaker.extract_features(settings, example_stride):
            frames.append(example_frames[::frame_stride].copy())
            sexes.append(np.full(len(frames[-1]), speaker.sex, "U1"))
    frame_count = sum(map(len, frames))
    indices = np.linspace(0, frame_count - 1, min(max_frames, frame_count), dtype=int)
    return np.vstack(frames)[indices], np.concatenate(sexes)[indices]


def cache_statistics(
    shards: list[ShardCacheEntries], ubm_model: UbmModel, cache: StageCache
) -> list[StatisticsEntry]:
    """Return the entry of each shard's Baum-Welch statistics, computing those not cached."""
    ubm_hash = hash_value(ubm_model)
    entries = [
        cache.get_entry(
            "statistics", WhitenedStatistics, _cache_shard_statistics, shard.examples.key, ubm_hash
        )
        for shard in shards
    ]
    jobs = list(zip(entries, shards, strict=True))
    list(parallel_map("Baum-Welch statistics", _cache_shard_statistics, jobs, ubm_model))
    return entries


def _cache_shard_statistics(
    job: tuple[StatisticsEntry, ShardCacheEntries], ubm_model: UbmModel
) -> None:
    entry, shard = job
    if not entry.is_cached:
        segments = (speaker.extract_features(ubm_model.features) for speaker in shard.examples)
        entry.write_values(accumulate_statistics(ubm_model, segments))


def train_subspace(
    kind: SubspaceKind,
    statistics: list[StatisticsEntry],
    example_count: int,
    recipe: Recipe,
    cache: StageCache,
) -> CacheEntry[TotalVariabilityModel]:
    """Fit T by EM, caching every iteration, and return the entry of the last."""
    rank, iteration_count = recipe.variability.rank, recipe.variability.em_passes
    if example_count < 2 * rank:
        raise EdgeidError(
            f"variability.rank = {rank} requires at least {2 * rank} examples, got {example_count}",
            hint="lower variability.rank or add recordings",
            code="insufficient_data",
        )
    group_size = choose_group_size(example_count, recipe.variability)
    if group_size < recipe.variability.joined:
        console.print(
            f"Reduced variability.joined to {group_size}: {example_count} examples are too few "
            f"for larger groups at rank {rank}"
        )
    shards_per_task = max(1, _GROUPS_PER_TASK * group_size * len(statistics) // example_count)
    jobs = list(batched(statistics, shards_per_task, strict=False))

    def run_iteration(
        previous: CacheEntry[TotalVariabilityModel], title: str
    ) -> TotalVariabilityModel:
        expectations = parallel_map(title, _compute_shard_expectations, jobs, previous, group_size)
        return run_m_step(reduce(add, expectations), kind)

    inputs = [shard.key for shard in statistics], kind, rank, recipe.variability.start, group_size
    entry = cache.get_entry("subspace", TotalVariabilityModel, train_subspace, *inputs, recipe.seed)
    speakers = chain.from_iterable(statistics)
    entry.get_or_compute(partial(initialize_subspace, kind, speakers, group_size, recipe))
    for iteration in range(1, iteration_count + 1):
        previous, entry = (
            entry,
            cache.get_entry("subspace", TotalVariabilityModel, run_iteration, entry.key),
        )
        title = f"{kind.upper()}, pass {iteration} of {iteration_count}"
        entry.get_or_compute(partial(run_iteration, previous, title))
    return entry


def _compute_shard_expectations(
    statistics: tuple[StatisticsEntry, ...],
    subspace: CacheEntry[TotalVariabilityModel],
    group_size: int,
) -> Expectations:
    return compute_expectations(chain.from_iterable(statistics), subspace.read_value(), group_size)
