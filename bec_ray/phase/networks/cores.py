"""Vortices, from the map of their probability and the signed phase steps."""

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from bec_ray.phase.networks.labels import circulation
from bec_ray.phase.vortices import vortex_table

# The value, slope and curvature, midway along four samples, of the cubic through them.
_CUBIC = np.array([[-1, 9, 9, -1], [1, -27, 27, -1], [1, -1, -1, 1]]) / [[16], [24], [2]]
_LEAST_TURN = 0.1  # a circulation under this says nothing of the charge


def find_cores(
    probability: np.ndarray, threshold: float, density: np.ndarray, steps: np.ndarray
) -> pa.Table:
    """The vortices of a window. `probability` is that of each 2 × 2 pixels, by first corner."""
    row, column, confidence = suppress(probability, threshold)
    dx, dy = _to_minimum(density, row, column)
    turns = np.pad(circulation(steps), ((1, 2), (1, 2)))
    # The 3 × 3 pixels around the nearest pixel. If they hold a pair, the core's own 2 × 2 decide.
    block = sliding_window_view(turns, (2, 2))[row + (dy > 0), column + (dx > 0)].sum((1, 2))
    turn = np.where(abs(block) > 0.5, block, turns[row + 1, column + 1])
    charge = np.sign(turn) * (abs(turn) > _LEAST_TURN)
    return vortex_table(column + 0.5 + dx, row + 0.5 + dy, charge, confidence)


def suppress(probability: np.ndarray, threshold: float) -> tuple[np.ndarray, ...]:
    """Non-maximum suppression: the row, column and probability of each vortex.

    A peak claims the probability of its 3 × 3 neighbourhood, but at most 1 in all. So a core that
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


def _to_minimum(
    density: np.ndarray, row: np.ndarray, column: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A Newton step toward the density's minimum, from the middle of each cell, kept within it."""
    patches = sliding_window_view(np.pad(density, ((1, 2), (1, 2)), "edge"), (4, 4))[row, column]
    d = _CUBIC @ patches @ _CUBIC.T  # d[:, i, j] is ∂ᵧⁱ ∂ₓʲ ρ
    # The floor of a narrow valley is nearly flat, and says little about where along it to go.
    damping = 0.01 * abs(d[:, 0, 2] + d[:, 2, 0]) + 1e-12
    xx, yy, xy = abs(d[:, 0, 2]) + damping, abs(d[:, 2, 0]) + damping, d[:, 1, 1]
    determinant = np.maximum(xx * yy - xy**2, damping * (xx + yy) / 2)
    dx = (xy * d[:, 1, 0] - yy * d[:, 0, 1]) / determinant
    dy = (xy * d[:, 0, 1] - xx * d[:, 1, 0]) / determinant
    shrink = 0.5 / np.maximum(np.maximum(abs(dx), abs(dy)), 0.5)
    return dx * shrink, dy * shrink
