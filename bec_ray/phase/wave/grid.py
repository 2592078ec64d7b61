"""The searches' grid, and the density on it, with the camera undone as far as the noise allows.

The grid is held as four quadrants, so that parity halves the work.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from bec_ray.core.vectors import aligned_zeros, whole_vectors
from bec_ray.pgpe.basis import (
    hermite_functions,
    hermite_slopes,
    mode_energies,
    mode_mask,
    synthesise,
)
from bec_ray.pgpe.transform import make_transform, mirror, pack, unpack
from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.expansion import Axis, density_functions, thermal_densities

SINGLE, REAL = np.dtype(np.complex64), np.dtype(np.float32)
_PRIOR_WIDENING = 2  # the search does better with noisy ripples than with none


class Grid:
    """Even nodes for the M = `count` modes along each axis, on which those are orthonormal.

    There are at least 2 `fineness` M of them. From 1.28 up, they resolve the density's modes too.
    """

    def __init__(self, count: int, fineness: float = 1.2) -> None:
        self._count, half = count, whole_vectors(max(int(fineness * count), 8), SINGLE)
        # Nodes are better spent inside the highest mode's turning point than on its tail.
        self.nodes = (np.arange(2 * half) - half + 0.5) * (np.sqrt(2 * count) - 0.4) / half
        self._functions = basis = hermite_functions(count, self.nodes)
        # Gram–Schmidt in order of degree keeps both the parity and the cutoff.
        self._to_modes = np.linalg.inv(np.linalg.cholesky(basis @ basis.T)).T
        self._basis = self._to_modes.T @ basis
        self._slopes = self._to_modes.T @ hermite_slopes(count, self.nodes)
        self.transform = make_transform(self._basis[:, half:], SINGLE)
        self._mask = mode_mask(count + 1)
        self._kept = pack(self._mask, SINGLE).real.flatten()
        self._energies = pack(mode_energies(count + 1) / count, SINGLE).real.flatten()

    def gains(self, damping: float, power: float) -> np.ndarray:
        """The projection on the modes, with each damped by `damping` (ε/M)^`power`."""
        return np.asarray(self._kept * (1 - damping * self._energies**power), REAL)

    def field(self, modes: np.ndarray) -> np.ndarray:
        """The field of norm 1 at the nodes."""
        field = synthesise(modes, self._functions, self._functions)
        return np.asarray(field / np.linalg.norm(field))

    def state(self, field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A field at the nodes as quadrants, and its projection as the transform's blocks."""
        return quadrants(field, SINGLE), pack(self._project(field), SINGLE)

    def modes(self, blocks: np.ndarray) -> np.ndarray:
        modes = self._to_modes @ unpack(blocks, self._count) @ self._to_modes.T
        return np.asarray(modes * self._mask)

    def force(self, state: np.ndarray) -> np.ndarray:
        """Re⟨x − Px, ∇Px⟩, along x and y. It points from the true centre toward the grid's.

        x − Px is the force that holds a search in the space of the modes, and a shifted field
        leaves that space along ∇Px.
        """
        field, basis, slopes = whole(state), self._basis, self._slopes
        inside = self._project(field)
        force = field - synthesise(inside, basis, basis)
        moves = synthesise(inside, slopes, basis), synthesise(inside, basis, slopes)
        return np.array([np.vdot(force, move).real for move in moves])

    def _project(self, field: np.ndarray) -> np.ndarray:
        return np.asarray(synthesise(field, self._basis.T, self._basis.T) * self._mask)


def quadrants(values: np.ndarray, dtype: np.dtype = REAL) -> np.ndarray:
    """A grid as its four quadrants, each read outward, in the order of `mirror`."""
    high, wide = (length // 2 for length in values.shape)
    down, across = ((np.s_[half:], np.s_[half - 1 :: -1]) for half in (high, wide))
    parts = aligned_zeros((4, high, wide), dtype)
    parts[:] = [values[rows, columns] for rows in down for columns in across]
    return parts


def whole(parts: np.ndarray) -> np.ndarray:
    """The inverse of `quadrants`."""
    return np.block([[parts[3, ::-1, ::-1], parts[2, ::-1]], [parts[1, :, ::-1], parts[0]]])


class Wiener(NamedTuple):
    """A `Restored` density and its filter, with the nodes in the quadrants' order."""

    measured: np.ndarray
    x: np.ndarray
    y: np.ndarray
    known: np.ndarray

    @classmethod
    def of(cls, restored: Restored, total: float) -> Self:
        half = len(restored.x) // 2
        order = np.r_[half : 2 * half, half - 1 : -1 : -1]
        matrices = restored.x[order], restored.y[order], restored.known
        return cls(
            quadrants(restored.density / total).ravel(),
            *(np.ascontiguousarray(matrix, REAL) for matrix in matrices),
        )


@njit(nogil=True, cache=True, fastmath=True)
def refilled(wiener: Wiener, density: np.ndarray) -> np.ndarray:
    """The measured density, plus what the camera would not have seen of this one. Both are flat."""
    half = len(wiener.x) // 2
    parts, joined = density.reshape(4, half, half), np.empty((2 * half, 2 * half), np.float32)
    for q in range(4):
        for i in range(half):
            source, row = parts[q, i], joined[q // 2 * half + i, q % 2 * half :]
            for j in range(half):
                row[j] = source[j]
    seen = wiener.y @ (wiener.known * (wiener.y.T @ joined @ wiener.x)) @ wiener.x.T
    filled = (wiener.measured + density).reshape(4, half, half)
    for q in range(4):
        for i in range(half):
            part, out = seen[q // 2 * half + i, q % 2 * half :], filled[q, i]
            for j in range(half):
                out[j] -= part[j]
    return filled.ravel()


@njit(inline="always")
def mirror_in_place(grid: np.ndarray) -> None:
    a, b, c, d = grid[0].ravel(), grid[1].ravel(), grid[2].ravel(), grid[3].ravel()
    for i in range(a.size):
        a[i], b[i], c[i], d[i] = mirror(a[i], b[i], c[i], d[i])


@dataclass(frozen=True)
class Restored:
    """A Wiener estimate. A density ρ on the grid would come out as y (known ∘ (yᵀ ρ x)) xᵀ."""

    density: np.ndarray
    variance: np.ndarray  # large where the frame is cropped, or the blur hides the ripples
    x: np.ndarray
    y: np.ndarray
    known: np.ndarray
    hidden: float  # the share of the variance that is unseen ripples, and not noise


def restore(cloud: ExpandedCloud, nodes: np.ndarray, flat_prior: float | None = None) -> Restored:
    """Filter in the basis of the camera's singular vectors, where it only scales each component.

    The components' variances are a thermal cloud's, unless `flat_prior` gives one for all.
    """
    expansion = cloud.expansion

    def diagonalise(axis: Axis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        u, gains, v = np.linalg.svd(axis.r)
        missing = len(v) - len(gains)
        return np.pad(u, [(0, 0), (0, missing)]), np.pad(gains, (0, missing)), v

    (u_x, gains_x, v_x), (u_y, gains_y, v_y) = diagonalise(expansion.x), diagonalise(expansion.y)
    gains = np.outer(gains_y, gains_x)
    if flat_prior is not None:
        prior = np.full(gains.shape, flat_prior)
    elif cloud.occupation is None:
        prior = expansion.power.sum() / gains.size / gains.max() ** 2
    else:
        spectrum = ((v_y @ thermal_densities(cloud.count) @ v_x.T) ** 2).mean(axis=0)
        prior = (_PRIOR_WIDENING * cloud.occupation) ** 2 * spectrum
    noise = cloud.noise + 1e-18 * expansion.power.sum()
    variance = prior * noise / (gains**2 * prior + noise)
    mean = variance * gains / noise * (u_y.T @ expansion.coefficients @ u_x)
    functions = density_functions(expansion.order + 1, nodes).T
    x, y, known = functions @ v_x.T, functions @ v_y.T, variance * gains**2 / noise
    # Half of the square of coefficients is known to be zero.
    spread = y**2 @ variance @ x.T**2 / 2
    step, hidden = nodes[1] - nodes[0], (variance * (1 - known)).sum() / variance.sum()
    return Restored(y @ mean @ x.T, spread, x, y, known * step**2, float(hidden))
