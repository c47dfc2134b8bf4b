"""Random draws on the device of a batch. None of them waits for a GPU."""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def sample_uniform(batch: Tensor, low: float, high: float) -> Tensor:
    """Return one value for each row of `batch`, shaped to broadcast against it."""
    return batch.new_empty(len(batch), *[1] * (batch.ndim - 1)).uniform_(low, high)


def sample_amplitudes(batch: Tensor, low_db: float, high_db: float) -> Tensor:
    return torch.pow(10, sample_uniform(batch, low_db / 20, high_db / 20))


def build_interpolation_basis(knot_count: int, positions: Tensor) -> Tensor:
    """Return (knot_count, positions) weights of linear interpolation at `positions` in [0, 1]."""
    knots = torch.arange(knot_count, device=positions.device)[:, None]
    return (1 - (positions * (knot_count - 1) - knots).abs()).clamp(0)


def split_rows(batch: Tensor, probability: float) -> tuple[Tensor, Tensor]:
    """Return the indices of a random `probability` of the rows of `batch`, and of the others.

    The count is only rounded at random, so a GPU sees few shapes and can reuse its FFT plans.
    """
    count = int(probability * len(batch) + torch.rand(()))
    indices = torch.randperm(len(batch), device=batch.device)
    return indices[:count], indices[count:]


def transform_rows(batch: Tensor, indices: Tensor, transform: Callable[[Tensor], Tensor]) -> None:
    if len(indices):
        batch[indices] = transform(batch[indices])


def normalize_power(waveforms: Tensor) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(waveforms, dim=-1, keepdim=True)
    return waveforms / (norms / math.sqrt(waveforms.shape[-1]) + 1e-8)
