"""The network's batches: each step's pairs of crops, degraded on the training device."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from edgeid.dsp import SAMPLE_RATE
from edgeid_trainer.augment.acoustics import AcousticBank
from edgeid_trainer.augment.batched.pipeline import BatchAugmenter
from edgeid_trainer.data.crop_pairs import CROP_SAMPLES, CropPairDataset, CropPairs

# From one word to one chunk, in turn. Each length has only small prime factors, for the FFT.
_CROP_SECONDS = (2.0, 0.8, 1.6, 2.0, 0.5, 1.2)


class Batch(NamedTuple):
    frames: Tensor  # (2 pairs, frames, columns); rows 2n and 2n + 1 are pair n
    pairs: CropPairs


class BatchGenerator:
    def __init__(
        self, dataset: CropPairDataset, bank: AcousticBank, device: torch.device, worker_count: int
    ) -> None:
        self.dataset, self.device, self._worker_count = dataset, device, worker_count
        self._augment_crops = BatchAugmenter(bank, dataset.recipe, device)

    @property
    def batch_count(self) -> int:
        """The number of batches in `network.epochs`, rounded up to a multiple of 10."""
        recipe = self.dataset.recipe.network
        seconds_per_batch = 2 * recipe.voices * np.mean(_CROP_SECONDS)
        total_seconds = recipe.epochs * self.dataset.speech_seconds.sum()
        return 10 * math.ceil(float(total_seconds / seconds_per_batch / 10))

    def generate_sample(self, block_count: int) -> list[Batch]:
        """Return the first `block_count` blocks as batches of whole crops."""
        torch.manual_seed(self.dataset.recipe.seed)
        blocks = self._load_blocks(range(block_count))
        return [self._build_batch(block, CROP_SAMPLES) for block in blocks]

    def generate_batches(self, steps: range, rank: int = 0, world_size: int = 1) -> Iterator[Batch]:
        """Yield the batch of each of `steps`, which does not depend on where `steps` starts.

        A new block arrives every `network.reuse` steps, and a batch is drawn from that many blocks.
        """
        seed, reuse = self.dataset.recipe.seed, self.dataset.recipe.network.reuse
        next_index, stop_index = max(0, steps.start // reuse - reuse + 1), -(-steps.stop // reuse)
        blocks = self._load_blocks(range(rank, stop_index * world_size, world_size)[next_index:])
        pool = None
        for step in steps:
            while next_index <= step // reuse:
                block = next(blocks)
                size = len(block.waveforms)
                pool = pool or CropPairs.from_blocks([block] * reuse)
                for pooled, tensor in zip(pool, block, strict=True):
                    pooled[next_index % reuse * size :][:size] = tensor
                next_index += 1
            assert pool
            torch.manual_seed(np.random.SeedSequence([seed, rank, step]).generate_state(1)[0])
            indices = torch.randperm(size * min(next_index, reuse), device=self.device)[:size]
            sample_count = round(_CROP_SECONDS[step % len(_CROP_SECONDS)] * SAMPLE_RATE)
            yield self._build_batch(pool.select_pairs(indices), sample_count)

    def _load_blocks(self, indices: range) -> Iterator[CropPairs]:
        loader = DataLoader(
            cast(Dataset[Any], self.dataset),
            batch_size=None,
            sampler=indices,
            num_workers=self._worker_count,
            worker_init_fn=_limit_blas_threads,
            pin_memory=self.device.type == "cuda",
            generator=torch.Generator(),  # or it would draw its seed from the global generator
        )
        return (block.to_device(self.device) for block in loader)

    def _build_batch(self, pairs: CropPairs, sample_count: int) -> Batch:
        start = int(torch.randint(CROP_SAMPLES - sample_count + 1, ()))
        crops = pairs.waveforms.flatten(0, 1)[:, start : start + sample_count]
        return Batch(self._augment_crops(crops), pairs)


def _limit_blas_threads(worker_index: int) -> None:
    threadpool_limits(1)
