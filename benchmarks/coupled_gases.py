"""Two tunnel-coupled 1D gases of ⁸⁷Rb as fields, from a stochastic GPE to absorption pictures.

    dψ± = −(i + γ) [(−ħ∂²/2m + V − μ + g|ψ±|²) ψ± − J ψ∓] dt + dW,    ⟨dW* dW⟩ = 2γT δ(z − z′) dt.

Lengths are in µm, times in ms, and energies are divided by ħ. Nothing here comes from
`bec_ray.sine_gordon` or `bec_ray.inference`, which `inference_gpe.py` tests against it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numba import njit
from torch import Tensor, fft

from bec_ray.imaging.forward import ForwardModel

HBAR_OVER_M, SCATTERING_UM, WAVELENGTH_UM = 0.73074, 5.313e-3, 0.780241
RADIAL = 2 * math.pi * 1.0  # ω⊥ of each well
COUPLING = 2 * RADIAL * SCATTERING_UM  # g
LENGTH_UM, POINTS = 144.0, 256  # the grid ends at 11 rad/ms, where a mode holds about one atom
Z = (torch.arange(POINTS) - (POINTS - 1) / 2) * LENGTH_UM / POINTS
KINETIC = HBAR_OVER_M / 2 * (2 * math.pi * fft.fftfreq(POINTS, LENGTH_UM / POINTS)) ** 2
STEP_MS, STEPS_PER_BATH, DAMPING = 0.08, 16, 0.008
_HALF_STEP, _WHOLE_STEP = ((-1j * part * STEP_MS * KINETIC).exp() for part in (0.5, 1))
PIXEL_UM, ROWS, COLUMNS, PICTURE_POINTS = 2.0, 35, 63, 96


@dataclass(frozen=True)
class Gases:
    """Q and λ_T set J and T for the nominal density of one gas at the centre."""

    q: float
    lambda_t_um: float
    density_per_um: float
    trap: str  # "box" or "harmonic"
    radius_um: float  # to the wall, or the Thomas–Fermi radius

    @property
    def temperature(self) -> float:
        return 2 * HBAR_OVER_M * self.density_per_um / self.lambda_t_um

    @property
    def tunnelling(self) -> float:
        return HBAR_OVER_M / 4 * (self.q / self.lambda_t_um) ** 2

    @property
    def potential(self) -> Tensor:
        """V − μ, level where there are no atoms."""
        shape = (Z / self.radius_um) ** (2 if self.trap == "harmonic" else 60)
        return COUPLING * self.density_per_um * (shape.clamp(max=2) - 1) - self.tunnelling

    def central_density(self, psi: Tensor) -> float:
        """The mean density at z = 0, from a parabola through the middle half of the gas."""
        middle = Z.abs() < self.radius_um / 2
        return float(np.polyfit(Z[middle] ** 2, psi.abs().square().mean((0, 1))[middle], 1)[1])


def thermal_fields(gases: Gases, runs: int, settle_ms: float, wait_ms: float) -> Iterator[Tensor]:
    """ψ± of independent runs, (runs, 2, points): after `settle_ms`, and then every `wait_ms`."""
    potential = gases.potential
    psi = (-potential / COUPLING).clamp(min=0).sqrt().expand(runs, 2, -1).to(torch.complex64)
    bath = DAMPING * STEP_MS * STEPS_PER_BATH
    spread = math.sqrt(2 * bath * gases.temperature * POINTS / LENGTH_UM)

    def force(psi: Tensor) -> Tensor:
        local = potential + COUPLING * (psi.real**2 + psi.imag**2)
        return gases.tunnelling * psi.flip(1) - fft.ifft(KINETIC * fft.fft(psi)) - local * psi

    time_ms = settle_ms
    while True:
        for _ in range(round(time_ms / (STEP_MS * STEPS_PER_BATH))):
            # Heun's step: Euler's would leave the gas several percent too hot.
            slope = bath * force(psi)
            guess = psi + slope + spread * torch.randn_like(psi)
            psi = guess + (bath * force(guess) - slope) / 2
            psi = _evolve(psi, potential, [COUPLING] * STEPS_PER_BATH, gases.tunnelling)
        yield psi
        time_ms = wait_ms


def release(psi: Tensor, tof_ms: float) -> Tensor:
    """The fields after a flight, during which g falls as 1/(1 + ω⊥²t²)."""
    times = torch.tensor([*(STEP_MS * np.arange(12)), tof_ms])
    couplings = COUPLING * (RADIAL * times).atan().diff() / (RADIAL * STEP_MS)
    psi = _evolve(psi, torch.zeros(POINTS), couplings.tolist(), 0.0)
    return fft.ifft(fft.fft(psi) * (-1j * KINETIC * (tof_ms - STEP_MS * len(couplings))).exp())


def photograph(
    psi: Tensor,
    tof_ms: float,
    separation_um: float,
    offset_rad: float,
    *,
    numerical_aperture: float,
    defocus_um: float,
    psf_um: float,
    photons: float,
) -> np.ndarray:
    """Absorption pictures (runs, rows, columns) of released gases, with counted atoms and photons.

    Across the gas, each is a Gaussian that has spread from its own well.
    """
    step, k = LENGTH_UM / PICTURE_POINTS, 2 * math.pi / WAVELENGTH_UM
    x = (torch.arange(PICTURE_POINTS) - (PICTURE_POINTS - 1) / 2) * step
    width = HBAR_OVER_M / RADIAL * (1 + 1j * RADIAL * tof_ms)
    first, second = ((-((x + way * separation_um / 2) ** 2) / (2 * width)).exp() for way in (-1, 1))
    norm = first.abs().square().sum() * step
    across = torch.stack([first.abs() ** 2, second.abs() ** 2, 2 * first * second.conj()]) / norm
    cross = psi[:, 0] * psi[:, 1].conj() * np.exp(1j * offset_rad)
    along = torch.stack([psi[:, 0].abs() ** 2, psi[:, 1].abs() ** 2, cross], dim=-1)
    onto = torch.sinc((x[:, None] - Z) / step) * PICTURE_POINTS / POINTS
    density = (onto.to(along) @ along @ across).real.clamp(min=0)
    columns, rows = ((torch.arange(n) - (n - 1) / 2) * PIXEL_UM for n in (COLUMNS, ROWS))
    model = ForwardModel(
        step,
        counted=1.0,
        cross_section=3 * WAVELENGTH_UM**2 / (2 * math.pi),
        alpha=1.8,
        aperture=k * numerical_aperture,
        defocus=defocus_um / k,
        blur=psf_um,
        axes=(columns, rows),
        pixel=PIXEL_UM,
        photons=photons,
    )
    return torch.cat([model.sample(part) for part in density.split(8)]).numpy()


def _evolve(psi: Tensor, potential: Tensor, couplings: list[float], tunnelling: float) -> Tensor:
    """One Strang step without the bath for each value of g."""
    waves, angles = fft.fft(psi).mul_(_HALF_STEP), STEP_MS * potential.numpy()
    for coupling in couplings:
        psi = fft.ifft(waves)
        _turn(psi.numpy(), angles, np.float32(STEP_MS * coupling), STEP_MS * tunnelling)
        waves = fft.fft(psi).mul_(_WHOLE_STEP)
    return fft.ifft(waves * _HALF_STEP.conj())


@njit(cache=True, fastmath=True, error_model="numpy")
def _turn(psi: np.ndarray, potential: np.ndarray, coupling: float, tunnelling: float) -> None:
    """Half of the tunnelling, the local phase, and the other half."""
    sine = np.float32(math.sin(tunnelling / 2))
    cosine = np.float32(math.cos(tunnelling / 2))
    parts = np.empty(
        4 * POINTS, np.float32
    )  # real and imaginary apart, so that the loop vectorises
    for run in range(len(psi)):
        first, second = psi[run, 0], psi[run, 1]
        for z in range(POINTS):
            parts[z], parts[z + POINTS] = first[z].real, first[z].imag
            parts[z + 2 * POINTS], parts[z + 3 * POINTS] = second[z].real, second[z].imag
        for z in range(POINTS):
            a, d = _rotate(parts[z], parts[z + 3 * POINTS], cosine, sine)
            c, b = _rotate(parts[z + 2 * POINTS], parts[z + POINTS], cosine, sine)
            a, b = _delay(a, b, potential[z] + coupling * (a * a + b * b))
            c, d = _delay(c, d, potential[z] + coupling * (c * c + d * d))
            parts[z], parts[z + 3 * POINTS] = _rotate(a, d, cosine, sine)
            parts[z + 2 * POINTS], parts[z + POINTS] = _rotate(c, b, cosine, sine)
        for z in range(POINTS):
            first[z] = complex(parts[z], parts[z + POINTS])
            second[z] = complex(parts[z + 2 * POINTS], parts[z + 3 * POINTS])


@njit(inline="always", error_model="numpy")
def _rotate(x: float, y: float, cosine: float, sine: float) -> tuple[float, float]:
    return cosine * x - sine * y, sine * x + cosine * y


@njit(inline="always", error_model="numpy")
def _delay(x: float, y: float, angle: float) -> tuple[float, float]:
    """(x + iy) exp(−i angle), by a Padé form of modulus 1 that vectorises where a sine does not."""
    one, square = np.float32(1), angle * angle
    real, imaginary = (
        one - square / np.float32(10),
        angle * (square / np.float32(120) - one / np.float32(2)),
    )
    scale = one / (real * real + imaginary * imaginary)
    return _rotate(
        x, y, (real * real - imaginary * imaginary) * scale, (real + real) * imaginary * scale
    )
