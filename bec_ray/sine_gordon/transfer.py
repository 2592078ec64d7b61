"""The ground state of the transfer operator, which fixes every thermal property of the field.

With lengths in units of λ_T, the operator is K = −2 ∂²/∂φ² + V, with V = (Q²/4)(1 − cos φ).
"""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.linalg import eigh_tridiagonal

from bec_ray.core.errors import check_number
from bec_ray.sine_gordon.setting import MAX_Q

NODES = 512
PHASE = np.linspace(-np.pi, np.pi, NODES + 1)
DIFFUSION = 2.0  # D λ_T


@dataclass(frozen=True)
class GroundState:
    """Ψ₀ at the phases `phase`, from −π to π. Lengths are in units of λ_T."""

    q: float
    energy: float
    coherence: float  # ⟨cos φ⟩ of the ideal field
    phase: np.ndarray
    density: np.ndarray  # Ψ₀², the distribution of the phase, per radian
    drift: np.ndarray  # A = 2D ∂ ln Ψ₀/∂φ


def ground_state(q: float) -> GroundState:
    """Solve K Ψ₀ = E Ψ₀ for the coupling Q = λ_T / l_J.

    >>> round(ground_state(3.0).coherence, 4)
    0.6399
    """
    q = check_number("q", q, at_least=0, at_most=MAX_Q)
    # K is tridiagonal in the basis 1/√2, cos φ, cos 2φ, …; Ψ₀ spans about √Q of them.
    orders = np.arange(12 + math.ceil(5 * math.sqrt(q)))
    cosine = np.where(orders[:-1] == 0, math.sqrt(0.5), 0.5)
    energies, vectors = eigh_tridiagonal(
        2.0 * orders**2 + q**2 / 4, -(q**2) / 4 * cosine, select="i", select_range=(0, 0)
    )
    energy, series = float(energies[0]), vectors[:, 0]
    log_psi, slope = _integrate_riccati(q, energy, NODES // 2)
    density = np.exp(2 * (np.concatenate([log_psi, log_psi[-2::-1]]) - log_psi[-1]))
    return GroundState(
        q=q,
        energy=energy,
        coherence=float(2 * np.sum(cosine * series[:-1] * series[1:])),
        phase=PHASE,
        density=density / np.trapezoid(density, PHASE),
        drift=2 * DIFFUSION * np.concatenate([slope[:-1], [0.0], -slope[-2::-1]]),
    )


@njit(cache=True)
def _integrate_riccati(q: float, energy: float, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """ln Ψ₀ and u = ∂ ln Ψ₀/∂φ from −π to 0, by RK4 on u′ = (V − E)/2 − u².

    The Fourier series loses Ψ₀(±π) ≈ e^−Q to rounding. This never forms Ψ₀, and is stable
    because it runs the way in which Ψ₀ grows.
    """
    substeps = 2 + int(q / 8)
    h = math.pi / (nodes * substeps)
    log_psi, slope = np.zeros(nodes + 1), np.zeros(nodes + 1)
    total, u = 0.0, 0.0
    start = q * q / 4 - energy / 2
    for step in range(nodes * substeps):
        middle = q * q / 8 * (1 + math.cos((step + 0.5) * h)) - energy / 2
        end = q * q / 8 * (1 + math.cos((step + 1) * h)) - energy / 2
        k1 = start - u**2
        k2 = middle - (u + h / 2 * k1) ** 2
        k3 = middle - (u + h / 2 * k2) ** 2
        k4 = end - (u + h * k3) ** 2
        total += h * u + h * h / 6 * (k1 + k2 + k3)
        u += h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        start = end
        if (step + 1) % substeps == 0:
            log_psi[(step + 1) // substeps], slope[(step + 1) // substeps] = total, u
    return log_psi, slope
