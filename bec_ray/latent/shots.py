"""A user's phases, made ready for a model that needs every pixel."""

import math

import numpy as np
from numba import njit

from bec_ray.core.errors import InputError, check_number
from bec_ray.sine_gordon.phases import as_phases, real_array
from bec_ray.sine_gordon.zero import find_zero

MIN_PIXELS, MAX_PIXELS = 16, 1024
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
    if MIN_PIXELS <= len(rows) < pixels and is_transposed(array):
        raise InputError(
            f"These {array.shape} phases are smoother from shot to shot than along a shot. Check "
            "that the shape is (shots, pixels)."
        )
    usable = bridge_gaps(rows).reshape(-1, channels).max(axis=1) <= LONGEST_GAP
    whole = rows.reshape(-1, channels, pixels)[usable].transpose(0, 2, 1)
    return np.ascontiguousarray(whole, np.float32), usable


def remove_zeros(phase: np.ndarray, setting: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put each setting's whole shots about their zero, in place. Gives each shot's `Zero` fields.

    Shots of several channels stay as they are, since a common phase has no zero.
    """
    offset, referenced = np.zeros(len(phase)), np.zeros(len(phase), bool)
    for number in np.unique(setting) if phase.shape[2] == 1 else ():
        shots = np.flatnonzero(setting == number)
        if any(zero := find_zero(phase[shots, :, 0])):
            phase[shots, :, 0] = zero.removed_from(phase[shots, :, 0])
            offset[shots], referenced[shots] = zero
    return offset, referenced


@njit(cache=True)
def bridge_gaps(phase: np.ndarray) -> np.ndarray:
    """Fill the NaN of (shots, pixels) in place, by the shorter way. Gives each longest gap."""
    longest = np.zeros(len(phase), np.int64)
    for shot, row in enumerate(phase):
        last = -1
        for pixel in range(len(row) + 1):
            if pixel < len(row) and math.isnan(row[pixel]):
                continue
            longest[shot] = max(longest[shot], pixel - last - 1)
            if 0 < pixel - last - 1 < len(row):
                start = row[last if last >= 0 else pixel]
                change = row[pixel if pixel < len(row) else last] - start
                change -= 2 * math.pi * np.rint(change / (2 * math.pi))
                for missing in range(last + 1, pixel):
                    row[missing] = start + change * (missing - last) / (pixel - last)
            last = pixel
    return longest


def roughness(phase: np.ndarray, axis: int) -> float:
    """The mean of 1 − cos Δφ between neighbours along an axis; NaN if there are none."""
    with np.errstate(invalid="ignore"):
        cosines = np.cos(np.diff(phase[:2000, :2000], axis=axis))
    known = cosines[np.isfinite(cosines)]
    return 1 - float(known.mean()) if known.size else np.nan


def is_transposed(phase: np.ndarray) -> bool:
    """Neighbouring pixels have like phases, and neighbouring shots do not."""
    return len(phase) >= 8 and 0 < roughness(phase, 0) < 0.7 * roughness(phase, 1)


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
