"""Measure how many of the network's training crops one core prepares in a second.

python -m benchmarks.augmentation [--teacher MODEL.onnx]

A GPU, if there is one, degrades the crops. It prints the median of several rounds.
"""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from benchmarks import trials
from edgeid.embedding.onnx_import import import_pretrained_embedder
from edgeid.serialization.codec import PackedArray
from edgeid_trainer.augment.acoustics import AugmentationSources, load_acoustic_bank
from edgeid_trainer.data.corpus import find_speakers
from edgeid_trainer.data.crop_pairs import CropPairDataset, extract_speech
from edgeid_trainer.data.examples import make_shards
from edgeid_trainer.execution.cache import CacheEntry
from edgeid_trainer.pipeline.network_batches import BatchGenerator
from edgeid_trainer.pipeline.network_loop import select_device
from edgeid_trainer.recipe import Recipe

ROUND_COUNT = 5
BATCHES_PER_ROUND = 6  # one of each crop length


def measure_crop_rate(generator: BatchGenerator):
    batches, rates = generator.generate_batches(range(ROUND_COUNT * BATCHES_PER_ROUND)), []
    for _ in range(ROUND_COUNT):
        start_time = time.perf_counter()
        crop_count = sum(len(batch.frames.cpu()) for batch in islice(batches, BATCHES_PER_ROUND))
        rates.append(crop_count / (time.perf_counter() - start_time))
    return float(np.median(rates))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teacher", type=Path)
    teacher_path, corpus = parser.parse_args().teacher, trials.get_corpus_directory()
    teacher = teacher_path and import_pretrained_embedder("teacher", teacher_path.read_bytes())
    torch.set_num_threads(1)
    sources = AugmentationSources.from_directories(
        [corpus / "rooms/train"], [corpus / "noise/train"]
    )
    recipe, rows = Recipe(max_seconds_per_speaker=15), []
    shard = make_shards(find_speakers(corpus / "train"), recipe, sources)[0]
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        entry = CacheEntry(Path(directory, "speech"), PackedArray)
        entry.write_values(extract_speech(shard, recipe.frames))
        for reuse in (1, BATCHES_PER_ROUND):
            recipe = replace(recipe, network=replace(recipe.network, reuse=reuse))
            dataset = CropPairDataset([entry], recipe, teacher)
            generator = BatchGenerator(dataset, load_acoustic_bank(sources, 0), select_device(), 0)
            rows.append([reuse, measure_crop_rate(generator)])
    trials.print_table("Augmentation", ["network.reuse", "Crops per second"], rows)


if __name__ == "__main__":
    main()
