"""The search for phases that put the measured amplitudes into the space of the kept modes.

With P the projection on the modes and a the amplitude, relaxed reflect-reflect (Elser) repeats

    p = P x;   r = 2p − x;   x ← x + β (r (1 + k (a/|r| − 1)) − p) + λ (p − x).

The trust k is 1 where a is exact, and 0 where it is unknown. Where a blur hides the density's
finest ripples, a takes those from |p|². While searching, λ = 0, and P also damps the high modes: a
wall between patches of ψ and of its conjugate then costs energy, and shrinks. To settle into the
nearest solution, the damping is off and λ > 0.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from bec_ray.pgpe.basis import hermite_functions, mode_energies, mode_mask, synthesise
from bec_ray.pgpe.simd import aligned_zeros, whole_vectors
from bec_ray.pgpe.transform import (
    Transform,
    from_grid,
    make_transform,
    mirror,
    pack,
    scale,
    squared,
    to_grid,
    unpack,
)
from bec_ray.phase.wave.cutoff import Cloud
from bec_ray.phase.wave.restore import restore

_SINGLE, _REAL = np.dtype(np.complex64), np.dtype(np.float32)
_MOSTLY_HIDDEN = 0.4
# The noise's variance at each node, relative to its mean, from the nodes and their density.
NoiseProfile = Callable[[np.ndarray, np.ndarray], np.ndarray]


class _Target(NamedTuple):
    """What the amplitudes are pulled toward, as flat quadrants: pull = k a and slack = 1 − k."""

    measured: np.ndarray  # the density
    sigma: np.ndarray
    doubt: np.ndarray  # the density's variance over its usual error
    pull: np.ndarray
    slack: np.ndarray
    # The filter of `Restored`, with the nodes in the quadrants' order; empty if nothing is hidden.
    x: np.ndarray
    y: np.ndarray
    known: np.ndarray


class Search:
    """The working grid of one cloud, and the state x of a search on it.

    `softness` d sets the trust, k = 1/(1 + d σ/(4ρ + 2σ)). It acts as an inverse temperature:
    the harder noisy amplitudes are enforced, the more their contradictions stir the field.
    """

    def __init__(self, cloud: Cloud, profile: NoiseProfile | None = None) -> None:
        count = self._count = cloud.count
        half = whole_vectors(max(int(1.2 * count), 8), _SINGLE)
        # Nodes are better spent inside the highest mode's turning point than on its tail.
        nodes = (np.arange(2 * half) - half + 0.5) * (np.sqrt(2 * count) - 0.4) / half
        self._functions = basis = hermite_functions(count, nodes)
        # Gram–Schmidt in order of degree keeps both the parity and the cutoff.
        self._to_modes = np.linalg.inv(np.linalg.cholesky(basis @ basis.T)).T
        self._basis = self._to_modes.T @ basis
        self._transform = make_transform(self._basis[:, half:], _SINGLE)
        self._mask = mode_mask(count + 1)
        self._kept = pack(self._mask, _SINGLE).real.flatten()
        self._heat = self._kept * pack(mode_energies(count + 1) / count, _SINGLE).real.ravel() ** 2

        restored = restore(cloud, nodes)
        total = np.maximum(restored.density, 0).sum()
        density, variance = np.maximum(restored.density, 0) / total, restored.variance / total**2
        usual = np.average(np.sqrt(variance), weights=density)
        if profile is not None:
            variance = variance * profile(nodes, density * total)
        self._unit, self._amplitude = np.sqrt(total), np.sqrt(density)
        negligible = 1e-4 * np.average(density, weights=density)
        self.is_exact = bool(usual < 0.1 * negligible)
        self.refills = profile is not None and restored.hidden > _MOSTLY_HIDDEN
        order = np.r_[half : 2 * half, half - 1 : -1 : -1]
        grids = restored.density / total, np.sqrt(variance), variance / (usual + negligible)
        filters = restored.x[order], restored.y[order], restored.known
        self._target = _Target(
            *(_quadrants(grid, _REAL).ravel() for grid in (*grids, density, density)),
            *(np.ascontiguousarray(m if self.refills else m[:0], _REAL) for m in filters),
        )
        self.softness = 0.6
        _aim(self._target, self._target.measured, np.float32(self.softness))
        doubt = _quadrants(variance / (4 * density + 2 * np.sqrt(variance)), _REAL).ravel()
        self.noise_gap = float(((1 - self._target.slack) ** 2 * doubt).sum())

    def restart(self, random: np.random.Generator) -> None:
        """Start from a rough phase that is biased toward flat, as a condensate's is."""
        self._start(
            self._amplitude * (1 + np.exp(2j * np.pi * random.random(self._amplitude.shape)))
        )

    def resume(self, modes: np.ndarray) -> None:
        field = synthesise(modes, self._functions, self._functions)
        self._start(field / np.linalg.norm(field))

    def wander(self, iterations: int, damping: float) -> float:
        """Search on. Returns the squared gap between the two constraints, for a field of norm 1."""
        return self._iterate(self._x, self._blocks, iterations, damping, beta=0.5, leak=0)

    def modes(self) -> np.ndarray:
        """The amplitudes (M, M) where the search is now."""
        return self._unpack(self._blocks)

    def settle(self) -> np.ndarray:
        """The amplitudes of the nearest local solution. The search itself is unchanged."""
        x, blocks = self._x.copy(), self._blocks.copy()
        self._iterate(x, blocks, 10, damping=0, beta=0.5, leak=0.5)
        self._iterate(x, blocks, 250, damping=0, beta=1.4, leak=0.06)
        return self._unpack(blocks)

    def _start(self, x: np.ndarray) -> None:
        self._x = _quadrants(x, _SINGLE)
        self._blocks = pack(self._basis @ x.T @ self._basis.T * self._mask, _SINGLE)

    def _unpack(self, blocks: np.ndarray) -> np.ndarray:
        modes = self._to_modes @ unpack(blocks, self._count) @ self._to_modes.T
        return np.asarray(self._unit * modes * self._mask)

    def _iterate(
        self,
        x: np.ndarray,
        blocks: np.ndarray,
        count: int,
        damping: float,
        beta: float,
        leak: float,
    ) -> float:
        gains = self._kept - np.float32(damping) * self._heat
        rates = np.array([beta, leak, self.softness], np.float32)
        return _reflect(self._transform, blocks, gains, x, self._target, rates, count)


def _quadrants(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A square grid as its four quadrants, each read outward, in the order of `mirror`."""
    half = len(values) // 2
    sides = np.s_[half:], np.s_[half - 1 :: -1]
    quadrants = aligned_zeros((4, half, half), dtype)
    quadrants[:] = [values[rows, columns] for rows in sides for columns in sides]
    return quadrants


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _reflect(
    t: Transform,
    blocks: np.ndarray,
    gains: np.ndarray,
    state: np.ndarray,
    target: _Target,
    rates: np.ndarray,
    iterations: int,
) -> float:
    """Iterate in place. Returns the last squared gap."""
    c, p, x = blocks.ravel(), t.grid.ravel(), state.ravel()
    pull, slack, beta, leak = target.pull, target.slack, rates[0], rates[1]
    gap, tiny = np.float32(0), np.float32(1e-20)
    _aim(target, target.measured, rates[2])
    for iteration in range(iterations):
        to_grid(t, blocks)
        _mirror_in_place(t.grid)
        if target.known.size and iteration % 2 == 0:
            _aim(target, _refilled(target, t.grid), rates[2])
        gap = np.float32(0)
        for i in range(x.size):
            inward = p[i] - x[i]
            r = p[i] + inward
            step = scale(slack[i] + pull[i] / np.sqrt(squared(r) + tiny), r) - p[i]
            p[i] = x[i] = x[i] + scale(beta, step) + scale(leak, inward)
            gap += squared(step)
        _mirror_in_place(t.grid)
        from_grid(t, blocks)
        for i in range(c.size):
            c[i] = scale(gains[i], c[i])
    return float(gap)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _aim(target: _Target, density: np.ndarray, softness: float) -> None:
    zero, one, two, four = np.float32(0), np.float32(1), np.float32(2), np.float32(4)
    doubt, sigma, pull, slack = target.doubt, target.sigma, target.pull, target.slack
    for i in range(density.size):
        rho = max(density[i], zero)
        trust = one / (one + softness * doubt[i] / (four * rho + two * sigma[i]))
        pull[i], slack[i] = trust * np.sqrt(rho), one - trust


@njit(nogil=True, cache=True, fastmath=True)
def _refilled(target: _Target, field: np.ndarray) -> np.ndarray:
    """The measured density, plus what the camera would not have seen of the field's."""
    half = field.shape[1]
    whole = np.empty((2 * half, 2 * half), np.float32)
    for q in range(4):
        for i in range(half):
            source, row = field[q, i], whole[q // 2 * half + i, q % 2 * half :]
            for j in range(half):
                row[j] = squared(source[j])
    seen = target.y @ (target.known * (target.y.T @ whole @ target.x)) @ target.x.T
    density = target.measured.copy().reshape(4, half, half)
    for q in range(4):
        for i in range(half):
            at, start, out = q // 2 * half + i, q % 2 * half, density[q, i]
            own, part = whole[at, start:], seen[at, start:]
            for j in range(half):
                out[j] += own[j] - part[j]
    return density.ravel()


@njit(inline="always")
def _mirror_in_place(grid: np.ndarray) -> None:
    a, b, c, d = grid[0].ravel(), grid[1].ravel(), grid[2].ravel(), grid[3].ravel()
    for i in range(a.size):
        a[i], b[i], c[i], d[i] = mirror(a[i], b[i], c[i], d[i])
