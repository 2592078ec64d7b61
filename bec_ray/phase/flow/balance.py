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


class Terms:
    """The terms of the balance for one flow, smoothed over the cloud, at a coarse set of points.

    `omega` is Ω of a rigid pattern in the frame's units, or None for free motion.

    Attributes:
        weight: (rows, columns). It tames the 1/r of a core, and is 0 outside the cloud.
        width, stride: of the smoothing, which lowers the noise, and of the points; in pixels.
        left: (points, 3): the flow's energy, the density and the stiffening, less all that a
            harmonic trap can take of them.
        shares: (6, 3): what the trap took, as the coefficients of x²/2, y²/2, xy, x, y and 1.
        energy: gρ at the peak, in the frame's units.
    """

    def __init__(self, cores: Cores, flow: Flow, omega: float | None) -> None:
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
        terms = [known, density, envelope * (envelope - 1), r.real**2 / 2, r.imag**2 / 2]
        terms += [r.real * r.imag, r.real, r.imag, np.ones_like(known)]
        self.weight = holes * (cores.outline > _THIN * peak)
        self.width, self.stride = 1.5 * cores.width, int(cores.width + 0.5) or 1
        self._inside = self.thinned(cores.outline > _THIN * peak)
        table = self.at_points(gaussian_mean(np.array(terms) * self.weight, self.width)).T
        self._trap = table[:, 3:]
        self.shares = np.linalg.lstsq(self._trap, table[:, :3])[0]
        self.left = table[:, :3] - self._trap @ self.shares
        # Sound is an imbalance too and would bias a fitted g, so in free motion the cores give g.
        self.energy = cores.healing**-2
        if omega is not None:
            self.energy = float(np.linalg.lstsq(self.left[:, 1:2], -self.left[:, 0])[0][0])

    @property
    def imbalance(self) -> np.ndarray:
        return np.asarray(self.left[:, 0] + self.energy * self.left[:, 1])

    def thinned(self, values: np.ndarray) -> np.ndarray:
        return values[..., :: self.stride, :: self.stride]

    def at_points(self, values: np.ndarray) -> np.ndarray:
        """(..., points), from (..., rows, columns)."""
        return np.asarray(self.thinned(values)[..., self._inside])

    def unabsorbed(self, changes: np.ndarray) -> np.ndarray:
        """What a fitted trap and g leave of smooth, `thinned` energies: (changes, points)."""
        changes = gaussian_mean(changes * self.thinned(self.weight), self.width / self.stride)
        changes = changes[:, self._inside]
        fitted = np.linalg.qr(np.column_stack([self._trap, self.left[:, 1]]))[0]
        return np.asarray(changes - changes @ fitted @ fitted.T)

    def balance(self, pixel_x0: float) -> Balance:
        bent = np.linalg.lstsq(self.left[:, 1:], -self.left[:, 0])[0]
        xx, yy, xy = -(self.shares[:3, 0] + self.energy * self.shares[:3, 1])
        soft, stiff = np.maximum(np.linalg.eigvalsh([[xx, xy], [xy, yy]]) / pixel_x0**4, 1e-9)
        return Balance(
            peak_energy=self.energy / pixel_x0**2,
            trap=float(np.sqrt(soft * stiff)),
            aspect=float(np.sqrt(stiff / soft)),
            stiffening=float(bent[1] / (abs(bent[0]) + 1e-300)),
            misfit=float(np.std(self.imbalance) / (abs(self.energy) + 1e-300)),
        )


def gaussian_mean(values: np.ndarray, width: float) -> np.ndarray:
    return np.asarray(smooth(values, width) / (2 * np.pi * width**2))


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
