"""Muon: momentum whose matrix updates are orthogonalised (Jordan et al., 2024).

torch's own Muon takes only 2D weights and works in bfloat16, which most CPUs emulate slowly.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


def orthogonalise(matrices: Tensor) -> Tensor:
    """U Vᵀ of each U S Vᵀ in (..., rows, columns), roughly: five Newton–Schulz iterations."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-12)
    # Each iteration is x ← factor x, so it can be followed on the small matrix x xᵀ alone.
    gram = x @ x.mT
    product = identity = torch.eye(x.shape[-2], dtype=x.dtype, device=x.device)
    for _ in range(5):
        factor = 3.4445 * identity - 4.7750 * gram + 2.0315 * gram @ gram
        product, gram = factor @ product, factor @ gram @ factor
    return product @ x


class Muon(torch.optim.Adam):
    """Muon for weights of two or more axes, and Adam for the rest, at the same learning rate.

    A matrix's update is scaled to Adam's usual root mean square of 0.2.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], lr: float, weight_decay: float) -> None:
        super().__init__(groups, lr=lr, betas=(0.9, 0.99))
        self.decay = weight_decay

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.ndim < 2 or weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                momentum = state["momentum"].lerp_(weight.grad, 0.05)
                update = orthogonalise(weight.grad.lerp(momentum, 0.95).flatten(1))
                size = 0.2 * max(update.shape) ** 0.5
                weight.mul_(1 - group["lr"] * self.decay)
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * size)
                weight.grad = None  # so that Adam passes over it
        super().step()
