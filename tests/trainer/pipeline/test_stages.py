"""The cached i-vector stages, on synthetic examples."""

import shutil
from operator import ne

import numpy as np
import pytest

from edgeid.dsp.frames import SOURCE_COLUMNS
from edgeid_trainer.data.crop_pairs import extract_speech
from edgeid_trainer.data.examples import ShardSummary, SpeakerExamples
from edgeid_trainer.execution import cache as cache_module
from edgeid_trainer.execution.cache import CacheEntry, StageCache
from edgeid_trainer.execution.workers import configure_executor
from edgeid_trainer.pipeline.embeddings import compute_ivector_statistics
from edgeid_trainer.pipeline.examples import ShardCacheEntries, cache_examples
from edgeid_trainer.pipeline.ivector import SpeakerFeatures, fit_ivector_extractor
from edgeid_trainer.pipeline.ivector_stages import cache_statistics, train_subspace, train_ubm
from edgeid_trainer.pipeline.vad import train_vad
from edgeid_trainer.recipe import Recipe, UbmRecipe, VariabilityRecipe

RECIPE = Recipe(ubm=UbmRecipe(2, em_passes=1), variability=VariabilityRecipe(rank=2, em_passes=2))
SPEAKER_COUNT, EXAMPLES_PER_SPEAKER, FRAMES_PER_EXAMPLE = 8, 8, 40
EXAMPLE_COUNT = SPEAKER_COUNT * EXAMPLES_PER_SPEAKER


@pytest.fixture
def shard(rng, tmp_path):
    shape = EXAMPLES_PER_SPEAKER, FRAMES_PER_EXAMPLE, RECIPE.frames.bands + SOURCE_COLUMNS
    is_speech = list(np.ones(shape[:2], bool))
    entries = ShardCacheEntries(
        CacheEntry(tmp_path / "examples", SpeakerExamples),
        CacheEntry(tmp_path / "summary", ShardSummary),
    )
    entries.examples.write_values(
        SpeakerExamples(list(rng.random(shape).astype("f2")), is_speech, True, "")
        for _ in range(SPEAKER_COUNT)
    )
    summary = ShardSummary(speech_frame_count=EXAMPLE_COUNT * FRAMES_PER_EXAMPLE)
    entries.summary.write_values([summary])
    return entries


@pytest.fixture
def source_directory(tmp_path, monkeypatch):
    """A copy of both packages, which the cache hashes instead of the originals."""
    copies = [
        shutil.copytree(
            package, tmp_path / "src" / package.name, ignore=shutil.ignore_patterns("__pycache__")
        )
        for package in cache_module._PACKAGE_DIRECTORIES
    ]
    monkeypatch.setattr(cache_module, "_PACKAGE_DIRECTORIES", copies)
    return tmp_path / "src"


def run_ivector_stages(shard, cache):
    with configure_executor(1):
        ubm_model = train_ubm([shard], RECIPE, cache)
        statistics = cache_statistics([shard], ubm_model, cache)
        subspace = train_subspace("ppca", statistics, EXAMPLE_COUNT, RECIPE, cache)
        return compute_ivector_statistics([shard], statistics, [subspace], RECIPE, cache)


def append_line(path, line):
    path.write_text(f"{path.read_text()}{line}\n")


def test_in_memory_extractor_matches_cached_stages(shard, tmp_path):
    expected = run_ivector_stages(shard, StageCache(tmp_path)).speaker_means
    speakers = [
        SpeakerFeatures(list(speaker.extract_features(RECIPE.features)), speaker.sex)
        for speaker in shard.examples
    ]
    embeddings = fit_ivector_extractor(speakers, RECIPE).extract_ivectors(speakers)
    actual = embeddings.reshape(SPEAKER_COUNT, EXAMPLES_PER_SPEAKER, -1).mean(axis=1)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_code_edit_recomputes_only_dependent_stages(shard, source_directory, tmp_path):
    def find_recomputed_stages(file, line):
        append_line(source_directory / file, line)
        previous_paths = set(tmp_path.glob("*.stage"))
        run_ivector_stages(shard, StageCache(tmp_path))
        return {path.name.split("-")[0] for path in set(tmp_path.glob("*.stage")) - previous_paths}

    run_ivector_stages(shard, StageCache(tmp_path))
    assert not find_recomputed_stages("edgeid/dsp/features.py", "# a comment")
    assert not find_recomputed_stages("edgeid/mqtt/connection.py", "LIMIT = 1")
    compensation = "edgeid_trainer/estimators/compensation.py"
    assert find_recomputed_stages(compensation, "LIMIT = 1") == {"embeddings"}
    all_stages = {"ubm", "statistics", "subspace", "embeddings"}
    assert find_recomputed_stages("edgeid/dsp/features.py", "LIMIT = 1") == all_stages


def test_energy_vad_edit_changes_only_keys_of_dependent_stages(source_directory, tmp_path):
    def compute_keys():
        cache = StageCache(tmp_path)
        return [cache.compute_key(stage) for stage in (extract_speech, train_vad, cache_examples)]

    original_keys = compute_keys()
    append_line(source_directory / "edgeid_trainer/data/energy_vad.py", "LIMIT = 1")
    assert list(map(ne, original_keys, compute_keys())) == [True, True, False]
