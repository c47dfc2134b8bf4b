"""The network's training loop: on a GPU if available, and in every process of `torchrun`."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from edgeid.embedding.network import NetworkEmbedder
from edgeid.serialization.atomic import open_atomic_writer
from edgeid.serialization.paths import path_exists
from edgeid_trainer.data.crop_pairs import CropPairs
from edgeid_trainer.execution.workers import show_progress_bar
from edgeid_trainer.nnet.loss import DistillationLoss, SpeakerLoss
from edgeid_trainer.nnet.muon import Muon
from edgeid_trainer.nnet.network import SpeakerNetwork
from edgeid_trainer.nnet.pruning import prune_network
from edgeid_trainer.pipeline.network_batches import Batch, BatchGenerator

# As fractions of the step count.
_WARMUP_FRACTION = 0.02
_DECAY_FRACTION = 0.7
# A batch has one crop length, and a device has one normalization for all. The last steps use it.
_FROZEN_NORMALIZATION_FRACTION = 0.2

_TARGET_SAMPLE_PAIRS = 4000  # to estimate the principal axes of the teacher's embeddings
_PRUNING_CROP_COUNT = 300
_LOSS_REPORT_STEPS = 60  # reading the loss waits for the GPU
_CHECKPOINT_INTERVAL_SECONDS = 30
_MIN_MUON_FAN_IN = 32  # the first layers have too few inputs to orthogonalize


@contextmanager
def join_process_group() -> Iterator[None]:
    """Initialize `torch.distributed`, if `torchrun` started this process."""
    if "WORLD_SIZE" not in os.environ:
        yield
        return
    distributed.init_process_group()
    try:
        yield
    finally:
        distributed.destroy_process_group()


def get_distributed_ranks() -> tuple[int, int, int]:
    """Return this process's rank, the world size and the local world size."""
    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    return rank, world_size, int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def wait_at_barrier() -> None:
    if distributed.is_initialized():
        distributed.barrier()


def select_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


class TrainingModel(nn.Module):
    """The network and its loss, as the one module that `DistributedDataParallel` wraps."""

    def __init__(self, initial: NetworkEmbedder, generator: BatchGenerator) -> None:
        super().__init__()
        dataset, recipe = generator.dataset, generator.dataset.recipe.network
        block_count = -(-_TARGET_SAMPLE_PAIRS // recipe.voices) if dataset.teacher else 1
        sample = generator.generate_sample(
            min(block_count, -(-generator.batch_count // recipe.reuse))
        )
        if recipe.prune:
            crops = torch.cat([batch.frames for batch in sample])[:_PRUNING_CROP_COUNT]
            initial = prune_network(initial, recipe, crops.cpu().numpy())
        self.network = SpeakerNetwork(initial)
        self.network.to(generator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.network.adopt_statistics(sample[0].frames)
        self.loss: nn.Module
        if dataset.teacher:
            with torch.no_grad():
                embeddings = torch.cat([self.network(batch.frames) for batch in sample])
            pairs = CropPairs.from_blocks(batch.pairs for batch in sample)
            self.loss = DistillationLoss(recipe, pairs, embeddings)
        else:
            self.loss = SpeakerLoss(recipe, dataset.class_count, self.network.dimensions)
        self.loss.to(generator.device)

    def forward(self, batch: Batch, progress: float) -> Tensor:
        device = batch.frames.device
        self.network.train(progress < 1 - _FROZEN_NORMALIZATION_FRACTION)
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            embeddings = self.network(batch.frames)
        loss: Tensor = self.loss(embeddings, batch.pairs, progress)
        return loss


def fit_network(
    initial: NetworkEmbedder, generator: BatchGenerator, checkpoint_path: Path
) -> SpeakerNetwork:
    """Train the network. A run resumed from `checkpoint_path` equals an uninterrupted one."""
    recipe, (rank, world_size, _) = generator.dataset.recipe.network, get_distributed_ranks()
    step_count = -(-generator.batch_count // world_size)
    model = TrainingModel(initial, generator)
    optimizers = _build_optimizers(model, recipe.weight_decay)
    stateful_objects: list[Any] = [model, *optimizers]

    completed_steps = 0
    if path_exists(checkpoint_path):
        completed_steps, states = torch.load(checkpoint_path, generator.device)
        for stateful, state in zip(stateful_objects, states, strict=True):
            stateful.load_state_dict(state)
    compute_loss = DistributedDataParallel(model) if world_size > 1 else model
    batches = generator.generate_batches(range(completed_steps, step_count), rank, world_size)

    last_save_time, losses, status = time.monotonic(), [], ""
    with show_progress_bar("Network", step_count, completed_steps, hidden=rank > 0) as report_step:
        for step, batch in enumerate(batches, start=completed_steps + 1):
            progress = (step - 0.5) / step_count
            loss = compute_loss(batch, progress)
            loss.backward()
            rate_factor = min(progress / _WARMUP_FRACTION, 1, (1 - progress) / _DECAY_FRACTION)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = recipe.learning_rate * rate_factor
                optimizer.step()
                optimizer.zero_grad()
            losses.append(loss.detach())
            if len(losses) == _LOSS_REPORT_STEPS or not status:
                losses, status = [], f"loss {torch.stack(losses).mean():.3f}"
            report_step(status)
            is_save_due = time.monotonic() - last_save_time > _CHECKPOINT_INTERVAL_SECONDS
            if rank == 0 and (is_save_due or step == step_count):
                states = [stateful.state_dict() for stateful in stateful_objects]
                with open_atomic_writer(checkpoint_path) as file:
                    torch.save((step, states), file)
                last_save_time = time.monotonic()
    return model.network.eval()


def _build_optimizers(model: TrainingModel, weight_decay: float) -> list[torch.optim.Optimizer]:
    def is_hidden_matrix(weights: nn.Parameter) -> bool:
        return weights.ndim == 4 and weights[0].numel() >= _MIN_MUON_FAN_IN

    muon_parameters = [weights for weights in model.parameters() if is_hidden_matrix(weights)]
    adam_parameters = [weights for weights in model.parameters() if not is_hidden_matrix(weights)]
    return [
        Muon(muon_parameters, 0, weight_decay),
        torch.optim.AdamW(adam_parameters, 0, weight_decay=0.01, fused=True),
    ]


def _has_bfloat16(device: torch.device) -> bool:
    """Check for hardware support. Emulated bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
