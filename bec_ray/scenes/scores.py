"""The one scorer: how a field and its vortices are compared with a known truth."""

from dataclasses import astuple, dataclass
from typing import SupportsFloat

import numpy as np
import pyarrow as pa

from bec_ray.core.vortices import places_of

Axes = tuple[np.ndarray, np.ndarray]  # x, and y


def fidelity(psi: np.ndarray, truth: np.ndarray, *, conjugate: bool = True) -> float:
    """|⟨ψ, ψ′⟩|² of the normalised fields, or of any better `conjugate`; 0 for no answer."""
    norms = np.vdot(psi, psi).real * np.vdot(truth, truth).real
    if not norms > 0:
        return 0.0
    overlaps = abs(np.vdot(truth, psi)), conjugate * abs(np.vdot(truth.conj(), psi))
    return float(max(overlaps) ** 2 / norms)


def fidelity_across(
    psi: np.ndarray, own: Axes, truth: np.ndarray, axes: Axes, *, conjugate: bool
) -> float:
    """Of a field on its `own` axes, brought to the truth's. It is 0 beyond its own, and at NaN."""
    across, down = (
        np.sinc((new[:, None] - old) / (old[1] - old[0]))
        for new, old in zip(axes, own, strict=True)
    )
    return fidelity(down @ np.nan_to_num(psi) @ across.T, truth, conjugate=conjugate)


def ratio(part: SupportsFloat, whole: SupportsFloat) -> float:
    return float(part) / float(whole) if whole else np.nan


@dataclass(frozen=True)
class VortexCounts:
    """Counts behind the paper's Eqs. 3 to 5. Add them to pool images. A ratio of nothing is NaN."""

    true: int = 0
    found: int = 0
    matched: int = 0
    right_charges: float = 0.0  # an undetermined charge counts as half

    def __add__(self, other: VortexCounts) -> VortexCounts:
        return VortexCounts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def recall(self) -> float:
        return ratio(self.matched, self.true)

    @property
    def precision(self) -> float:
        return ratio(self.matched, self.found)

    @property
    def colouring(self) -> float:
        return ratio(self.right_charges, self.matched)


def within_reach(found: pa.Table, truth: pa.Table, pixels: float = 1) -> np.ndarray:
    """Squared distances (found, true), and infinity beyond so many `pixels` in either axis."""
    apart = places_of(found)[:, None] - places_of(truth)
    return np.where(np.maximum(abs(apart.real), abs(apart.imag)) <= pixels, abs(apart) ** 2, np.inf)


def match_vortices(found: pa.Table, truth: pa.Table, pixels: float = 1) -> np.ndarray:
    """For each vortex that was found, the row of its true partner, or −1.

    Of the one-to-one matchings with the most pairs, the closest is taken. Charges play no part.
    """
    from scipy.optimize import linear_sum_assignment

    squares, partners = within_reach(found, truth, pixels), np.full(len(found), -1)
    i, j = linear_sum_assignment(np.minimum(squares, 1e9))
    partners[i] = np.where(squares[i, j] < np.inf, j, -1)
    return partners


def true_charges(found: pa.Table, truth: pa.Table, pixels: float = 1) -> np.ndarray:
    """The charge of each one's partner, and 0 for a false detection."""
    return np.append(truth["charge"].to_numpy(), 0)[match_vortices(found, truth, pixels)]


def count_vortices(found: pa.Table, truth: pa.Table, pixels: float = 1) -> VortexCounts:
    """Match the vortices, and compare their charges up to the overall sign."""
    partners, charges = match_vortices(found, truth, pixels), found["charge"].to_numpy()
    true, matched = np.append(truth["charge"].to_numpy(), 0)[partners], int((partners >= 0).sum())
    agreement = overall_sign(charges, true) * int(charges @ true)
    return VortexCounts(len(truth), len(found), matched, (matched + agreement) / 2)


def overall_sign(found: np.ndarray, truth: np.ndarray) -> int:
    """The ±1 that brings charges, or a flow, closest to the truth. No density shows it."""
    return -1 if np.sum(found * truth) < 0 else 1


def relative_hits(charges: np.ndarray, confidence: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """+1 for each charge that is right, −1 if wrong, and 0 if it or its true charge is 0.

    The overall sign is the one that the *other* charges favour, the surer ones more. Choosing the
    better sign for all would count a guess between two vortices as half right at worst.
    """
    agreement = charges * truth
    votes = agreement * (2 * confidence - 1) ** 2
    return np.asarray(agreement * np.sign(votes @ (1 - np.eye(len(votes)))))
