"""Bernoulli's balance around moving vortices, as couplings between their charges.

In the frame of vortex k the uniform part of the others' flow drops out, and their shear is left.
At the complex offset b from the core, with d = z_j − z_k, the balance reads

    g δρ = s_k Σ_j s_j [Re Σ_n (b/b*) bⁿ / dⁿ⁺² − 1/|d|²] + sound.

So the angular harmonics of the density around a core are linear in the products s_k s_j, and their
squared misfit is an Ising energy, log p(s) = sᵀ J s / 2. The formula holds only far from cores,
and sound is neither Gaussian nor even. A small network therefore gives the two parts of that
energy, the harmonics that are seen and those that a neighbour would cause, for each near pair.
"""

from typing import Any

import numpy as np

from bec_ray.phase.flow.cores import Cores, Patches
from bec_ray.phase.flow.frame import local_mean, sample
from bec_ray.phase.flow.weights import shipped

NEIGHBOURS = 7
_WINDOWS = np.array([0.5, 0.8, 1.25, 1.9, 2.8])  # Gaussian widths, in core widths
_ORDERS = np.arange(5)
_STENCIL = np.linspace(-0.5, 1.5, 7) + 0.4j * np.arange(3)[:, None]  # a pair runs from 0 to 1


def describe_pairs(cores: Cores) -> dict[str, np.ndarray]:
    """What the network sees of each core and its nearest neighbours, turned along each pair.

    `even` and `odd` (cores, NEIGHBOURS, features) keep and change their sign in a mirror, `angle`
    is a pair's direction, and `pick` (cores, NEIGHBOURS, cores) is 1 at each neighbour.
    """
    frame, z, count = cores.frame, cores.places, len(cores.places)
    widths = np.hypot(cores.sizes, frame.blur)
    apart = (z - z[:, None]) / widths[:, None]
    rank = np.minimum(np.arange(1, NEIGHBOURS + 1), count - 1)
    other = np.argsort(abs(apart) - np.eye(count), axis=1)[:, rank]
    pick = (other[..., None] == np.arange(count)) & (np.arange(1, NEIGHBOURS + 1) < count)[:, None]
    gap = np.take_along_axis(apart, other, axis=1)
    harmonics, facts = _around_cores(cores, widths, apart)
    turn = np.exp(-1j * np.angle(gap)[..., None] * _ORDERS)[..., None]
    turned = np.stack([harmonics[:, None] * turn, harmonics[other] * turn], axis=2)

    level = np.maximum(cores.outline, 0.15 * cores.peak)
    excess = (cores.model + cores.residual - cores.outline * cores.shape) / level
    excess = local_mean(excess, frame.weights, cores.width)
    above, below = (
        sample(excess, z[:, None, None] + (z[other] - z[:, None])[..., None] * points.ravel())
        for points in (_STENCIL, _STENCIL.conj())
    )
    size = np.stack([np.log(abs(gap) + 0.3), 1 / (1 + abs(gap) ** 2 / 9)], axis=-1)
    own = np.broadcast_to(facts[:, None], facts[other].shape)
    shape = (count, NEIGHBOURS, -1)
    even = [turned.real.reshape(shape), above + below, size, own, facts[other]]
    odd = [turned[..., 1:, :].imag.reshape(shape), (above - below)[..., _STENCIL.shape[1] :]]
    parts = {"even": np.dstack(even), "odd": np.dstack(odd), "angle": np.angle(gap), "pick": pick}
    return {name: values.astype(np.float32) for name, values in parts.items()}


def _around_cores(
    cores: Cores, widths: np.ndarray, apart: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Complex harmonics (cores, orders, kinds), and facts that have no direction (cores, 6)."""
    count, frame = len(widths), cores.frame
    patches = Patches(frame, cores.places, 10 * cores.width)
    level = np.maximum(sample(cores.envelope, cores.places), 0.1 * cores.peak)[:, None]
    excess, shape, residual = (
        patches.cut(values).reshape(count, -1)
        for values in (cores.model + cores.residual, cores.shape, cores.residual)
    )
    offsets = patches.offsets.reshape(count, -1) / widths[:, None]
    windows = np.exp(-0.5 * abs(offsets[:, None]) ** 2 / _WINDOWS[:, None] ** 2)
    windows /= windows.sum(axis=-1, keepdims=True)
    weighted = np.cumprod([excess / level - shape, *[offsets] * _ORDERS[-1]], axis=0)
    weighted = weighted.transpose(1, 0, 2)
    windows = windows.transpose(0, 2, 1)
    seen = (weighted.real @ windows + 1j * (weighted.imag @ windows)) / _WINDOWS ** _ORDERS[:, None]
    # Neighbours and the cloud's slope deform a core whatever the charges are.
    closeness = 1 / (2 + abs(apart) ** 2) - np.eye(count) / 2
    direction = np.exp(1j * np.angle(apart)[..., None] * _ORDERS)
    crowd = [(direction * closeness[..., None] ** power).sum(axis=1) for power in (1, 2)]
    down, across = (sample(slope, cores.places) for slope in np.gradient(cores.outline))
    slope = (across + 1j * down) * widths / level[:, 0]
    tilt = abs(slope)[:, None] * np.exp(1j * np.angle(slope)[:, None] * _ORDERS)
    rough = np.sqrt((residual[:, None] ** 2 @ windows)[:, 0, [1, -1]]) / level
    noise = np.sqrt(sample(cores.variance, cores.places)) / level[:, 0] / widths
    facts = [level[:, 0] / cores.peak, *(rough.T + 0.003), noise, widths, frame.blur / widths + 0.1]
    return np.dstack([seen, *crowd, tilt]), np.log(np.stack(facts, axis=1))


def network(pairs: dict[str, Any], weights: dict[str, Any], xp: Any = np) -> Any:
    """J (..., cores, cores), for arrays of numpy or, in training, of `xp` = torch."""

    def layer(name: str, *inputs: Any) -> Any:
        sums = sum(part @ weights[f"{name}.{index}"] for index, part in enumerate(inputs))
        return sums + weights[f"{name}.bias"]

    pick, angle = pairs["pick"], pairs["angle"][..., None]
    there = pick.sum(-1)[..., None]
    inputs = [
        xp.arcsinh((pairs[name] - weights[f"{name}.mean"]) @ weights[f"{name}.whitening"])
        for name in ("even", "odd")
    ]
    state = layer("first", *inputs).clip(min=0)
    for name in ("second", "third"):
        around = (state * there).sum(-2) / NEIGHBOURS
        mixed = layer(name, state, around[..., None, :], pick @ around[..., None, :, :])
        state = state + mixed.clip(min=0)
    outputs = layer("last", state) * there
    seen = (outputs[..., :1] * pick).sum(-2)
    waves = [wave(order * angle) for order in (1, 2, 3) for wave in (xp.cos, xp.sin)]
    caused = outputs[..., [1, 2, 2, 3, 3, 4, 4]] * xp.concatenate([there, *waves], -1)
    caused = (caused.swapaxes(-1, -2) @ pick).reshape(*seen.shape[:-2], -1, seen.shape[-1])
    return seen + seen.swapaxes(-1, -2) - caused.swapaxes(-1, -2) @ caused


def mirrored(pairs: dict[str, Any]) -> dict[str, Any]:
    return pairs | {"odd": -pairs["odd"], "angle": -pairs["angle"]}


def find_couplings(cores: Cores) -> np.ndarray:
    """J (cores, cores), with a zero diagonal, for two or more cores."""
    pairs, weights = describe_pairs(cores), shipped("couplings")
    both = (network(pairs, weights) + network(mirrored(pairs), weights)) / 2
    return np.asarray(both * (1 - np.eye(len(both))), float)
