"""Bernoulli's balance over the whole cloud, for given charges.

    −∇²√ρ / (2√ρ) + |v|²/2 + ∂φ/∂t + V + gρ = 0

In a pattern that turns rigidly, ∂φ/∂t = −μ − Ω (r × v)_z. Otherwise each vortex moves with the
flow u_k at its core, and ∂φ/∂t = −μ − Σ s_k u_k·∇θ_k. The rest is linear in μ, g and the
coefficients of a harmonic V. So the image itself measures the trap, which tests the model.
"""

from dataclasses import dataclass

import numpy as np

from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.frame import smooth
from bec_ray.phase.flow.velocity import Flow, dot, swirl

_THIN = 0.12  # of the peak density; the balance is taken where there is more


@dataclass(frozen=True)
class Balance:
    """In oscillator units.

    Attributes:
        peak_energy: gρ at the envelope's peak.
        trap: the geometric mean of the squared frequencies that the image shows. It is 1 if the
            trap and the pixel size are as stated, and goes as the stated pixel size to the −4.
        aspect: the ratio of the trap's frequencies.
        stiffening: how far the pressure bends from gρ: the share that a term in ρ² has at the
            peak. It is negative for the column density of a 3D cloud, and positive for a thick one.
        misfit: the RMS imbalance, as a share of `peak_energy`, noise included.
    """

    peak_energy: float
    trap: float
    aspect: float
    stiffening: float
    misfit: float


def fit_balance(cores: Cores, flow: Flow, omega: float | None, pixel_x0: float) -> Balance:
    """`omega` is Ω of a rigid pattern in the frame's units, or None for free motion."""
    frame, peak = cores.frame, cores.peak
    envelope = np.maximum(cores.fine_envelope() / peak, 0.02)
    holes = cores.draw(cores.sizes, 0.0)
    density = (cores.envelope * holes + cores.residual / cores.depth) / peak
    velocity = flow.velocity(*(np.arange(length) for length in holes.shape[::-1]))
    r = frame.places - cores.centre
    known = _quantum_pressure(cores, envelope) + abs(velocity) ** 2 / 2
    if omega is None:
        for place, carried in zip(flow.places, flow.charges * flow.at_cores(), strict=True):
            known -= dot(swirl(frame.places - place), carried)
    else:
        known -= omega * dot(velocity, 1j * r)
    terms = [known, density, r.real**2 / 2, r.imag**2 / 2, r.real * r.imag, r.real, r.imag]
    terms += [np.ones_like(known), envelope * (envelope - 1)]
    # The weight `holes` tames the 1/r of a core, and smoothing lowers the noise of `density`.
    inside, stride, width = (
        cores.outline > _THIN * peak,
        int(cores.width + 0.5) or 1,
        1.5 * cores.width,
    )
    table = smooth(np.array(terms) * holes * inside, width)[:, ::stride, ::stride]
    table = table[:, inside[::stride, ::stride]].T / (2 * np.pi * width**2)
    others, trap = table[:, [0, 1, -1]], table[:, 2:-1]
    # What is left of each term, once a harmonic trap has taken all that it can.
    shares = np.linalg.lstsq(trap, others)[0]
    left = others - trap @ shares
    bent = np.linalg.lstsq(left[:, 1:], -left[:, 0])[0]
    # Sound is an imbalance too and would bias a fitted g, so in free motion the cores give g.
    energy = cores.healing**-2
    if omega is not None:
        energy = float(np.linalg.lstsq(left[:, 1:2], -left[:, 0])[0][0])
    xx, yy, xy = -(shares[:3, 0] + energy * shares[:3, 1])
    soft, stiff = np.maximum(np.linalg.eigvalsh([[xx, xy], [xy, yy]]) / pixel_x0**4, 1e-9)
    return Balance(
        peak_energy=float(energy) / pixel_x0**2,
        trap=float(np.sqrt(soft * stiff)),
        aspect=float(np.sqrt(stiff / soft)),
        stiffening=float(bent[1] / (abs(bent[0]) + 1e-300)),
        misfit=float(np.std(left[:, 0] + energy * left[:, 1]) / (abs(energy) + 1e-300)),
    )


def _quantum_pressure(cores: Cores, envelope: np.ndarray) -> np.ndarray:
    """−∇²a/(2a) for a = √envelope Π f_k, with each core's own part taken from its equation.

    A lone core obeys −∇²f/(2f) = (1 − f²)/ξ² − 1/(2r²), so no derivative of it is taken on pixels.
    """
    amplitude = np.sqrt(envelope)
    down, across = np.gradient(amplitude)
    pressure = -(np.gradient(down, axis=0) + np.gradient(across, axis=1)) / (2 * amplitude)
    slope = (across + 1j * down) / amplitude
    for place, size in zip(cores.places, cores.sizes, strict=True):
        offsets = cores.frame.places - place
        squared = offsets.real**2 + offsets.imag**2 + 1e-12
        # Berloff's Padé form of f², in t = 2r²/ξ².
        t = 2 * squared / size**2
        above, below = 0.3437 + 0.0286 * t, 1 + t * (0.3333 + 0.0286 * t)
        own = offsets / squared * (1 + t * (0.0286 / above - (0.3333 + 0.0572 * t) / below))
        pressure += (1 - t * above / below) / size**2 - 0.5 / squared - dot(own, slope)
        slope += own
    return np.asarray(pressure)
