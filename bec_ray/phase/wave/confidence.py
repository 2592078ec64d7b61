"""How likely a vortex's charge is right, from what independent searches found at its place."""

import numpy as np

from bec_ray.pgpe.basis import hermite_functions, hermite_slopes
from bec_ray.phase.wave.noisy import NoisyFit

# A logistic regression on `evidence`, which benchmarks/calibrate_wave.py fits.
WEIGHTS = np.array([1.14, 2.15, 2.85, 0.02, 2.09, 1.18])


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


def confidence(fit: NoisyFit, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-evidence(fit, x, y) @ WEIGHTS)))
