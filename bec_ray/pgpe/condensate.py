"""A cold condensate on a periodic grid, in any trap: stationary states, motion and free flight.

The oscillator basis suits a warm gas in a round trap. A cold cloud, whose cores are far smaller
than it is, is cheaper on a grid. The field is scaled so that |ψ|² = gρ, in ħω:

    i ∂ψ/∂t = (1 − iγ) (−∇²/2 + V + |ψ|² − μ − Ω L_z) ψ,     C_nl = ∫ |ψ|²
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import fft


@dataclass(frozen=True, eq=False)
class Condensate:
    """A field `psi` and its trap `potential`, both (n, n) as [y, x], `step_x0` apart."""

    psi: np.ndarray
    potential: np.ndarray
    step_x0: float
    mu: float

    @classmethod
    def at_rest(
        cls, mu: float, *, aspect: float = 1.0, angle: float = 0.0, box: bool = False,
        omega: float = 0.0,
    ) -> Self:  # fmt: skip
        """A Thomas–Fermi cloud, swollen as by a rotation `omega`, on a grid that resolves cores.

        The trap's frequencies have the ratio `aspect` and the geometric mean 1, with the stiff
        axis at `angle`. A `box` has a flat floor, and a wall where that trap reaches μ.
        """
        reach = np.sqrt(2 * mu / (1 / aspect - omega**2)) + 2.4
        size = fft.next_fast_len(int(2 * reach * max(np.sqrt(mu), 3.5) * 1.15), real=True)
        step = 2 * reach / size
        x = (np.arange(size) - size // 2) * step
        turned = (x + 1j * x[:, None]) * np.exp(-1j * angle)
        potential = (aspect * turned.real**2 + turned.imag**2 / aspect) / 2
        if box:
            potential = 1.5 * mu * (1 + np.tanh((np.sqrt(potential / mu) - 1) * mu))
        density = np.maximum(mu - potential + omega**2 * abs(turned) ** 2 / 2, 0)
        return cls(np.sqrt(density).astype(np.complex64), potential.astype(np.float32), step, mu)

    @cached_property
    def x(self) -> np.ndarray:
        return ((np.arange(len(self.psi)) - len(self.psi) // 2) * self.step_x0).astype(np.float32)

    @cached_property
    def k(self) -> np.ndarray:
        return (2 * np.pi * fft.fftfreq(len(self.psi), self.step_x0)).astype(np.float32)

    @property
    def c_nl(self) -> float:
        return float((abs(self.psi) ** 2).sum() * self.step_x0**2)

    def imprinted(self, places: np.ndarray, charges: np.ndarray, core: float = 1.2) -> Self:
        """With vortices of charge ±1 at the complex `places`, x + iy.

        Each multiplies the density by r²/(r² + core ξ²), with ξ = 1/√μ.
        """
        psi = self.psi.astype(complex)
        for place, charge in zip(places, charges, strict=True):
            z = self.x + 1j * self.x[:, None] - place
            psi *= (z if charge > 0 else z.conj()) / np.sqrt(abs(z) ** 2 + core / self.mu)
        return replace(self, psi=psi.astype(np.complex64))

    def relaxed(self, omega: float = 0.0, iterations: int = 600) -> Self:
        """The nearest minimum of E − μN − ΩL_z, by preconditioned conjugate gradients."""
        x, k, trap = self.x, self.k, self.potential - np.float32(self.mu)
        along_x, along_y = k**2 / 2 + omega * x[:, None] * k, (k**2 / 2 + omega * -x[:, None] * k).T
        damp_k = 1 / (self.mu + (k**2 + k[:, None] ** 2) / 2)
        damp_x = 1 / np.sqrt(self.mu + np.maximum(trap, 0))

        def linear(f: np.ndarray) -> np.ndarray:
            rows = fft.ifft(along_x * fft.fft(f))
            return np.asarray(rows + fft.ifft(along_y * fft.fft(f, axis=0), axis=0) + trap * f)

        psi, direction = self.psi.copy(), np.zeros_like(self.psi)
        h_psi, before, size_before = linear(psi), direction, np.inf
        for _ in range(iterations):
            density = psi.real**2 + psi.imag**2
            gradient = h_psi + density * psi
            descent = damp_x * fft.ifft2(damp_k * fft.fft2(damp_x * gradient))
            size = float(np.vdot(gradient, descent).real)
            if size < 1e-11 * density.sum():
                break
            keep = max(0.0, (size - float(np.vdot(before, descent).real)) / size_before)
            direction, before, size_before = keep * direction - descent, gradient, size
            h_direction = linear(direction)
            # Along a line the energy is a quartic, so its minimum is a root of a cubic.
            p, q = (psi.conj() * direction).real, direction.real**2 + direction.imag**2
            curvature = np.vdot(direction, h_direction).real + np.vdot(density, q)
            slope = np.vdot(direction, gradient).real
            roots = np.roots(
                [np.vdot(q, q), 3 * np.vdot(p, q), curvature + 2 * np.vdot(p, p), slope]
            )
            length = float(min(roots[roots.imag == 0].real, key=abs))
            psi += length * direction
            h_psi += length * h_direction
        return replace(self, psi=psi)

    def evolved(self, duration: float, damping: float = 0.0) -> Self:
        """After `duration` in the trap at rest, with the damping γ."""
        return self._split_steps(duration, 1j + damping)

    def cooled(self, duration: float) -> Self:
        """After `duration` of imaginary time, which shapes fresh cores and hardly moves them."""
        return self._split_steps(duration, 1.0)

    def pinned(self, duration: float) -> Self:
        """After `duration` of imaginary time in which the phase is held, and so the vortices."""
        cloud, phase = self, np.exp(1j * np.angle(self.psi))
        steps = int(4 * self.mu * duration) + 1
        for _ in range(steps):
            cloud = replace(cloud, psi=abs(cloud.cooled(duration / steps).psi) * phase)
        return cloud

    def released(self, duration: float, axial: float) -> Self:
        """After free flight from a pancake trap whose axial frequency is `axial` ω.

        The coupling falls as 1/√(1 + axial² t²). In coordinates that expand as √(1 + t²), flight
        is motion in a round trap for a time arctan t. The phase of the expansion is left out.
        """
        trapped = replace(self, potential=(self.x**2 + self.x[:, None] ** 2) / 2)
        flown = trapped._split_steps(
            float(np.arctan(duration)), 1j, lambda time: 1 / np.hypot(1, axial * np.tan(time))
        )
        growth = float(np.hypot(1, duration))
        return replace(self, psi=flown.psi / growth, step_x0=self.step_x0 * growth)

    def _split_steps(
        self, duration: float, rate: complex, coupling: Callable[[float], float] = lambda _: 1.0
    ) -> Self:
        # Split steps are unstable once the grid's fastest wave turns by π in one of them.
        steps = int(duration * (float(self.k.max()) ** 2 + 2 * self.mu) / 2.8) + 1
        dt, trap = duration / steps, self.potential - np.float32(self.mu)
        half = np.exp(-rate * dt * (self.k**2 + self.k[:, None] ** 2) / 4).astype(np.complex64)
        whole, waves, factor = half**2, half * fft.fft2(self.psi), np.empty_like(self.psi)
        for step in range(steps):
            psi = fft.ifft2(waves, overwrite_x=True)
            energy = trap + float(coupling((step + 0.5) * dt)) * (psi.real**2 + psi.imag**2)
            turn, decay = -rate.imag * dt * energy, np.exp(-rate.real * dt * energy)
            factor.real, factor.imag = decay * np.cos(turn), decay * np.sin(turn)
            waves = fft.fft2(psi * factor, overwrite_x=True) * (whole if step < steps - 1 else half)
        return replace(self, psi=fft.ifft2(waves))
