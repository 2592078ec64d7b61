"""A density between its pixels. It holds no ripple finer than a known band, so this is exact."""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bec_ray.phase.networks.labels import MARGIN

# Radians per pixel, up to twice the largest wavenumber of the hottest cloud in training.
BAND = np.linspace(-1.85, 1.85, 201)
_POWERS = np.arange(12)
_NEWTON_STEPS = 8


def fit_taps(responses: list[np.ndarray], offsets: np.ndarray, ridge: float) -> np.ndarray:
    """Filters (responses, offsets) on the pixels at `offsets`, with these responses in `BAND`."""
    waves = np.exp(1j * np.outer(BAND, offsets))
    normal = (waves.conj().T @ waves).real + ridge * np.eye(len(offsets))
    return np.linalg.solve(normal, (waves.conj().T @ np.transpose(responses)).real).T


def find_minima(
    density: np.ndarray, row: np.ndarray, column: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The x, y and value of the least density near some cells, each named by its first corner.

    `density` has a margin, which the positions do not count. Newton's method runs on the Taylor
    series about each cell's middle, and stays within `reach` pixels of it along each axis.
    """
    patches = sliding_window_view(density, (2 * MARGIN, 2 * MARGIN))[row + 1, column + 1]
    series = _taylor_taps() @ patches @ _taylor_taps().T
    at = np.zeros((len(row), 2))
    for _ in range(_NEWTON_STEPS):
        d = _derivatives(series, at)
        curvatures, axes = np.linalg.eigh(d[:, [[0, 1], [1, 2]], [[2, 1], [1, 0]]])
        # Downhill at a saddle too, and not far along the flat floor of a valley.
        stiffness = abs(curvatures) + 1e-4 * abs(curvatures).sum(1, keepdims=True) + 1e-12
        step = np.einsum("nij,nkj,nk,nj->ni", axes, axes, d[:, [0, 1], [1, 0]], 1 / stiffness)
        at = (at - step / np.maximum(2 * abs(step).max(1, keepdims=True), 1)).clip(-reach, reach)
    return column + 0.5 + at[:, 0], row + 0.5 + at[:, 1], _derivatives(series, at)[:, 0, 0]


@cache
def _taylor_taps() -> np.ndarray:
    responses = [(1j * BAND) ** n / math.factorial(n) for n in _POWERS.tolist()]
    return fit_taps(responses, np.arange(-MARGIN, MARGIN) + 0.5, 1e-10)


def _derivatives(series: np.ndarray, at: np.ndarray) -> np.ndarray:
    """∂ᵧⁱ ∂ₓʲ of each series at its (x, y), as [:, i, j] for i, j ≤ 2."""
    value = at[..., None] ** _POWERS
    slope = np.roll(value, 1, -1) * _POWERS
    basis = np.stack([value, slope, np.roll(slope, 1, -1) * _POWERS], axis=2)
    derivatives: np.ndarray = basis[:, 1] @ series @ basis[:, 0].mT
    return derivatives
