"""The terms of the TC-VAE loss that concern the latent. All are in nats, for each group."""

from typing import Any

import torch
from torch import Tensor


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL[q(z_k | x) ‖ N(0, 1)] of each neuron k: the shape of `mean`."""
    return (mean.square() + log_variance.exp() - 1 - log_variance) / 2


def information_terms(
    z: Tensor, mean: Tensor, log_variance: Tensor, rows: int
) -> tuple[Tensor, Tensor]:
    """Estimates of the mutual information and the total correlation, from one batch.

    MI = ⟨ln q(z | x) − ln q(z)⟩ and TC = ⟨ln q(z) − Σ_k ln q(z_k)⟩, where q(z) is the mean of
    q(z | x) over a data set of `rows` rows (Chen et al., 2018). Each z, (batch, latents), was
    drawn from its own row. That row has the weight 1/`rows`, and the batch's others share the
    rest equally, which makes the estimate of q(z) unbiased.
    """
    batch = len(z)
    if batch < 2:
        return z.new_zeros(()), z.new_zeros(())
    rows = max(rows, batch)
    # ln q(z_i | x_j) is quadratic in z_i, so all pairs come from one matrix product.
    z, mean, log_variance = z.T, mean.T, log_variance.T
    precision = torch.exp(-log_variance)
    powers = torch.stack([torch.ones_like(z), z, z.square()], dim=1)
    constant = -(mean.square() * precision + log_variance) / 2  # the 2π cancels
    factors = torch.stack([constant, mean * precision, -precision / 2], dim=1)
    own = (powers * factors).sum() / batch
    joint = _LogMixture.apply(powers.flatten(0, 1)[None], factors.flatten(0, 1)[None], rows)
    return own - joint, joint - _LogMixture.apply(powers, factors, rows)


class _LogMixture(torch.autograd.Function):
    """Σ_k ⟨ln Σ_j w_ij exp(powers[k, :, i] · factors[k, :, j])⟩ over i.

    The gradient is formed on the way, from one matrix of pairs that stays in cache. Autograd
    would keep several for each neuron, which took a fifth of a training step.
    """

    @staticmethod
    def forward(ctx: Any, powers: Tensor, factors: Tensor, rows: int) -> Tensor:
        batch = powers.shape[2]
        other = (1 - 1 / rows) / (batch - 1)
        pairs, total = powers.new_empty(batch, batch), powers.new_zeros(())
        to_powers, to_factors = torch.empty_like(powers), torch.empty_like(factors)
        for k, (left, right) in enumerate(zip(powers, factors, strict=True)):
            # The floor avoids subnormal numbers, which are slow. A row's own term is far above it.
            torch.mm(left.T, right, out=pairs).clamp_(min=-60).exp_()
            pairs.diagonal().mul_(1 / (rows * other))
            sums = pairs.sum(1)
            total += (other * sums).log().mean()
            to_powers[k], to_factors[k] = right @ pairs.T / sums, (left / sums) @ pairs
        ctx.save_for_backward(to_powers / batch, to_factors / batch)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * each for each in ctx.saved_tensors), None
