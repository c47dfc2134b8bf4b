"""The stages that train the network. Under `torchrun`, every process runs them."""

import numpy as np
import torch
from joblib import cpu_count
from msgspec.structs import replace

from edgeid.dsp.frames import FrontEnd
from edgeid.embedding.network import NetworkEmbedder
from edgeid.embedding.pretrained import PretrainedEmbedder
from edgeid.serialization.codec import PackedArray
from edgeid_trainer.augment.acoustics import AugmentationSources, load_acoustic_bank
from edgeid_trainer.data.corpus import Speaker, validate_usable_data
from edgeid_trainer.data.crop_pairs import CropPairDataset, extract_speech
from edgeid_trainer.data.examples import Shard, make_shards
from edgeid_trainer.execution.cache import CacheEntry, StageCache
from edgeid_trainer.execution.workers import parallel_map
from edgeid_trainer.nnet.architecture import create_network
from edgeid_trainer.pipeline.network_batches import BatchGenerator
from edgeid_trainer.pipeline.network_loop import (
    fit_network,
    get_distributed_ranks,
    join_process_group,
    select_device,
    wait_at_barrier,
)
from edgeid_trainer.recipe import Recipe


def train_network(
    speakers: list[Speaker],
    sources: AugmentationSources,
    recipe: Recipe,
    cache: StageCache,
    job_count: int | None,
    *,
    teacher: PretrainedEmbedder | None,
    initial: NetworkEmbedder | None,
) -> NetworkEmbedder | None:
    """Return the trained network on rank 0, and None on other ranks, which have no further work."""
    shard_recipe = replace(recipe, max_seconds_per_speaker=recipe.network.max_seconds_per_speaker)
    shards = make_shards(speakers, shard_recipe, sources)
    entries = [
        cache.get_entry(
            "speech", PackedArray, extract_speech, shard.compute_fingerprint(), recipe.frames
        )
        for shard in shards
    ]
    rank, world_size, local_world_size = get_distributed_ranks()
    with join_process_group():
        if rank == 0:
            jobs = list(zip(entries, shards, strict=True))
            list(parallel_map("Network speech", _cache_shard_speech, jobs, recipe.frames))
        wait_at_barrier()
        dataset = CropPairDataset(entries, recipe, teacher)
        validate_usable_data(len(dataset.speech_seconds), dataset.speech_seconds.sum() / 60)
        rng = np.random.default_rng(recipe.seed)
        initial = initial or create_network(recipe.network, recipe.frames.bands, rng)
        speech_keys = [entry.key for entry in entries]
        inputs = speech_keys, recipe.network, initial, teacher, world_size
        key = cache.compute_key(fit_network, *inputs)

        # On a GPU the cores prepare crops, except one that launches the kernels.
        device, core_count = select_device(), job_count or max(1, cpu_count() // local_world_size)
        worker_count = max(1, core_count - 1) if device.type == "cuda" else 0
        torch.set_num_threads(1 if worker_count else core_count)
        bank = load_acoustic_bank(sources, recipe.seed)
        generator = BatchGenerator(dataset, bank, device, worker_count)
        network = fit_network(initial, generator, cache.directory / f"network-{key}.checkpoint")
    return network.export_embedder() if rank == 0 else None


def _cache_shard_speech(job: tuple[CacheEntry[PackedArray], Shard], front_end: FrontEnd) -> None:
    entry, shard = job
    if not entry.is_cached:
        entry.write_values(extract_speech(shard, front_end))
