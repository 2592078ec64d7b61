"""Training the VAE: its groups of shots, its loss, and what the weights' header records."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from bec_ray.core.datasets import from_list_column, to_list_column
from bec_ray.core.errors import InputError
from bec_ray.latent.config import VaeConfig
from bec_ray.latent.inputs import Inputs
from bec_ray.latent.light_net import autocovariance
from bec_ray.latent.shots import check_length, remove_zeros, whole_shots
from bec_ray.latent.vae import KIND, VAE
from bec_ray.training.task import Arrays, Task

_LEAST_SHOTS = 200
_SURVEYED_SHOTS = 20_000
_GROUPS = 4096  # shots are dealt until there are this many, or the encoder learns them by heart


class VaeTask(Task):
    """A row is a group of shots. Use `prepare_task` to make one."""

    kind = KIND

    def __init__(self, config: VaeConfig, data: dict[str, Any]) -> None:
        self.config, self.data = config, data
        groups = config.training.batch_size // config.group_size
        self.training = replace(config.training, batch_size=groups)
        if self.training.steps is None:  # an epoch is one pass over the shots, however often dealt
            batches = max(1, data["shots"] // config.training.batch_size)
            self.training = replace(self.training, steps=config.training.epochs * batches)

    def describe(self) -> dict[str, Any]:
        settings = super().describe()
        if not self.config.free_nats:  # so that runs begun without this key resume
            del settings["free_nats"]
        return {"config": settings, "phases": self.data}

    def build_model(self) -> nn.Module:
        return VAE(self.config.family, self.config.latents, np.array(self.data["autocovariance"]))

    def unpack(self, table: pa.Table) -> Arrays:
        shape = -1, self.config.group_size, self.data["pixels"], self.config.channels
        return {"phase": from_list_column(table["phase"]).reshape(shape)}

    def losses(self, model: nn.Module, batch: dict[str, Tensor], done: float) -> dict[str, Tensor]:
        """loss = ⟨−Σ ln p(φ | z) + β max(KL − free nats, 0) + γ TC + α MI⟩ / group size.

        The sum is over a group's shots and pixels, KL is summed over the neurons, and the mean is
        over the groups of the batch. "nll" is in nats a shot, and the other terms in nats a group.
        """
        assert isinstance(model, VAE)
        config, phase = self.config, batch["phase"]
        mean, log_variance = model.encode(phase)
        z = mean + torch.exp(log_variance / 2) * torch.randn_like(mean)
        nll = -model.log_likelihood(phase, z).mean()
        each_kl = kl_divergence(mean, log_variance).mean(0)
        if model.training:
            model.track_neurons(phase, mean, each_kl)
        kl = each_kl.sum()
        mi, tc = information_terms(z, mean, log_variance, self.data["groups"])
        beta = config.beta * (done / config.warm_up if done < config.warm_up else 1)
        penalty = beta * (kl - config.free_nats).relu() + config.gamma * tc + config.alpha * mi
        return {"loss": nll + penalty / config.group_size, "nll": nll, "kl": kl, "tc": tc, "mi": mi}


def prepare_task(config: VaeConfig, inputs: Inputs) -> tuple[VaeTask, pa.Table, pa.Table]:
    """The task, its training rows and its validation rows. No label is used but the setting."""
    phase, usable = whole_shots(inputs.phase, config.channels)
    check_length(phase.shape[1])
    remove_zeros(phase, inputs.setting[usable])
    size, rng = config.group_size, np.random.default_rng(0)  # restarts share their split
    setting = inputs.setting[usable] if size > 1 else np.zeros(len(phase), int)
    groups = _random_groups(np.arange(len(phase)), setting, size, rng)
    if groups.size < max(_LEAST_SHOTS, 4 * size):
        raise InputError(
            f"Training needs at least {max(_LEAST_SHOTS, 4 * size)} shots, and has {groups.size} "
            f"of {len(usable)}. Shots with faint ends, or too few at their setting to fill a group "
            f"of {size}, do not count. Give more shots, crop them, or lower group_size."
        )
    held_out = groups[: max(2, round(config.validation_share * len(groups)))]
    kept = np.setdiff1d(np.arange(len(phase)), held_out)
    drawn = [_random_groups(kept, setting, size, rng)]
    while sum(map(len, drawn)) < (_GROUPS if size > 1 else config.training.batch_size):
        drawn.append(_random_groups(kept, setting, size, rng))
    rows = np.concatenate(drawn)
    data = {
        "shots": len(kept),
        "left_out": int(np.sum(~usable)),
        "groups": len(rows),
        "pixels": phase.shape[1],
        "pixel_um": inputs.pixel_um,
        "psf_um": inputs.psf_um,
        "simulated": inputs.simulated,
        # In single precision, so that a run can resume on a machine whose last digits differ.
        "autocovariance": autocovariance(phase[drawn[0].ravel()[:_SURVEYED_SHOTS]])
        .astype(np.float32)
        .tolist(),
    }
    return VaeTask(config, data), _table(phase, rows), _table(phase, held_out)


def _random_groups(
    shots: np.ndarray, setting: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Random groups (groups, size) of these shots, each of one setting, in random order."""
    shuffled = rng.permutation(shots)
    shuffled = shuffled[np.argsort(setting[shuffled], kind="stable")]
    parts = np.split(shuffled, np.flatnonzero(np.diff(setting[shuffled])) + 1)
    whole = np.concatenate([part[: len(part) // size * size] for part in parts])
    return rng.permutation(whole.reshape(-1, size))


def _table(phase: np.ndarray, groups: np.ndarray) -> pa.Table:
    return pa.table({"phase": to_list_column(phase[groups].reshape(len(groups), -1))})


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
