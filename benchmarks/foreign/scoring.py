"""A test image with its truth, and the one rule by which found vortices are scored.

- A true vortex is a winding of the phase when the image is taken, where the vortex-free cloud has
  a tenth of its typical density Σn²/Σn or more. Further out the phase winds at random.
- It is *required* if it lies 1.5 µm inside the frame, and as far inside the contour at 0.3 of the
  typical density. The others are notches in the edge: to find one is neither right nor wrong.
- Found and true vortices are paired one to one, within 1.5 µm. Whatever is found and has no partner
  is false, wherever it lies. Two vortices in one hole are both required.
- A required vortex is *apart* if no other is within 2.5 µm.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

TRUE_SHARE, REQUIRED_SHARE = 0.1, 0.3
MARGIN_UM, MATCH_UM, APART_UM = 1.5, 1.5, 2.5


def typical_density(density: np.ndarray) -> float:
    return float((density**2).sum() / density.sum())


def windings(psi: np.ndarray) -> np.ndarray:
    """The turns of the phase round each cell: +1 where it rises from +x, the column, towards +y."""
    loop = [psi[:-1, :-1], psi[:-1, 1:], psi[1:, 1:], psi[1:, :-1]]
    return np.rint(sum(np.angle(loop[i] * loop[i - 1].conj()) for i in range(4)) / (2 * np.pi))


def pair(found: np.ndarray, true: np.ndarray, reach: float) -> np.ndarray:
    """For each complex place found, the index of its own true one within `reach`, or −1."""
    distance = abs(found[:, None] - true)
    rows, columns = linear_sum_assignment(np.where(distance <= reach, distance, 1e6))
    partners = np.full(len(found), -1)
    partners[rows] = np.where(distance[rows, columns] <= reach, columns, -1)
    return partners


@dataclass(frozen=True, eq=False)
class Scene:
    """`image` is [row, column], and `places` are column + i row, with a pixel's centre whole."""

    image: np.ndarray
    pixel_um: float
    tof_ms: float
    places: np.ndarray
    charges: np.ndarray
    required: np.ndarray
    match_um: float = MATCH_UM

    @property
    def apart(self) -> np.ndarray:
        near = abs(self.places - self.places[:, None]) * self.pixel_um < APART_UM
        return self.required & (near.sum(axis=1) == 1)

    def partners(self, found: np.ndarray) -> np.ndarray:
        """For each complex place, the index of its true vortex, or −1."""
        return pair(found, self.places, self.match_um / self.pixel_um)

    def count(self, found: np.ndarray) -> np.ndarray:
        """The numbers found rightly, missed and false; then found and missed of those apart."""
        partners = self.partners(found)
        seen = np.isin(np.arange(len(self.places)), partners)
        kinds = (self.required & seen, self.required & ~seen, partners < 0)
        return np.array([kind.sum() for kind in (*kinds, self.apart & seen, self.apart & ~seen)])
