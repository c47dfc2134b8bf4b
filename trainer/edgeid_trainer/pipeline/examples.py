"""The stage that generates and caches each shard's augmented examples."""

from typing import NamedTuple

from edgeid.dsp.vad import Vad
from edgeid.text import format_count
from edgeid_trainer.data.corpus import validate_usable_data
from edgeid_trainer.data.examples import Shard, ShardSummary, SpeakerExamples, generate_examples
from edgeid_trainer.execution.cache import CacheEntry, StageCache, hash_value
from edgeid_trainer.execution.workers import console, parallel_map


class ShardCacheEntries(NamedTuple):
    examples: CacheEntry[SpeakerExamples]
    summary: CacheEntry[ShardSummary]  # written last, so it marks the shard as complete


def cache_examples(
    shards: list[Shard], vad: Vad, cache: StageCache
) -> tuple[list[ShardCacheEntries], int]:
    """Return the cache entries of the non-empty shards, and the total example count."""
    vad_hash = hash_value(vad)
    entries = [_get_shard_entries(shard, vad_hash, cache) for shard in shards]
    jobs = list(zip(entries, shards, strict=True))
    summaries = list(parallel_map("Examples", _cache_shard_examples, jobs, vad))

    errors = [error for summary in summaries for error in summary.errors]
    speaker_count = sum(summary.speaker_count for summary in summaries)
    seconds = sum(summary.recording_seconds for summary in summaries)
    for error in errors:
        console.print(f"Skipped: {error}")
    console.print(
        f"{format_count(speaker_count, 'speaker')}, {seconds / 3600:.1f} hours, "
        f"{format_count(len(errors), 'unreadable file')}"
    )
    validate_usable_data(speaker_count, seconds / 60)
    nonempty_entries = [
        entry for entry, summary in zip(entries, summaries, strict=True) if summary.speaker_count
    ]
    return nonempty_entries, sum(summary.example_count for summary in summaries)


def _get_shard_entries(shard: Shard, vad_hash: str, cache: StageCache) -> ShardCacheEntries:
    inputs = shard.compute_fingerprint(), vad_hash
    return ShardCacheEntries(
        cache.get_entry("examples", SpeakerExamples, _cache_shard_examples, *inputs),
        cache.get_entry("summary", ShardSummary, _cache_shard_examples, *inputs),
    )


def _cache_shard_examples(job: tuple[ShardCacheEntries, Shard], vad: Vad) -> ShardSummary:
    entries, shard = job

    def write_examples() -> ShardSummary:
        summary = ShardSummary()
        entries.examples.write_values(generate_examples(shard, vad, summary))
        return summary

    return entries.summary.get_or_compute(write_examples)
