"""How likely a vortex's charge is right, from what independent searches found at its place."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bec_ray.pgpe.basis import hermite_functions, hermite_slopes
from bec_ray.phase.calibration import Calibration
from bec_ray.phase.wave.noisy import NoisyFit


@dataclass(frozen=True)
class WaveCalibration(Calibration):
    """benchmarks/calibrate_wave.py fits the `weights`. The limits were chosen on training images.

    Attributes:
        weights: of a logistic regression on `evidence`.
        least_signal_to_noise: a top mode's occupation over the noise in the atoms of a unit area.
            Below it, independent searches agree on fields that are wrong.
        least_agreement, least_lifted_agreement: between searches, without and with hidden ripples.
            The lifted search goes on from searches that agree less.
        rough_misfit, worst_misfit: χ² per degree of freedom, of a rough field and of a refused one.
        unanimous, worst_unanimous_misfit: the worst misfit where the searches agree so well. With
            slightly misstated optics all of them may find the field, and it still fits badly.
        measured: the number of images behind the weights, and the range of each of their settings.
    """

    weights: list[float]
    least_signal_to_noise: float
    least_agreement: float
    least_lifted_agreement: float
    rough_misfit: float
    worst_misfit: float
    unanimous: float
    worst_unanimous_misfit: float
    measured: dict[str, Any]

    kind, path = "wave calibration", Path(__file__).with_name("calibration.json")

    def confidence(self, fit: NoisyFit, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.asarray(1 / (1 + np.exp(-evidence(fit, x, y) @ self.weights)))

    def refuses(self, fit: NoisyFit) -> bool:
        least = self.least_lifted_agreement if fit.blurred else self.least_agreement
        worst = self.worst_unanimous_misfit if fit.agreement > self.unanimous else self.worst_misfit
        return fit.agreement < least or fit.misfit > worst


def evidence(fit: NoisyFit, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """What is known about the vortices at (x, y) from the trap's centre: (vortices, 6)."""
    sign = np.sign(_handedness(fit.modes[None], x, y)[0])
    others, followers = (
        sign * _handedness(fields, x, y).mean(axis=0) for fields in (fit.replicas, fit.followers)
    )
    explained = np.exp(-3 * max(fit.misfit - 1, 0))
    terms = 1, others, followers, fit.agreement, explained, explained * fit.agreement**2 * others
    return np.stack(np.broadcast_arrays(*terms), axis=1)


def _handedness(fields: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """2 Im(∂ₓψ* ∂ᵧψ)/|∇ψ|², which is ±1 in a round core, and 0 where its sign turns."""
    count = fields.shape[-1]
    d_dx = (hermite_slopes(count, x) * (fields @ hermite_functions(count, y))).sum(axis=1)
    d_dy = (hermite_functions(count, x) * (fields @ hermite_slopes(count, y))).sum(axis=1)
    return np.asarray(2 * (d_dx.conj() * d_dy).imag / (abs(d_dx) ** 2 + abs(d_dy) ** 2))
