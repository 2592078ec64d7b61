"""Arrays of phases, (shots, pixels): checking, unwrapping, and jumps too large to trust."""

import math

import numpy as np
from numba import njit

from bec_ray.core.errors import InputError

JUMP = 0.9 * np.pi  # a step between pixels from which the direction of unwrapping is in doubt


def wrap(phase: np.ndarray) -> np.ndarray:
    """The same angles, within ±π."""
    return phase - 2 * np.pi * np.rint(phase / (2 * np.pi))


def real_array(values: object, name: str) -> np.ndarray:
    """A user's shots as one array of real numbers, with NaN for masked values."""
    try:
        array = np.asanyarray(values)
    except ValueError:
        raise InputError(f"{name} differ in shape from shot to shot. Crop them alike.") from None
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must hold real numbers, got {array.dtype}.")
    return np.ma.filled(array.astype(float), np.nan) if np.ma.isMaskedArray(array) else array


def as_phases(values: object, name: str = "phases") -> np.ndarray:
    """Check a user's phases, wrapped or not, and return them as `unwrap` does.

    One shot may be 1D. NaN, infinite and masked values become NaN, which marks a missing pixel.
    """
    return unwrap(check_phases(values, name))


def check_phases(values: object, name: str = "phases") -> np.ndarray:
    """`as_phases` without the unwrapping."""
    array = real_array(values, name)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"{name} must have shape (shots, pixels), got {array.shape}.")
    phases = np.array(array, np.float64, ndmin=2)
    finite = np.isfinite(phases)
    if not finite.any():
        raise InputError(f"{name} holds no finite value. Check that the fringe fits succeeded.")
    phases[~finite] = np.nan
    _refuse_degrees(phases[:: 1 + len(phases) // 10_000], name)
    return phases


def unwrap(phases: np.ndarray) -> np.ndarray:
    """Make every step along a shot at most π, and put the central pixel within ±π.

    A NaN stays where it is, and its neighbours are joined across it.
    """
    result = np.array(phases, np.float64, order="C")
    _join(result.reshape(-1, result.shape[-1]))
    return centre_branch(result)


def centre_branch(phases: np.ndarray) -> np.ndarray:
    """Shift each shot, in place, by the turns that put its central known pixel within ±π."""
    middle = phases.shape[-1] // 2
    anchor = phases[..., middle : middle + 1]
    if np.isnan(anchor).any():
        distance = np.where(np.isnan(phases), np.inf, np.abs(np.arange(phases.shape[-1]) - middle))
        anchor = np.take_along_axis(phases, distance.argmin(axis=-1, keepdims=True), axis=-1)
    phases -= 2 * np.pi * np.rint(anchor / (2 * np.pi))
    return phases


def has_jump(phases: np.ndarray) -> np.ndarray:
    """Whether each shot has a step of 0.9π or more between neighbouring known pixels."""
    copy = np.array(phases, np.float64, order="C")
    return (_join(copy.reshape(-1, copy.shape[-1])) >= JUMP).reshape(copy.shape[:-1])


@njit(cache=True)
def _join(phases: np.ndarray) -> np.ndarray:
    """Unwrap in place, and return each shot's largest step."""
    largest = np.zeros(len(phases))
    for shot, row in enumerate(phases):
        last = math.nan
        for pixel in range(len(row)):
            if math.isnan(row[pixel]):
                continue
            if not math.isnan(last):
                row[pixel] -= 2 * math.pi * np.rint((row[pixel] - last) / (2 * math.pi))
                largest[shot] = max(largest[shot], abs(row[pixel] - last))
            last = row[pixel]
    return largest


def _refuse_degrees(phases: np.ndarray, name: str) -> None:
    """Radians either stay within one turn or, unwrapped, hardly ever step by more than π."""
    steps = np.abs(np.diff(phases, axis=1))
    known, large = np.count_nonzero(steps >= 0), np.count_nonzero(steps > np.pi)
    if large > 0.1 * known and np.any(np.abs(phases) > 2 * np.pi + 0.01):
        raise InputError(
            f"{name} look like degrees: they reach {np.nanmax(np.abs(phases)):.0f}, and "
            f"{large / known:.0%} of the steps between pixels exceed π. Convert them with "
            "numpy.deg2rad; if they are radians, check that the shape is (shots, pixels)."
        )
