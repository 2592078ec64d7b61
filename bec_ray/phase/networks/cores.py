"""Vortices, from the map of their probability and the signed phase steps."""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import map_coordinates

from bec_ray.phase.networks.labels import MARGIN, circulation

Cores = tuple[np.ndarray, np.ndarray, np.ndarray]  # x, y and confidence

_LEAST_TURN = 0.1  # a circulation under this says nothing of the charge
_SHARP = 1e-4  # of ρ₀: a density known this well says more about a core than the network does
# Radians per pixel, up to twice the largest wavenumber of the hottest cloud in training.
BAND = np.linspace(-1.85, 1.85, 201)
_POWERS = np.arange(12)
_NEWTON_STEPS = 8


def find_cores(probability: np.ndarray, threshold: float, density: np.ndarray) -> Cores:
    """The peaks of `probability`, each at the least density of its cell of 2 × 2 pixels."""
    row, column, confidence = suppress(probability, threshold)
    return *find_minima(density, row, column, 0.5)[:2], confidence


def verify_cores(
    probability: np.ndarray, threshold: float, density: np.ndarray, error: float
) -> Cores:
    """The peaks, faint ones included, near which the density vanishes. A mere dip is no vortex.

    How nearly it must vanish follows from its `error` and from the cores that the network is sure
    of. Where that is too coarse to tell a core from a dip, the answer is that of `find_cores`.
    """
    row, column, confidence = suppress(probability, threshold / 3)
    x, y, least = find_minima(density, row, column, 2.0)
    sure = abs(least[confidence > 0.9])
    tolerance = 2e-6 + 5 * error + 10 * np.median(sure) if len(sure) else np.inf
    if tolerance > _SHARP:
        return find_cores(probability, threshold, density)
    x, y, confidence = (values[least < tolerance] for values in (x, y, confidence))
    repeated = np.tril(np.hypot(x - x[:, None], y - y[:, None]) < 0.1, -1).any(axis=1)
    return x[~repeated], y[~repeated], confidence[~repeated]


def charges_by_vorticity(x: np.ndarray, y: np.ndarray, current: np.ndarray) -> np.ndarray:
    """The sign of ∇ × ρ∇φ = 2 Im(∂ₓψ* ∂ᵧψ) at each core. It needs no loop to fit between a pair."""
    vorticity = np.gradient(current[1], axis=1) - np.gradient(current[0], axis=0)
    return np.sign(map_coordinates(vorticity, [y, x], mode="nearest"))


def charges_by_circulation(x: np.ndarray, y: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The sign of the circulation around the 3 × 3 pixels at each core, or 0 if there is none.

    If those pixels hold a pair, the core's own 2 × 2 decide.
    """
    turns = np.pad(circulation(steps), 4)
    nearest, corner = ([(v + shift).astype(int) for v in (y, x)] for shift in (3.5, 4))
    block = sliding_window_view(turns, (2, 2))[*nearest].sum((1, 2))
    turn = np.where(abs(block) > 0.5, block, turns[*corner])
    return np.sign(turn) * (abs(turn) > _LEAST_TURN)


def suppress(probability: np.ndarray, threshold: float) -> tuple[np.ndarray, ...]:
    """Non-maximum suppression: the row, column and probability of each vortex.

    A peak takes the probability of its 3 × 3 neighbourhood, but at most 1 in all. So a core that
    is split between two cells counts once, and a pair in adjacent cells counts twice.
    """
    left = np.pad(probability, 1)
    rows, columns = np.nonzero(probability > threshold / 4)
    found = []
    for i in np.argsort(-probability[rows, columns], kind="stable"):
        around = left[rows[i] : rows[i] + 3, columns[i] : columns[i] + 3]
        own, total = float(around[1, 1]), float(around.sum())
        if own > threshold / 4 and total >= threshold:
            found.append((rows[i], columns[i], min(total, 1.0)))
            around *= max(total - 1, 0) / max(total - own, 1e-6)
            around[1, 1] = 0
    row, column, confidence = np.reshape(found, (-1, 3)).T
    return row.astype(int), column.astype(int), confidence


def fit_taps(responses: list[np.ndarray], offsets: np.ndarray, ridge: float) -> np.ndarray:
    """Filters (responses, offsets) on the pixels at `offsets`, with these responses in `BAND`."""
    waves = np.exp(1j * np.outer(BAND, offsets))
    normal = (waves.conj().T @ waves).real + ridge * np.eye(len(offsets))
    return np.linalg.solve(normal, (waves.conj().T @ np.transpose(responses)).real).T


def find_minima(
    density: np.ndarray, row: np.ndarray, column: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The x, y and value of the least density near some cells, each named by its first corner.

    It holds no ripple finer than `BAND`, so it is known exactly between its pixels.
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
    return basis[:, 1] @ series @ basis[:, 0].mT
