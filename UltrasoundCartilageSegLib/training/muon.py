"""Keller Jordan's Muon, for convolutions. PyTorch's own takes only matrices, and works in bfloat16."""

from collections.abc import Iterable

import torch

_MOMENTUM = 0.93


class Muon(torch.optim.Optimizer):
    """Steps equally far in every direction of the momentum. `lr` is a share of each weight's own norm."""

    def __init__(self, weights: Iterable[torch.Tensor], lr: float) -> None:
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            direction = _orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            size = group["lr"] * weight.norm() / direction.norm().clamp(min=1e-9)
            weight -= size * direction.view(weight.shape)


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """Newton-Schulz steps, which bring every singular value near one."""
    matrix = matrix / matrix.norm().clamp(min=1e-9)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
