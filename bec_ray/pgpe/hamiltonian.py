"""The projected Gross–Pitaevskii operator (Hc)ₙ = εₙ cₙ + C_nl ∫ φₙ |ψ|² ψ, on one CPU thread."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from bec_ray.core.vectors import aligned_zeros
from bec_ray.pgpe.basis import hermite_functions, mode_energies, mode_mask, quadrature
from bec_ray.pgpe.transform import (
    Transform,
    from_grid,
    make_transform,
    mirror,
    pack,
    scale,
    squared,
    to_grid,
    unpack,
)

_FAST = {"contract", "nsz"}  # fused multiply-adds; NaNs still propagate, so a blow-up is seen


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
        _cubic_term(self._transform, pack(modes, self.dtype), cubic)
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
            _runge_kutta(self._transform, blocks, linear, coupling, steps, self._scratch)
            later[i] = unpack(blocks, self.count)
        return later

    def _flat(self, values: np.ndarray) -> np.ndarray:
        return pack(values, self.dtype).real.flatten()


@njit(nogil=True, cache=True, fastmath=_FAST)
def _cubic_term(t: Transform, blocks: np.ndarray, out: np.ndarray) -> None:
    """out = Fₙ = ∫ φₙ |ψ|² ψ, if each of t's functions includes the fourth root of the weights."""
    to_grid(t, blocks)
    g0, g1, g2, g3 = t.grid[0].ravel(), t.grid[1].ravel(), t.grid[2].ravel(), t.grid[3].ravel()
    for i in range(g0.size):
        a, b, c, d = mirror(g0[i], g1[i], g2[i], g3[i])
        g0[i], g1[i], g2[i], g3[i] = mirror(
            scale(squared(a), a), scale(squared(b), b), scale(squared(c), c), scale(squared(d), d)
        )
    from_grid(t, out)


@njit(nogil=True, cache=True, fastmath=_FAST)
def _runge_kutta(
    t: Transform,
    blocks: np.ndarray,
    linear: np.ndarray,
    coupling: np.ndarray,
    steps: int,
    scratch: np.ndarray,
) -> None:
    """Advance `blocks` by RK4 steps of length 1 of dc/dt = −i (linear c + coupling F).

    `linear` and `coupling` are flat and real, include the step, and are zero above the cutoff.
    `scratch` holds three arrays like `blocks`.
    """
    trial, cubic = scratch[0], scratch[1]
    c, y, f, total = blocks.ravel(), trial.ravel(), cubic.ravel(), scratch[2].ravel()
    reach = np.array([0.5, 0.5, 1.0], linear.dtype)
    weight = np.array([1 / 6, 1 / 3, 1 / 3, 1 / 6], linear.dtype)
    for i in range(c.size):
        y[i], total[i] = c[i], 0
    for _ in range(steps):
        for stage in range(4):
            _cubic_term(t, trial, cubic)
            share = weight[stage]
            if stage < 3:
                ahead = reach[stage]
                for i in range(c.size):
                    slope = _slope(linear[i], y[i], coupling[i], f[i])
                    total[i] += scale(share, slope)
                    y[i] = c[i] + scale(ahead, slope)
            else:
                for i in range(c.size):
                    slope = _slope(linear[i], y[i], coupling[i], f[i])
                    c[i] = y[i] = c[i] + (total[i] + scale(share, slope))
                    total[i] = 0


@njit(inline="always")
def _slope(linear: float, c: complex, coupling: float, cubic: complex) -> complex:
    h = scale(linear, c) + scale(coupling, cubic)
    return complex(h.imag, -h.real)
