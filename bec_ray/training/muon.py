"""Muon: momentum whose matrix updates are orthogonalised (Jordan et al., 2024).

torch's own Muon takes only 2D weights and works in bfloat16, which most CPUs emulate slowly.
"""

from collections import defaultdict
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
            # Matrices of one shape share their kernels, whose launches would keep a GPU waiting.
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.ndim >= 2 and weight.grad is not None:
                    alike[weight.shape].append(weight)
            for weights in alike.values():
                self._descend(weights, group["lr"])
        super().step()

    def _descend(self, weights: list[Any], rate: float) -> None:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        momenta = [self.state[weight]["momentum"] for weight in weights]
        gradients = [weight.grad for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 0.05)
        torch._foreach_lerp_(gradients, momenta, 0.95)
        updates = orthogonalise(torch.stack(gradients).flatten(2))
        size = 0.2 * max(updates.shape[1:]) ** 0.5
        torch._foreach_mul_(weights, 1 - rate * self.decay)
        for weight, update in zip(weights, updates, strict=True):
            weight.sub_(update.reshape(weight.shape), alpha=rate * size)
            weight.grad = None  # so that Adam passes over it
