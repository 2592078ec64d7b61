"""The projected Gross–Pitaevskii operator (Hc)ₙ = εₙ cₙ + C_nl ∫ φₙ |ψ|² ψ, on one CPU thread."""

from functools import cache
from typing import NamedTuple

import numpy as np

from bec_ray.core.vectors import aligned_zeros
from bec_ray.pgpe.basis import hermite_functions, mode_energies, mode_mask, quadrature
from bec_ray.pgpe.kernels import cubic_term, runge_kutta
from bec_ray.pgpe.transform import make_transform, pack, unpack


@cache
def quartic_basis(count: int) -> np.ndarray:
    """wᵢ^¼ φₙ(xᵢ), shape (M, 2M): summing a product of four rows gives its exact integral."""
    nodes, weights = quadrature(2 * count)
    return hermite_functions(count, nodes) * weights**0.25


class Moments(NamedTuple):
    """Averages in one state. All but the norm are per atom, in units of ħω."""

    norm: float
    energy: float
    chemical_potential: float  # μ = ⟨H⟩
    spread: float  # the standard deviation of H, which is 0 in a stationary state


class Hamiltonian:
    """The operator for one coupling, cutoff and precision. Each thread needs its own."""

    def __init__(self, c_nl: float, e_cut: int, dtype: type | np.dtype = np.complex128) -> None:
        self.count, self.dtype = e_cut - 1, np.dtype(dtype)
        self.mask = mode_mask(e_cut)
        self.energies, self.coupling = mode_energies(e_cut) * self.mask, c_nl * self.mask
        self._transform = make_transform(quartic_basis(self.count)[:, self.count :], self.dtype)
        self._scratch = aligned_zeros((3, *pack(self.mask, self.dtype).shape), self.dtype)

    def apply(self, modes: np.ndarray) -> np.ndarray:
        """Hc for one state, shape (M, M)."""
        cubic = self._scratch[1]
        cubic_term(self._transform, pack(modes, self.dtype), cubic)
        applied: np.ndarray = self.energies * modes + self.coupling * unpack(cubic, self.count)
        return applied

    def moments(self, modes: np.ndarray) -> Moments:
        modes = modes.astype(self.dtype)
        applied, norm = self.apply(modes), np.vdot(modes, modes).real
        mu = np.vdot(modes, applied).real / norm
        oscillator = np.vdot(modes, self.energies * modes).real / norm
        spread = np.linalg.norm(applied - mu * modes) / np.sqrt(norm)
        return Moments(float(norm), float(oscillator + mu) / 2, float(mu), float(spread))

    def advance(self, modes: np.ndarray, shifts: np.ndarray, step: float, steps: int) -> np.ndarray:
        """RK4 steps of i dc/dt = (H − shift) c, for modes (batch, M, M) and shifts (batch,)."""
        later = np.empty_like(modes)
        for i, shift in enumerate(shifts):
            blocks = pack(modes[i], self.dtype)
            linear = self._flat(step * (self.energies - shift * self.mask))
            coupling = self._flat(step * self.coupling)
            runge_kutta(self._transform, blocks, linear, coupling, steps, self._scratch)
            later[i] = unpack(blocks, self.count)
        return later

    def _flat(self, values: np.ndarray) -> np.ndarray:
        return pack(values, self.dtype).real.flatten()
