"""The general fit's vortices, and how likely each one and its charge are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import ndimage
from scipy.special import expit

from bec_ray.core.vortices import (
    CLOUD_SHARE,
    LEAST_CONFIDENCE,
    find_vortices,
    places_of,
    vortex_table,
)
from bec_ray.phase.calibration import Calibration
from bec_ray.phase.wave.general import GeneralFit, kinship
from bec_ray.phase.wave.posterior import Posterior

_FINER = 2  # than the nodes is the grid on which zeros are found
_NEAR = 0.5  # nodes


class Zeros(NamedTuple):
    """Places in the frame, and the evidence (zeros, terms) that each is real and right."""

    places: np.ndarray
    charges: np.ndarray
    real: np.ndarray
    right: np.ndarray


@dataclass(frozen=True)
class GeneralCalibration(Calibration):
    """benchmarks/calibrate_general.py fits the weights, but not the limits.

    Attributes:
        real, right: the weights of logistic regressions on the evidence of `Zeros`.
        least_signed: the share of vortices with a charge, in a field that is given.
        worst_misfit, worst_unsettled_misfit: its χ² per node, if the teams agree and if not.
        least_margin: in nats, of a field at release over that of the conjugate.
        measured: the number of images behind the weights, and their kinds.
    """

    real: list[float]
    right: list[float]
    least_signed: float
    worst_misfit: float
    worst_unsettled_misfit: float
    least_margin: float
    measured: dict[str, Any]

    kind, path = "general wave calibration", Path(__file__).with_name("general.json")

    def refuses(self, fit: GeneralFit) -> bool:
        return fit.misfit > (self.worst_misfit if fit.settled else self.worst_unsettled_misfit)

    def table(self, zeros: Zeros, places: np.ndarray) -> pa.Table:
        """With the zeros at these `places`."""
        right = expit(zeros.right @ self.right).clip(0.5)
        charges = zeros.charges * (right >= LEAST_CONFIDENCE)
        return vortex_table(places.real, places.imag, charges, right, expit(zeros.real @ self.real))


def find_zeros(fit: GeneralFit) -> Zeros:
    posterior, best = fit.posterior, fit.best
    nodes, charges = _zeros(posterior, best.modes)

    def at(values: np.ndarray, places: np.ndarray) -> np.ndarray:
        return np.asarray(ndimage.map_coordinates(values, [places.imag, places.real], order=1))

    inside = (at(posterior.smooth, nodes) > CLOUD_SHARE) & (at(posterior.seen, nodes) > 0.1)
    nodes, charges = nodes[inside], charges[inside]
    down, across = posterior.axes
    y, x = down.nodes[0] + down.step * nodes.imag, across.nodes[0] + across.step * nodes.real
    d_dx = across.step * (down.functions(y) * (best.modes @ across.functions(x, True))).sum(0)
    d_dy = down.step * (down.functions(y, True) * (best.modes @ across.functions(x))).sum(0)
    # A zero moves easily, and is soon lost, where the field rises slowly in some direction.
    steep, flat = (
        np.log(abs(abs(d_dx + 1j * d_dy) + s * abs(d_dx - 1j * d_dy)) + 1e-3) for s in (1, -1)
    )
    noise, density = (
        np.log(at(values, nodes)) for values in (posterior.variance, posterior.smooth)
    )

    support, kin = [], []
    for other in fit.teams + fit.others:
        likeness = kinship(best.field, other.field)
        kin.append(at(likeness, nodes) * np.sign(likeness[posterior.bulk].sum()))
        apart = abs(nodes[:, None] - _zeros(posterior, other.modes)[0]).min(axis=1, initial=9)
        support.append(np.exp(-((apart / _NEAR) ** 2) / 2))
    teams, others = np.s_[: len(fit.teams)], np.s_[len(fit.teams) :]
    doubt, misfit = np.log(1.01 - fit.agreement), np.log(max(fit.misfit, 0.5))
    costs = ndimage.gaussian_filter(best.costs, 2.0)
    walls = np.log(
        (costs - 2 * np.median(costs[posterior.bulk]))[posterior.bulk].clip(0).mean() + 0.003
    )
    shared = 1, flat, steep, noise, density, doubt, misfit, walls
    real = (
        *shared,
        np.mean(support[teams], 0),
        np.mean(support[others], 0),
        abs(np.mean(kin[teams], 0)),
    )
    right = *shared, np.mean(kin[teams], 0), np.min(kin[teams], 0), np.mean(kin[others], 0)
    terms = (np.stack(np.broadcast_arrays(*each), axis=1) for each in (real, right))
    return Zeros(x + 1j * y, charges, *terms)


def _zeros(posterior: Posterior, modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Places in units of the nodes, and charges."""
    down, across = (
        axis.functions(np.linspace(axis.nodes[0], axis.nodes[-1], _FINER * (2 * axis.half - 1) + 1))
        for axis in posterior.axes
    )
    found = find_vortices(down.T @ modes @ across)
    return places_of(found) / _FINER, found["charge"].to_numpy()
