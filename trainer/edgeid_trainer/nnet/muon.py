"""Muon (Jordan and colleagues, 2024): momentum with an orthogonalized update per matrix.

`torch.optim.Muon` rejects convolution weights, and computes in bfloat16, which many CPUs emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
_COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # of a quintic that maps singular values near 1
_ITERATION_COUNT = 4
_ADAM_RMS = 0.2  # of a typical AdamW update, so that one learning rate serves both


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
                momentum.lerp_(weights.grad, 1 - _MOMENTUM)
                update = orthogonalize_matrix(weights.grad.lerp(momentum, _MOMENTUM).flatten(1))
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                step_size = group["lr"] * _ADAM_RMS * max(update.shape) ** 0.5
                weights.sub_(update.reshape(weights.shape), alpha=step_size)


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Approximate U V' of the SVD of `matrix` by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = _COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATION_COUNT):
        gram = matrix @ matrix.T
        factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, factor, matrix, beta=linear)
    return matrix
