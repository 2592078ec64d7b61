"""How far a fit may be trusted: each vortex, each charge, and the field as a whole."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import fft
from scipy.special import expit

from bec_ray.phase.calibration import Calibration, logistic
from bec_ray.phase.flight.maps import Maps, Vortices, paired
from bec_ray.phase.flight.model import Problem, squared_wave_numbers
from bec_ray.phase.flight.search import SAME, Found
from bec_ray.phase.flow.frame import sample

_OWN, _OTHER = 1, 2  # columns of `Clues.vortices`
_NAT = 4.0  # of the fit's nats make one of true odds, roughly
_LEAST_MISFIT = 0.3  # as low as it was ever calibrated for
_SPOILT = 0.65  # the fidelity below which a field counts as wrong


@dataclass(frozen=True, eq=False)
class Clues:
    """What a fit says about itself.

    Attributes:
        vortices: (vortices, features), from the views, the trials and the place.
        depths: how much of the phase depends on each vortex.
        field: the features of the whole.
        misfit: the residual's power over the noise's, where a flight shows the phase.
    """

    vortices: np.ndarray
    depths: np.ndarray
    field: np.ndarray
    misfit: float

    @classmethod
    def of(cls, found: Found, maps: Maps) -> Self:
        model, vortices, misfit = found.model, found.vortices, _misfit(found)
        # Over a cell of the size √(ħt/m). What no fit explains counts too.
        noise = math.log((model.white + model.counting) * model.pixel**2 / model.release.time) + 4
        risk = sum((1 - each.overlap) * expit(-each.nats / _NAT) for each in found.rivals)
        waves = np.mean(abs(found.state.waves[0]) ** 2) + 1e-6
        area = (model.amplitude**2).sum() * model.step**2 / model.release.time
        sizes = risk + 0.02, waves, (1 + len(vortices)) / area, misfit
        return cls(
            _of_vortices(found, maps, noise, math.log(misfit)),
            sample(maps.depths, maps.pixels(vortices.places)),
            np.array([1, noise, *np.log(sizes), maps.disagreement(vortices)]),
            misfit,
        )


@dataclass(frozen=True, eq=False)
class Outcome:
    """The `clues` of a simulated shot, whether each vortex was `real` and its charge `right`, and
    the field's `fidelity`."""

    clues: Clues
    real: np.ndarray
    right: np.ndarray
    fidelity: float


@dataclass(frozen=True)
class FlightCalibration(Calibration):
    """Logistic weights, which benchmarks/flight_calibrate.py fits on simulations of its own.

    One wrong vortex spoils the whole phase, so a fidelity is near 0 or near its limit. That is why
    a field has two figures.

    Attributes:
        real, right: for a vortex being there, and for its charge.
        sound, fidelity: for a field not being spoilt, and for its fidelity if it is not.
        most_misfit: beyond which a fit does not explain its shot.
        weights_sha256, scenes: the network that was calibrated, and the range of the scenes.
    """

    real: list[float]
    right: list[float]
    sound: list[float]
    fidelity: list[float]
    most_misfit: float
    weights_sha256: str
    scenes: dict[str, Any]

    kind, path = "flight calibration", Path(__file__).with_name("flight.json")

    def chances(self, clues: Clues) -> tuple[np.ndarray, np.ndarray]:
        """Each vortex's probability, and its charge's confidence."""
        each = clues.vortices
        # Where the network sees both signs alike, as for one centred vortex, nothing else decides.
        most = 2 * (each[:, _OWN] - each[:, _OTHER])
        return expit(each @ self.real), expit(np.minimum(each @ self.right, most).clip(0))

    def of_field(self, clues: Clues) -> tuple[float, float]:
        """The probability that no wrong vortex spoils the field, and its fidelity in that case."""
        features = self._of_field(clues)
        return float(expit(features @ self.sound)), float(expit(features @ self.fidelity))

    def _of_field(self, clues: Clues) -> np.ndarray:
        """The chance of no error falls exponentially with the errors that are expected."""
        real, right = self.chances(clues)
        return np.r_[clues.field, clues.depths @ (1 - real + 4 * (1 - right))]

    def refitted(self, outcomes: Sequence[Outcome], held: float) -> Self:
        """For these shots. A squared change of a weight costs `held` nats."""
        each = np.concatenate([shot.clues.vortices for shot in outcomes])
        real = np.concatenate([shot.real for shot in outcomes])
        right = np.concatenate([shot.right for shot in outcomes])
        misfits = np.log([shot.clues.misfit for shot in outcomes])
        new = replace(
            self,
            real=logistic(each, real, self.real, held),
            right=logistic(each[real], right[real], self.right, held),
            most_misfit=max(
                self.most_misfit, round(math.exp(misfits.mean() + 3.5 * misfits.std()), 3)
            ),
        )
        whole = np.array([new._of_field(shot.clues) for shot in outcomes])
        fidelity = np.array([shot.fidelity for shot in outcomes])
        sound = fidelity > _SPOILT
        return replace(
            new,
            sound=logistic(whole, sound, self.sound, held),
            fidelity=logistic(whole[sound], fidelity[sound], self.fidelity, held / 10),
        )


def _misfit(found: Found) -> float:
    model = found.model
    residual = model.image - Problem(model, found.state).image(found.state, model.pixel_axes)
    residual *= model.weights > 0
    power = (fft.rfft2(residual).conj() * fft.rfft2(model.weighed(residual))).real
    band = squared_wave_numbers(residual.shape, model.pixel) * model.release.time < np.pi
    return max(float(power[band].mean() / (model.weights > 0).sum()), _LEAST_MISFIT)


def _of_vortices(found: Found, maps: Maps, *of_shot: float) -> np.ndarray:
    vortices, reach = found.vortices, SAME * maps.step
    masses = maps.masses(vortices) + 0.01
    own, other = masses.mean(axis=0)
    sharp = maps.masses(vortices, 1.3).mean(axis=0)[0] + 0.01
    votes = np.mean([paired(vortices, each, reach) >= 0 for each in found.lists], axis=0)
    apart = abs(vortices.places[:, None] - vortices.places) + 1e3 * np.eye(len(vortices))
    crowding = np.exp(-0.5 * (apart / (3 * maps.step)) ** 2)
    alike = vortices.charges[:, None] == vortices.charges
    # The odds of the trials in which each vortex took the other sign, and in which it vanished.
    odds = np.full((2, len(vortices)), 0.01)
    for rival in found.rivals:
        gone, added = rival.change.gone, rival.change.added
        flipped = paired(vortices, Vortices(added.places, -added.charges), reach) >= 0
        doubted = (paired(vortices, gone, reach) >= 0) & [flipped, ~flipped]
        odds += doubted * math.exp(-rival.nats / _NAT)
    features = (
        *(1, np.log(own), np.log(other), *-np.log(odds)),
        *(np.log(sharp), np.log(masses[:, 0].min(axis=0)), votes),
        *((crowding * alike).sum(axis=1), (crowding * ~alike).sum(axis=1)),
        sample(maps.amplitude, maps.pixels(vortices.places)) ** 2,
        *of_shot,
    )
    return np.stack(np.broadcast_arrays(*features), axis=-1)
