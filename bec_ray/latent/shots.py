"""A user's phases, made ready for a model that needs every pixel."""

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.sine_gordon.phases import as_phases, real_array

MIN_PIXELS, MAX_PIXELS = 16, 128
LONGEST_GAP = 2


def whole_shots(phases: object, channels: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The usable shots as unwrapped float32 (shots, pixels, channels), and which those are.

    `phases` is (shots, pixels), or (shots, channels, pixels). Gaps of up to two pixels are bridged
    by straight lines, or held level at the ends. A shot with a longer gap is not usable.
    """
    array = real_array(phases, "phases")
    if channels > 1:
        if array.shape[1:-1] != (channels,) or not array.size:
            raise InputError(f"phases must be (shots, {channels}, pixels), got {array.shape}.")
        array = array.reshape(-1, array.shape[-1])
    rows = as_phases(array)
    pixels = rows.shape[1]
    if pixels < MIN_PIXELS:
        raise InputError(
            f"Shots need at least {MIN_PIXELS} pixels, got {pixels}. Check that the shape is "
            "(shots, pixels), and keep more of the gas."
        )
    missing = np.isnan(rows)
    usable = np.ones(len(rows), bool)
    for row in np.flatnonzero(missing.any(axis=1)):
        known = np.flatnonzero(~missing[row])
        usable[row] = np.diff(known, prepend=-1, append=pixels).max() <= LONGEST_GAP + 1
        if usable[row]:
            rows[row] = np.interp(np.arange(pixels), known, rows[row, known])
    usable = usable.reshape(-1, channels).all(axis=1)
    whole = rows.reshape(-1, channels, pixels)[usable].transpose(0, 2, 1)
    return np.ascontiguousarray(whole, np.float32), usable


def check_length(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(
            f"Shots may have up to {MAX_PIXELS} pixels, got {pixels}. Check that the shape is "
            "(shots, pixels), and crop or bin them."
        )
