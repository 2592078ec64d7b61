"""A user's phases, made ready for a model that needs every pixel."""

import numpy as np

from bec_ray.core.errors import InputError, check_number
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
    usable: np.ndarray = np.ones(len(rows), bool)
    for row in np.flatnonzero(missing.any(axis=1)):
        known = np.flatnonzero(~missing[row])
        usable[row] = np.diff(known, prepend=-1, append=pixels).max() <= LONGEST_GAP + 1
        if usable[row]:
            rows[row] = np.interp(np.arange(pixels), known, rows[row, known])
    usable = np.logical_and.reduce(usable.reshape(-1, channels), axis=1)
    whole = rows.reshape(-1, channels, pixels)[usable].transpose(0, 2, 1)
    return np.ascontiguousarray(whole, np.float32), usable


def check_length(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(
            f"Shots may have up to {MAX_PIXELS} pixels, got {pixels}. Check that the shape is "
            "(shots, pixels), and crop or bin them."
        )


def check_imaging(pixel_um: float, psf_um: float | None) -> tuple[float, float]:
    if psf_um is None:
        raise InputError(
            "The blur is required: give psf_um (--psf-um), the σ of the point-spread function in "
            "µm, or 0 for pixel binning alone."
        )
    return check_number("pixel_um", pixel_um, above=0), check_number("psf_um", psf_um, at_least=0)


def left_out_note(usable: np.ndarray) -> list[str]:
    """A line on the shots that `whole_shots` could not use, if there are any."""
    if usable.all():
        return []
    return [
        f"{np.sum(~usable)} of {len(usable)} shots were left out, for a gap of more than "
        f"{LONGEST_GAP} pixels. A soliton can cause such a gap."
    ]
