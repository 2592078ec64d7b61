"""How a result compares with the truth of a lab's simulated shot.

The rule is that of the flight benchmark, in the shot's `length` L. Vortices pair within 2.5 L of
their places at release. Recall counts those that are 4 L from the wall and from each other, and a
false one counts from 1.6 L inside the wall.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np
from scipy.ndimage import distance_transform_edt

from bec_ray.core.experiment import Experiment
from bec_ray.core.vortices import vortex_table
from bec_ray.phase.flow.frame import sample
from bec_ray.phase.reconstruct import reconstruct
from bec_ray.scenes.lab_shot import LabShot
from bec_ray.scenes.scores import Axes, fidelity_across, match_vortices, overall_sign, ratio

_MATCH, _CLEAR, _COUNTED = 2.5, 4.0, 1.6


@dataclass(frozen=True)
class Tally:
    """Sums over `shots`. A ratio of nothing is NaN.

    Attributes:
        true, missed, withheld: the clear vortices; those not found; and those found without a sign.
        false, right, wrong, unsigned: all that were found and count, by what they are.
        overlap: the fidelities, of which a field that is not given has 0.
    """

    shots: int = 0
    true: int = 0
    missed: int = 0
    false: int = 0
    right: int = 0
    wrong: int = 0
    unsigned: int = 0
    withheld: int = 0
    overlap: float = 0.0

    @classmethod
    def total(cls, tallies: Iterable[Tally]) -> Self:
        return cls(*map(sum, zip(*map(astuple, tallies), strict=True)))

    @property
    def recall(self) -> float:
        return 1 - ratio(self.missed, self.true)

    @property
    def precision(self) -> float:
        return 1 - ratio(self.false, self.false + self.right + self.wrong + self.unsigned)

    @property
    def signed(self) -> float:
        return 1 - ratio(self.unsigned, self.right + self.wrong + self.unsigned)

    @property
    def right_signs(self) -> float:
        return ratio(self.right, self.right + self.wrong)

    @property
    def fidelity(self) -> float:
        return ratio(self.overlap, self.shots)

    @property
    def errors(self) -> int:
        return self.missed + self.false + self.wrong

    @property
    def cost(self) -> float:
        """The errors in a shot, and half for each clear vortex without a sign, found or not."""
        return ratio(self.errors + (self.missed + self.withheld) / 2, self.shots)


def standard_error(tallies: Sequence[Tally], figure: str) -> float:
    """Of a figure of their total, by the jackknife over shots."""
    rests = (Tally.total([*tallies[:i], *tallies[i + 1 :]]) for i in range(len(tallies)))
    values = [value for rest in rests if not math.isnan(value := getattr(rest, figure))]
    return float(np.std(values)) * (len(values) - 1) ** 0.5 if len(values) > 1 else math.nan


def stated(experiment: Experiment) -> dict[str, Any]:
    """The keywords with which a lab would reconstruct this experiment's shots."""
    optics = "pixel_um", "binned", "psf_um", "numerical_aperture", "defocus_um"
    trap, tof_ms = experiment.trap, experiment.flight.tof_ms
    return (
        {"trap": trap.kind, "trap_hz": trap.trap_hz, "axial_hz": trap.axial_hz, "tof_ms": tof_ms}
        | {"method": "auto" if tof_ms else "flow"}
        | {name: getattr(experiment.optics, name) for name in optics}
        | vars(experiment.gas)
    )


def reconstructed(shot: LabShot, **keywords: Any) -> Tally:
    """With the keywords of `reconstruct`. A vortex without a place at release is not found."""
    result = reconstruct(shot.image, **keywords)
    x, y, charges = (result.vortices[n].to_numpy() for n in ("x_trap_um", "y_trap_um", "charge"))
    psi, axes = result.psi_trap, result.trap_axes_um
    if not shot.span:
        rows, columns = (shot.pixel * np.arange(length) for length in shot.image.shape)
        psi, axes = result.psi, (columns, rows)
    known = np.isfinite(x)
    overlap = 0.0 if psi is None or axes is None else field_fidelity(shot, psi, axes)
    return tally(shot, (x + 1j * y)[known], charges[known], overlap, relative=not result.absolute)


def field_fidelity(shot: LabShot, psi: np.ndarray, axes: Axes) -> float:
    return fidelity_across(psi, axes, shot.psi, shot.axes, conjugate=not shot.span)


def partners(shot: LabShot, places: np.ndarray) -> np.ndarray:
    """For each place, the index of its true vortex, or −1."""
    found, true = (vortex_table(z.real, z.imag, np.zeros(len(z))) for z in (places, shot.places))
    return match_vortices(found, true, _MATCH * shot.length)


def tally(
    shot: LabShot,
    places: np.ndarray,
    charges: np.ndarray,
    overlap: float = 0.0,
    *,
    relative: bool = False,
) -> Tally:
    """`relative` charges may all be reversed."""
    length, paired = shot.length, partners(shot, places)
    depth = (distance_transform_edt(shot.amplitude > 0.5) - 0.5) * shot.step / length
    alone = (abs(shot.places - shot.places[:, None]) < _CLEAR * length).sum(axis=1) == 1
    clear = np.flatnonzero(alone & (sample(depth, shot.points(shot.places)) >= _CLEAR))
    counted = sample(depth, shot.points(places)) >= _COUNTED
    real = counted & (paired >= 0)
    given, true = charges[real], shot.charges[paired[real]]
    agreement = given * true * (overall_sign(given, true) if relative else 1)
    events = ~np.isin(clear, paired), counted & ~real, agreement > 0, agreement < 0, agreement == 0
    missed, false, right, wrong, unsigned = (int(each.sum()) for each in events)
    withheld = int(np.isin(clear, paired[charges == 0]).sum())
    return Tally(1, len(clear), missed, false, right, wrong, unsigned, withheld, overlap)
