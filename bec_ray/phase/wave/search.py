"""The search for phases that put the measured amplitudes into the space of the kept modes.

With P the projection on the modes and a the amplitude, relaxed reflect-reflect (Elser) repeats

    p = P x;   r = 2p − x;   x ← x + β (r (1 + k (a/|r| − 1)) − p) + λ (p − x).

The trust k is 1 where a is exact, and 0 where it is unknown. While searching, λ = 0, and P also
damps the high modes: a wall between patches of ψ and of its conjugate then costs energy, and
shrinks. To settle into the nearest solution, the damping is off and λ > 0.
"""

import numpy as np
from numba import njit

from bec_ray.pgpe.basis import hermite_functions, mode_energies, mode_mask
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
from bec_ray.phase.wave.expansion import Axis, density_functions

_SINGLE = np.dtype(np.complex64)


class Search:
    """The working grid of one cloud, and the state x of a search on it."""

    def __init__(self, cloud: Cloud) -> None:
        count = self._count = cloud.count
        half = whole_vectors(max(int(1.2 * count), 8), _SINGLE)
        # Nodes are better spent inside the highest mode's turning point than on its tail.
        nodes = (np.arange(2 * half) - half + 0.5) * (np.sqrt(2 * count) - 0.4) / half
        basis = hermite_functions(count, nodes)
        # Gram–Schmidt in order of degree keeps both the parity and the cutoff.
        self._to_modes = np.linalg.inv(np.linalg.cholesky(basis @ basis.T)).T
        self._basis = self._to_modes.T @ basis
        self._transform = make_transform(self._basis[:, half:], _SINGLE)

        density, variance = _resample(cloud, nodes)
        density = np.maximum(density, 0)
        self._unit = np.sqrt(density.sum())
        self._amplitude = np.sqrt(density) / self._unit
        sigma = np.sqrt(variance)
        doubt = variance / (4 * density + 2 * sigma)  # the amplitude's variance
        usual = np.average(sigma, weights=density)
        negligible = 1e-4 * np.average(density, weights=density)
        trust = 1 / (1 + 0.6 * doubt / (usual + negligible))
        self.is_exact = bool(usual < 0.1 * negligible)
        self._pull = _quadrants(trust * self._amplitude, np.dtype(np.float32))
        self._slack = _quadrants(1 - trust, np.dtype(np.float32))
        self.noise_gap = float((trust**2 * doubt).sum() / self._unit**2)

    def restart(self, random: np.random.Generator) -> None:
        """Start from a rough phase that is biased toward flat, as a condensate's is."""
        x = self._amplitude * (1 + np.exp(2j * np.pi * random.random(self._amplitude.shape)))
        self._x = _quadrants(x, _SINGLE)
        self._blocks = pack(self._basis @ x.T @ self._basis.T * mode_mask(self._count + 1), _SINGLE)

    def wander(self, iterations: int, damping: float) -> float:
        """Search on. Returns the squared gap between the two constraints, for a field of norm 1."""
        return self._iterate(self._x, self._blocks, iterations, damping, beta=0.5, leak=0)

    def settle(self) -> np.ndarray:
        """The amplitudes (M, M) of the nearest local solution. The search itself is unchanged."""
        x, blocks = self._x.copy(), self._blocks.copy()
        self._iterate(x, blocks, 10, damping=0, beta=0.5, leak=0.5)
        self._iterate(x, blocks, 250, damping=0, beta=1.4, leak=0.06)
        modes = self._to_modes @ unpack(blocks, self._count) @ self._to_modes.T
        return np.asarray(self._unit * modes * mode_mask(self._count + 1))

    def _iterate(
        self,
        x: np.ndarray,
        blocks: np.ndarray,
        count: int,
        damping: float,
        beta: float,
        leak: float,
    ) -> float:
        e_cut = self._count + 1
        gains = mode_mask(e_cut) * (1 - damping * (mode_energies(e_cut) / self._count) ** 2)
        rates = np.array([beta, leak], np.float32)
        flat = pack(gains, _SINGLE).real.flatten()
        return _reflect(self._transform, blocks, flat, x, self._pull, self._slack, rates, count)


def _resample(cloud: Cloud, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unblurred density on the grid of `nodes`, and its variance, by a Wiener filter.

    Where the frame is cropped or too coarse to fix the density, the variance is large.
    """
    expansion = cloud.expansion
    functions = density_functions(expansion.order + 1, nodes).T

    def diagonalise(axis: Axis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        u, gains, v = np.linalg.svd(axis.r)
        missing = len(v) - len(gains)
        return np.pad(u, [(0, 0), (0, missing)]), np.pad(gains, (0, missing)), functions @ v.T

    (u_x, gains_x, at_x), (u_y, gains_y, at_y) = diagonalise(expansion.x), diagonalise(expansion.y)
    gains = np.outer(gains_y, gains_x)
    prior = expansion.power.sum() / gains.size / gains.max() ** 2
    noise = cloud.noise + 1e-18 * expansion.power.sum()
    variance = 1 / (gains**2 / noise + 1 / prior)
    mean = variance * gains / noise * (u_y.T @ expansion.coefficients @ u_x)
    # Half of the square of coefficients is known to be zero.
    return at_y @ mean @ at_x.T, at_y**2 @ variance @ at_x.T**2 / 2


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
    pulls: np.ndarray,
    slacks: np.ndarray,
    rates: np.ndarray,
    iterations: int,
) -> float:
    """Iterate in place, where pull = k a and slack = 1 − k. Returns the last squared gap."""
    c, p, x = blocks.ravel(), t.grid.ravel(), state.ravel()
    pull, slack, beta, leak = pulls.ravel(), slacks.ravel(), rates[0], rates[1]
    gap, tiny = np.float32(0), np.float32(1e-20)
    for _ in range(iterations):
        to_grid(t, blocks)
        _mirror_in_place(t.grid)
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


@njit(inline="always")
def _mirror_in_place(grid: np.ndarray) -> None:
    a, b, c, d = grid[0].ravel(), grid[1].ravel(), grid[2].ravel(), grid[3].ravel()
    for i in range(a.size):
        a[i], b[i], c[i], d[i] = mirror(a[i], b[i], c[i], d[i])
