"""The Itô process dφ = A(φ) dx + √(2D) dW, whose paths are thermal sine-Gordon fields.

A step solves the process exactly with A expanded about the present phase (Shoji and Ozaki's local
linearisation). That has weak order 2, and no error at all for free diffusion or a harmonic well.
The step's mean and spread depend on the phase alone, so they come from a table.
"""

import math
from functools import cache, lru_cache

import numpy as np
from numba import njit, uint64
from scipy.special import exprel, ndtri

from bec_ray.sine_gordon.transfer import DIFFUSION, MAX_Q, NODES, PHASE, ground_state

LEVEL = 0.02  # λ_T varies between shots by whole powers of exp(LEVEL)


def longest_step(q: float) -> float:
    """The step, in units of λ_T, that keeps the bias of ⟨cos φ⟩ below the error of 10⁶ shots."""
    return 1 / (30 + 6 * q)


def step_moments(q: float, step: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of one increment over `step` λ_T, from each of `PHASE`."""
    state = ground_state(q)
    drift = state.drift
    # The derivatives of A follow from the eigenvalue equation, with no differencing.
    slope = q**2 / 2 * (1 - np.cos(PHASE)) - 2 * state.energy - drift**2 / 4
    curvature_term = q**2 * np.sin(PHASE) - drift * slope  # D A″
    # The cap acts only on top of a barrier so high that no path reaches it.
    growth = np.minimum(slope * step, 1.0)
    second = np.divide(
        exprel(growth) - 1, growth, out=np.full_like(growth, 0.5), where=np.abs(growth) > 1e-6
    )
    mean = drift * step * exprel(growth) + curvature_term * step**2 * second
    return mean, np.sqrt(2 * DIFFUSION * step * exprel(2 * growth))


def draw_paths(
    q: float,
    step: float,
    shot_levels: np.ndarray,
    points: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Paths that start from Ψ₀², as float32 (points, shots), `step` λ_T apart.

    A shot's λ_T and Q are exp(LEVEL × its level) times nominal.
    """
    levels = range(shot_levels.min(), shot_levels.max() + 1)
    tables, starts = zip(*(_tables(q, step, level) for level in levels), strict=True)
    shape = points, len(shot_levels)
    uniform = rng.random(shape[1])
    bits = rng.bit_generator.random_raw(math.prod(shape) // 4 + 1).view(np.uint16)
    paths = np.empty(shape, np.float32)
    _integrate(
        np.stack(tables).ravel(),
        np.stack(starts),
        (shot_levels - shot_levels.min()).astype(np.int32),
        uniform,
        bits[: paths.size].reshape(shape),
        _normal_quantiles(),
        paths,
    )
    return paths


@lru_cache(maxsize=1024)
def _tables(q: float, step: float, level: int) -> tuple[np.ndarray, np.ndarray]:
    """Each node's (mean, its change to the next node, spread, its change); and the CDF of Ψ₀²."""
    scale = math.exp(LEVEL * level)
    q = min(q * scale, MAX_Q)
    mean, spread = step_moments(q, step / scale)
    table = np.stack([mean[:-1], np.diff(mean), spread[:-1], np.diff(spread)], axis=1)
    weight = ground_state(q).density[:-1]
    return table.astype(np.float32), np.concatenate([[0.0], np.cumsum(weight)]) / weight.sum()


@cache
def _normal_quantiles() -> np.ndarray:
    """2¹⁶ equally likely values of unit variance: a look-up is far cheaper than a normal draw."""
    values = ndtri((np.arange(2**16) + 0.5) / 2**16)
    return (values / values.std()).astype(np.float32)


@njit(cache=True, fastmath=True, error_model="numpy")
def _integrate(
    table: np.ndarray,
    starts: np.ndarray,
    shot_levels: np.ndarray,
    uniform: np.ndarray,
    bits: np.ndarray,
    normal: np.ndarray,
    paths: np.ndarray,
) -> None:
    points, shots = paths.shape
    for shot in range(shots):
        cdf = starts[shot_levels[shot]]
        node = min(np.searchsorted(cdf, uniform[shot], side="right"), NODES) - 1
        within = (uniform[shot] - cdf[node]) / (cdf[node + 1] - cdf[node])
        paths[0, shot] = (node + within - 0.5) * (2 * math.pi / NODES) - math.pi
    per_radian = np.float32(NODES / (2 * math.pi))
    index, part = np.empty(shots, np.uint32), np.empty(shots, np.float32)
    # Shots run innermost: their steps are independent, so the processor overlaps them.
    for point in range(1, points):
        before, after, draws = paths[point - 1], paths[point], bits[point]
        for shot in range(shots):  # this loop vectorises; the look-ups below cannot
            position = before[shot] * per_radian
            whole = np.floor(position)
            part[shot] = position - whole
            node = (np.int32(whole) + NODES // 2) & (NODES - 1)
            index[shot] = 4 * (node + NODES * shot_levels[shot])
        for shot in range(shots):
            at = uint64(index[shot])
            mean = table[at] + part[shot] * table[at + uint64(1)]
            spread = table[at + uint64(2)] + part[shot] * table[at + uint64(3)]
            after[shot] = before[shot] + (mean + spread * normal[draws[shot]])
