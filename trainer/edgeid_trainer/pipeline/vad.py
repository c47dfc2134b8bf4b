"""The stages that train the VAD."""

from edgeid.dsp.frames import FrontEnd
from edgeid.dsp.vad import Vad
from edgeid_trainer.data.examples import Shard
from edgeid_trainer.data.vad_examples import LabeledFrames, generate_vad_examples
from edgeid_trainer.estimators.vad import fit_vad
from edgeid_trainer.execution.cache import CacheEntry, StageCache
from edgeid_trainer.execution.workers import parallel_map, track_progress
from edgeid_trainer.recipe import Recipe

# The VAD is fitted on a subsample, which bounds its time and memory.
_MAX_SHARDS, _MAX_EXAMPLES, _MAX_EXAMPLES_PER_SHARD = 144, 14_400, 300


def train_vad(shards: list[Shard], recipe: Recipe, cache: StageCache) -> Vad:
    shards = shards[:_MAX_SHARDS]
    examples_per_shard = min(_MAX_EXAMPLES_PER_SHARD, _MAX_EXAMPLES // len(shards))
    arguments = recipe.frames, examples_per_shard
    entries = [
        cache.get_entry(
            "vad_examples",
            LabeledFrames,
            generate_vad_examples,
            shard.compute_fingerprint(),
            *arguments,
        )
        for shard in shards
    ]

    def compute_vad() -> Vad:
        jobs = list(zip(entries, shards, strict=True))
        list(parallel_map("VAD examples", _cache_shard_examples, jobs, *arguments))
        schedule = entries * recipe.vad.epochs
        examples = map(CacheEntry.read_value, track_progress("VAD", schedule, len(schedule)))
        batches = ((batch.frames, batch.is_speech) for batch in examples)
        return fit_vad(batches, len(schedule), recipe.frames, recipe.vad, recipe.seed)

    example_keys = [entry.key for entry in entries]
    vad_entry = cache.get_entry("vad", Vad, compute_vad, example_keys, recipe.vad, recipe.seed)
    return vad_entry.get_or_compute(compute_vad)


def _cache_shard_examples(
    job: tuple[CacheEntry[LabeledFrames], Shard], front_end: FrontEnd, example_count: int
) -> None:
    entry, shard = job
    if not entry.is_cached:
        entry.write_values([generate_vad_examples(shard, front_end, example_count)])
