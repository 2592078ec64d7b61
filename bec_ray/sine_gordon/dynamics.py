"""Classical sine-Gordon dynamics on a lattice with free ends.

Time is measured as the distance τ = ct that sound travels, so that

    ∂²φ/∂τ² = ∂²φ/∂x² − sin φ / l_J²,
    H / k_B T = (λ_T/4) ∫ [(∂φ/∂τ)²/2 + (∂φ/∂x)²/2 + (1 − cos φ)/l_J²] dx.

Arrays are (points, shots) or (points,); lengths are in µm, and `mass` is 1/l_J = Q/λ_T.
"""

import math

import numpy as np
from numba import njit

from bec_ray.core.errors import InputError, check_number

COURANT = 0.25  # time step over lattice spacing; thermal fields fill even the shortest waves
_LANES = 16  # shots that advance together, so that a lattice stays in cache
# sin(2πr)/r as a polynomial in r², highest power first; good to single precision for |r| ≤ 1/2.
_SINE = tuple(
    np.polynomial.Chebyshev.interpolate(
        lambda r2: 2 * np.pi * np.sinc(2 * np.sqrt(r2)), 5, (0, 0.25)
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
)


def kink(position_um: np.ndarray, mass: float) -> np.ndarray:
    """The static soliton 4 arctan exp(x/l_J), which rises from 0 to 2π."""
    return np.pi + 4 * np.arctan(np.tanh(mass * position_um / 2))


def thermal_velocity(
    shape: tuple[int, ...],
    step_um: float,
    lambda_t_um: np.ndarray | float,
    rng: np.random.Generator,
) -> np.ndarray:
    """∂φ/∂τ in equilibrium: white noise of variance 4/(λ_T Δx), whatever the coupling."""
    spread = np.sqrt(4 / (np.asarray(lambda_t_um) * step_um)).astype(np.float32)
    return spread * rng.standard_normal(shape, np.float32)


def energy(phase: np.ndarray, velocity: np.ndarray, step_um: float, mass: float) -> np.ndarray:
    """Each shot's integral in H, in 1/µm. A kink at rest has 8/l_J."""
    phase, velocity = np.asarray(phase, float), np.asarray(velocity, float)
    on_site = velocity**2 / 2 + mass**2 * (1 - np.cos(phase))
    return step_um * on_site.sum(axis=0) + (np.diff(phase, axis=0) ** 2).sum(axis=0) / (2 * step_um)


def evolve(
    phase: np.ndarray,
    velocity: np.ndarray,
    *,
    step_um: float,
    mass: float,
    travel_um: np.ndarray | float,
    courant: float = COURANT,
) -> tuple[np.ndarray, np.ndarray]:
    """The phase and velocity after τ = `travel_um` (one value, or one per shot), by leapfrog.

    The scheme is symplectic and of second order, and works in single precision.
    """
    check_number("step_um", step_um, above=0)
    check_number("mass", mass, at_least=0, at_most=1 / step_um)
    check_number("courant", courant, above=0, at_most=0.8)
    if np.shape(phase) != np.shape(velocity):
        raise InputError(f"phase has shape {np.shape(phase)}, but velocity {np.shape(velocity)}.")
    state = np.stack([phase, velocity], dtype=np.float32).reshape(2, len(phase), -1)
    travel = np.broadcast_to(travel_um, state.shape[2])
    steps = math.ceil(np.abs(travel).max() / (courant * step_um))
    for first in range(0, len(travel) if steps else 0, _LANES):
        part = state[:, :, first : first + _LANES]
        padded, moving = np.concatenate([part[0, :1], part[0], part[0, -1:]]), part[1].copy()
        dt = np.tile(travel[first : first + _LANES] / steps, len(moving)).astype(np.float32)
        flat = padded.ravel()
        _leapfrog(flat, moving.ravel(), dt, part.shape[2], steps, 1 / step_um**2, float(mass**2))
        part[0], part[1] = flat.reshape(padded.shape)[1:-1], moving
    return state[0].reshape(np.shape(phase)), state[1].reshape(np.shape(phase))


@njit(cache=True, fastmath=True, inline="always")
def _sine(phase: np.float32) -> np.float32:
    """A sine that the compiler can vectorise, unlike the C library's."""
    turns = phase * np.float32(1 / (2 * math.pi))
    turns -= np.floor(turns + np.float32(0.5))
    square, total = turns * turns, np.float32(0)
    for coefficient in _SINE:
        total = total * square + np.float32(coefficient)
    return total * turns


@njit(cache=True, fastmath=True)
def _leapfrog(
    padded: np.ndarray,
    velocity: np.ndarray,
    dt: np.ndarray,
    lanes: int,
    steps: int,
    spring: float,
    well: float,
) -> None:
    """Advance flattened (points, lanes) arrays. `padded` has a ghost point beyond each end."""
    size = len(velocity)
    left, phase, right = padded[:size], padded[lanes : lanes + size], padded[2 * lanes :]
    for step in range(steps + 1):
        for lane in range(lanes):  # ghosts that copy their neighbours make the ends free
            left[lane], right[size - lanes + lane] = phase[lane], phase[size - lanes + lane]
        share = 0.5 if step == 0 or step == steps else 1.0
        pull, push = np.float32(share * spring), np.float32(share * well)
        for i in range(size):
            bend = (left[i] - phase[i]) + (right[i] - phase[i])
            velocity[i] += dt[i] * (pull * bend - push * _sine(phase[i]))
        if step < steps:
            for i in range(size):
                phase[i] += dt[i] * velocity[i]
