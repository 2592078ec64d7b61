"""Scores of a reconstruction against a known truth."""

from dataclasses import astuple, dataclass

import numpy as np
import pyarrow as pa


def fidelity(psi: np.ndarray, truth: np.ndarray) -> float:
    """|⟨ψ, ψ′⟩|² of the normalised fields, the better of ψ′ and its conjugate; 0 for no answer."""
    norms = np.vdot(psi, psi).real * np.vdot(truth, truth).real
    if not norms > 0:
        return 0.0
    return float(max(abs(np.vdot(truth, psi)), abs(np.vdot(truth.conj(), psi))) ** 2 / norms)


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
        return self.matched / self.true if self.true else np.nan

    @property
    def precision(self) -> float:
        return self.matched / self.found if self.found else np.nan

    @property
    def colouring(self) -> float:
        return self.right_charges / self.matched if self.matched else np.nan


def match_vortices(found: pa.Table, truth: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The rows of one-to-one matches, within a pixel in each axis.

    Of the matchings with the most pairs, the closest is taken. Charges play no part in it.
    """
    from scipy.optimize import linear_sum_assignment

    dx, dy = (found[axis].to_numpy()[:, None] - truth[axis].to_numpy() for axis in "xy")
    near = np.maximum(abs(dx), abs(dy)) <= 1
    i, j = linear_sum_assignment(np.where(near, dx**2 + dy**2, 1e9))
    return i[near[i, j]], j[near[i, j]]


def count_vortices(found: pa.Table, truth: pa.Table) -> VortexCounts:
    """Match the vortices, and compare their charges up to one global sign."""
    i, j = match_vortices(found, truth)
    agreement = int((found["charge"].to_numpy()[i] * truth["charge"].to_numpy()[j]).sum())
    return VortexCounts(truth.num_rows, found.num_rows, len(i), (len(i) + abs(agreement)) / 2)
