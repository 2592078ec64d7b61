"""How far a fit may be trusted: each vortex, each charge, and the field as a whole."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import fft
from scipy.special import expit

from bec_ray.phase.calibration import Calibration
from bec_ray.phase.flight.maps import Maps
from bec_ray.phase.flight.model import Problem, squared_wave_numbers
from bec_ray.phase.flight.search import Found, paired
from bec_ray.phase.flow.frame import sample

_OWN, _OTHER = 1, 2  # columns of `vortex_evidence`
_UNTRIED = 100.0  # the margin of a vortex that no trial removed


@dataclass(frozen=True)
class FlightCalibration(Calibration):
    """Logistic weights, which benchmarks/flight_calibrate.py fits on simulations of its own.

    Attributes:
        real, right: of `vortex_evidence`, for a vortex being there, and for its charge.
        fidelity: of `field_evidence`.
        most_misfit: beyond which a fit does not explain its shot.
        weights_sha256, scenes: the network that was calibrated, and the range of the scenes.
    """

    real: list[float]
    right: list[float]
    fidelity: list[float]
    most_misfit: float
    weights_sha256: str
    scenes: dict[str, Any]

    kind, path = "flight calibration", Path(__file__).with_name("flight.json")

    def chances(self, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each vortex's probability, and its charge's confidence."""
        # Where the network sees both signs alike, as for one centred vortex, nothing else decides.
        most = 2 * (evidence[:, _OWN] - evidence[:, _OTHER])
        return expit(evidence @ self.real), expit(np.minimum(evidence @ self.right, most).clip(0))


def misfit(found: Found) -> float:
    """The residual's power over the noise's, at the wave numbers where a flight shows the phase."""
    model = found.model
    predicted = Problem(model, found.state).image(found.state, model.pixel_axes)
    power = abs(fft.rfft2((model.image - predicted) * model.local_weights)) ** 2
    band = squared_wave_numbers(predicted.shape, model.pixel) * model.release.time < np.pi
    return float((power * model.spectral_weights)[band].mean() / (model.weights > 0).sum())


def _noise(found: Found) -> float:
    """Its logarithm, over a cell of the size √(ħt/m). What no fit explains counts too."""
    model = found.model
    return float(np.log((model.white + model.counting) * model.pixel**2 / model.release.time) + 4)


def vortex_evidence(found: Found, maps: Maps) -> np.ndarray:
    """(vortices, features): what the views, the trials and the place say of each."""
    vortices = found.state.vortices
    masses = maps.masses(vortices) + 0.01
    own, other = masses.mean(axis=0)
    votes = np.mean([paired(vortices, each, 2.5 * maps.step) >= 0 for each in found.lists], axis=0)
    apart = abs(vortices.places[:, None] - vortices.places) + 1e3 * np.eye(len(vortices))
    crowding = np.exp(-0.5 * (apart / (3 * maps.step)) ** 2)
    alike = vortices.charges[:, None] == vortices.charges
    sharp = maps.masses(vortices, 1.3).mean(axis=0)[0] + 0.01
    features = (
        *(1, np.log(own), np.log(other), np.log(sharp), np.log(masses[:, 0].min(axis=0)), votes),
        *((crowding * alike).sum(axis=1), (crowding * ~alike).sum(axis=1)),
        np.log1p(np.where(found.margins < np.inf, found.margins.clip(0, _UNTRIED - 2), _UNTRIED)),
        sample(maps.amplitude, maps.pixels(vortices.places)) ** 2,
        _noise(found),
    )
    return np.stack(np.broadcast_arrays(*features), axis=-1)


def field_evidence(
    found: Found, maps: Maps, chances: tuple[np.ndarray, np.ndarray], excess: float
) -> np.ndarray:
    """A wrong vortex spoils the phase the more, the deeper in the cloud it lies."""
    vortices, model = found.state.vortices, found.model
    depths = sample(maps.depths, maps.pixels(vortices.places))
    doubt = depths @ (1 - chances[0] + 4 * (1 - chances[1]))
    waves = np.mean(abs(found.state.waves[0]) ** 2) + 1e-6
    area = (model.amplitude**2).sum() * model.step**2 / model.release.time
    features = doubt + 0.01, maps.disagreement(vortices) + 0.01, waves, 1 + len(vortices), area
    return np.array([1, _noise(found), *np.log(features), np.log(excess)])
