"""Compiled kernels of the projected GPE, on amplitudes packed by `transform.pack`."""

import numpy as np
from numba import njit

from bec_ray.pgpe.transform import Transform, from_grid, mirror, scale, squared, to_grid

_FAST = {"contract", "nsz"}  # fused multiply-adds; NaNs still propagate, so a blow-up is seen


@njit(nogil=True, cache=True, fastmath=_FAST)
def cubic_term(t: Transform, blocks: np.ndarray, out: np.ndarray) -> None:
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
def runge_kutta(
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
            cubic_term(t, trial, cubic)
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
