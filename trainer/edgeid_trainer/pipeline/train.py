"""Runs the training stages in order. Each streams over shards that are cached on disk."""

from edgeid.bundle import BUILT_IN_PATH
from edgeid.bundle.format import read_bundle
from edgeid.dsp.vad import Vad
from edgeid.embedding.ivector import IvectorEmbedder
from edgeid.embedding.network import NetworkEmbedder
from edgeid.scoring.system import System
from edgeid_trainer.data.examples import Shard
from edgeid_trainer.execution.cache import StageCache
from edgeid_trainer.pipeline.embeddings import (
    compute_ivector_statistics,
    compute_network_statistics,
)
from edgeid_trainer.pipeline.examples import ShardCacheEntries, cache_examples
from edgeid_trainer.pipeline.ivector_stages import cache_statistics, train_subspace, train_ubm
from edgeid_trainer.pipeline.systems import TrainedEmbedder, build_systems
from edgeid_trainer.pipeline.vad import train_vad
from edgeid_trainer.recipe import Recipe


class TrainingPipeline:
    def __init__(self, shards: list[Shard], recipe: Recipe, cache: StageCache) -> None:
        self._shards, self._recipe, self._cache = shards, recipe, cache

    def run_stages(self, network: NetworkEmbedder | None) -> tuple[Vad, list[System]]:
        """Return the VAD and the uncalibrated systems."""
        vad = self._load_or_train_vad()
        shards, example_count = cache_examples(self._shards, vad, self._cache)
        ivector = self._train_ivector_embedder(shards, example_count)
        if network is None:
            return vad, build_systems(ivector, None, self._recipe)
        statistics = compute_network_statistics(shards, network, self._recipe, self._cache)
        return vad, build_systems(ivector, TrainedEmbedder(network, statistics), self._recipe)

    def _load_or_train_vad(self) -> Vad:
        if not (self._recipe.vad.epochs and self._shards[0].sources.noises):
            # A VAD trained without recorded noises would be worse than the built-in one.
            built_in_vad = read_bundle(BUILT_IN_PATH).model.vad
            if built_in_vad.front_end == self._recipe.frames:
                return built_in_vad
        return train_vad(self._shards, self._recipe, self._cache)

    def _train_ivector_embedder(
        self, shards: list[ShardCacheEntries], example_count: int
    ) -> TrainedEmbedder:
        recipe, cache = self._recipe, self._cache
        ubm_model = train_ubm(shards, recipe, cache)
        statistics = cache_statistics(shards, ubm_model, cache)
        subspaces = [
            train_subspace(kind, statistics, example_count, recipe, cache)
            for kind in recipe.variability.spaces
        ]
        return TrainedEmbedder(
            IvectorEmbedder(ubm_model, [entry.read_value() for entry in subspaces]),
            compute_ivector_statistics(shards, statistics, subspaces, recipe, cache),
        )
