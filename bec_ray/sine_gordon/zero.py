"""Where the zero of a lab's phases lies: at a common offset, or at each shot's own reference."""

import math
from typing import NamedTuple

import numpy as np

MIN_SHOTS = 20  # fewer cannot show either
_SIGMAS = 4.0
_MOST_VALUES = 2**19  # that are looked at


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
    lift, pixels = 1 - np.cos(phase), phase.shape[1]
    calmest = int(lift.mean(axis=0).argmin())
    for distance in (pixels // 8, pixels // 4):
        beside = [n for n in (calmest - distance, calmest + distance) if 0 <= n < pixels]
        other = beside[lift[:, beside].mean(axis=0).argmin()]
        rise = lift[:, other] - lift[:, calmest]
        change = 1 - np.cos(phase[:, other] - phase[:, calmest]).mean()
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
