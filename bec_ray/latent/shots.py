"""A user's phases, made ready for a model: with every pixel, and about their zero.

That zero lies at a common offset, or at each shot's own reference.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from bec_ray.core.errors import InputError, check_number
from bec_ray.sine_gordon.phases import as_phases, real_array

MIN_SHOTS = 20  # fewer cannot show either
_SIGMAS = 4.0
_MOST_VALUES = 2**19  # that are looked at
MIN_PIXELS, MAX_PIXELS = 16, 1024
LONGEST_GAP = 2


class Zero(NamedTuple):
    offset: float = 0.0  # common to all shots, in radians
    referenced: bool = False  # each shot's phase at some place, or its mean, has been subtracted

    def removed_from(self, phase: np.ndarray) -> np.ndarray:
        """(shots, pixels) about the true zero, or where that is lost, each about its circular mean.

        The second is the same whichever reference was subtracted, so that need not be known.
        """
        if self.referenced:
            return phase - _circular_mean(phase)[:, None]
        return phase - phase.dtype.type(self.offset)

    @property
    def notes(self) -> list[str]:
        if self.referenced:
            return [
                "Each shot has had a reference phase subtracted, so only differences along it are "
                "used. The phases as they were fitted say more about Q."
            ]
        note = f"An offset of {self.offset:+.2f} rad was removed. Check the fringes' origin."
        return [note] if self.offset else []


def find_zero(phase: np.ndarray) -> Zero:
    """Of one setting's unwrapped shots (shots, pixels). What noise could explain is ignored."""
    phase = phase[:: 1 + phase.size // _MOST_VALUES]
    if len(phase) < MIN_SHOTS or not all(np.ptp(phase, axis=axis).any() for axis in (0, 1)):
        return Zero()
    angle = float(np.arctan2(np.sin(phase).mean(), np.cos(phase).mean()))
    centred = phase - angle
    if _is_constant(centred) or _is_pinned(centred) or _is_balanced(centred):
        return Zero(referenced=True)
    sine, cosine = np.sin(phase).mean(axis=1), np.cos(phase).mean(axis=1)
    return Zero(angle if any(map(_is_positive, (sine, -sine, -cosine))) else 0.0)


def unbiased_offset(phase: np.ndarray) -> float:
    """What to subtract from shots (shots, pixels) whose offset is too uncertain to be significant.

    Left in, it lowers ⟨cos φ⟩ by its cosine, while subtracting arg ⟨exp iφ⟩ adds the noise of
    ⟨sin φ⟩ to it. So this leaves ⟨sin φ⟩ at one standard error, as the true zero does on average.
    """
    means = np.exp(1j * phase).mean(axis=1)
    mean = complex(means.mean())
    error = np.std((means * mean.conjugate()).imag, ddof=1) / math.sqrt(len(means))  # times |mean|
    return float(np.angle(mean) - math.asin(min(error / (abs(mean) ** 2 + 1e-30), 1)))


def _is_constant(phase: np.ndarray) -> bool:
    """Whether one pixel, or the mean, is the same in every shot, but for rounding."""
    candidates = np.column_stack([phase, phase.mean(axis=1), _circular_mean(phase)])
    spread = 1 - np.abs(np.exp(1j * candidates.astype(float)).mean(axis=0))
    return bool(spread.min() < 1e-3 * np.median(spread))


def _is_pinned(phase: np.ndarray) -> bool:
    """Whether the phase strays from 0 as it does from its value at some pixel.

    Without a reference, 1 − cos φ is as large at one pixel as at others, however much φ changes
    between them. The ratio of the two is near 1 at a reference, and small for a density profile.
    """
    versine, pixels = 1 - np.cos(phase), phase.shape[1]
    steadiest = int(versine.mean(axis=0).argmin())
    for distance in (pixels // 8, pixels // 4):
        beside = [n for n in (steadiest - distance, steadiest + distance) if 0 <= n < pixels]
        other = beside[versine[:, beside].mean(axis=0).argmin()]
        rise = versine[:, other] - versine[:, steadiest]
        change = 1 - np.cos(phase[:, other] - phase[:, steadiest]).mean()
        if _is_positive(rise) and rise.mean() > change / 2:
            return True
    return False


def _is_balanced(phase: np.ndarray) -> bool:
    """Whether the halves of a shot stray in opposite ways, which no thermal state's do."""
    left, right = (np.sin(half.mean(axis=1)) for half in np.array_split(phase, 2, axis=1))
    opposed = -left * right
    return bool(_is_positive(opposed) and opposed.mean() > np.mean(left**2 + right**2) / 4)


def _is_positive(values: np.ndarray) -> bool:
    """Whether the mean over the shots is, beyond doubt."""
    return bool(values.mean() * math.sqrt(len(values)) > _SIGMAS * values.std())


def _circular_mean(phase: np.ndarray) -> np.ndarray:
    return np.arctan2(np.sin(phase).sum(axis=1), np.cos(phase).sum(axis=1))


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
