"""The spacing, orientation and order of a triangular lattice of vortices."""

from typing import NamedTuple

import numpy as np

from bec_ray.core.estimates import Estimate, estimate, mean_over_shots
from bec_ray.turbulence.shots import Configuration, Shots, common_unit, determined

_LONGEST_BOND = 1.35  # spacings: halfway to the second neighbours, at √3


class Lattice(NamedTuple):
    """`spacing` is in `unit`: "um", "x0" or "pixels". Each is NaN with under 3 vortices."""

    spacing: Estimate
    orientation_deg: Estimate
    order: Estimate
    unit: str


def lattice(shots: Shots) -> Lattice:
    """From the bonds between nearest neighbours, at angles θ from +x toward +y.

    The spacing is their mean length. With Ψ₆ = ⟨exp 6iθ⟩ over a shot's bonds, the order is |Ψ₆|:
    1 for a perfect lattice, and about 1/√bonds for a gas. The orientation is arg Ψ₆/6, within ±30°.
    """
    found = determined(shots)
    return pooled_lattice(np.array([bonds(shot) for shot in found]), common_unit(found))


def bonds(shot: Configuration) -> np.ndarray:
    """Their mean length, and the real and imaginary parts of Ψ₆."""
    if len(shot) < 3:
        return np.full(3, np.nan)
    order, apart = (each[:, :8] for each in shot.neighbours)
    bonded = apart <= _LONGEST_BOND * np.median(apart[:, :3])
    arms = (shot.places[order] - shot.places[:, None])[bonded]
    psi = np.exp(6j * np.angle(arms)).mean()
    return np.array([abs(arms).mean(), psi.real, psi.imag])


def pooled_lattice(shots: np.ndarray, unit: str) -> Lattice:
    """From each shot's `bonds`. Shots that are turned at random leave the orientation open."""
    lengths, real, imaginary = shots.reshape(-1, 3).T
    psi = real + 1j * imaginary
    turn = np.angle(np.nansum(psi))
    turned = psi * np.exp(-1j * turn)
    columns = np.column_stack([lengths, abs(psi), turned.real, turned.imag])
    (spacing, order, along, _), (wider, spread, doubt, across) = mean_over_shots(columns)
    angle = np.degrees(turn) / 6 + 0 * along
    reach = np.degrees(np.arctan2(across, along)) / 6 if along > 2 * doubt else 30
    return Lattice(
        estimate(spacing, spacing - wider, spacing + wider),
        estimate(angle, angle - reach, angle + reach),
        estimate(order, *np.clip([order - spread, order + spread], 0, 1)),
        unit,
    )
