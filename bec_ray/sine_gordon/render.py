"""Interference pictures of two 1D gases after time of flight.

Each gas ψ± = √n exp(i(θ ± φ/2)) expands freely along its length z, under exp(−iħk²t/2m). Across,
the two overlap in a Gaussian envelope, which gives the picture

    exp(−(x − x₀)²/w²) [(|ψ₊|² + |ψ₋|²)/2 + C Re(ψ₊ ψ₋* exp(ik(x − x₀)))] + b,

blurred and binned along z. Without expansion or blur, a row is
A exp(…)(1 + C cos(k(x − x₀) + φ)) + b.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.fft

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError
from bec_ray.core.options import option
from bec_ray.core.units import HBAR, find_species
from bec_ray.sine_gordon.grid import Grid
from bec_ray.sine_gordon.phases import as_phases
from bec_ray.sine_gordon.sampler import (
    BLOCK,
    Fields,
    Shots,
    block_rng,
    check_request,
    collect,
    grid_for,
)
from bec_ray.sine_gordon.setting import Conditions, Setting


@dataclass(frozen=True, kw_only=True)
class Camera(Config):
    """The flight and the picture. Widths and contrast are as the camera sees them, after blur."""

    columns: int = option(71, at_least=1, at_most=8192)
    period_um: float = option(25.0, above=0)
    width_um: float = option(36.0, above=0)  # w, where the envelope has fallen to 1/e
    offset_um: float = option(0.0)  # of the envelope's centre from the middle of the picture
    contrast: float = option(0.8, at_least=0, at_most=1)  # where the phase is flat
    tof_ms: float = option(15.6, at_least=0)
    species: str = "Rb87"
    # The rest are fractions of the envelope's peak, at the centre of the median shot.
    background: float = option(0.0)
    noise: float = option(0.05, at_least=0)  # σ in each pixel, from the probe light and read-out
    peak_counts: float | None = option(None, above=0, at_most=1e12)  # there, for counting noise

    def __post_init__(self) -> None:
        super().__post_init__()
        find_species(self.species)

    @property
    def spread_um(self) -> float:
        """√(ħt/m), the length over which the flight mixes the field along the gas."""
        return 1e6 * math.sqrt(HBAR * 1e-3 * self.tof_ms / find_species(self.species).mass_kg)


def render_fringes(
    phases: np.ndarray,
    *,
    pixel_um: float,
    psf_um: float | None = None,
    camera: Camera = Camera(),
    seed: int = 0,
) -> np.ndarray:
    """Pictures (shots, pixels, columns) of gases with these phases, one row for each pixel.

    The phases are those in the trap, joined by straight lines and held level beyond the ends. The
    density is uniform and the common phase flat. One shot of shape (pixels,) gives one picture.

    >>> render_fringes(np.zeros(35), pixel_um=2.0).shape
    (35, 71)
    """
    shots = as_phases(phases)
    if np.isnan(shots).any():
        raise InputError("phases has missing values, which cannot be drawn. Fill or crop them.")
    pixels = Conditions(pixels=shots.shape[1], pixel_um=pixel_um, psf_um=psf_um).pixels
    check_request(len(shots), seed, pixels * camera.columns)
    grid = Grid.covering(pixels, pixel_um, psf_um, *flight_needs(camera, pixel_um))
    at = np.clip(grid.position_um / pixel_um, 0, pixels - 1)
    below, part = at.astype(int), (at % 1)[:, None]
    pictures = np.empty((len(shots), pixels, camera.columns), np.float32)
    for first in range(0, len(shots), BLOCK):
        block = shots[first : first + BLOCK].T
        fine = block[below] * (1 - part) + block[np.minimum(below + 1, pixels - 1)] * part
        rng = block_rng(seed, 0, first // BLOCK)
        pictures[first : first + BLOCK] = _expose(fine, 0.0, 1.0, grid, camera, rng)
    return pictures[0] if np.ndim(phases) == 1 else pictures


def simulate_pictures(
    setting: Setting,
    shots: int,
    seed: int = 0,
    *,
    camera: Camera = Camera(),
) -> tuple[np.ndarray, Shots]:
    """The whole chain: pictures (shots, pixels, columns), and the shots behind them.

    The gases carry a thermal common phase θ, of variance z/λ_T, which the flight turns into
    density ripples. Blur acts on the picture, as in a real camera; the phases in `Shots` are what
    the simpler model, which blurs the phase itself, makes of the same fields.

    >>> pictures, truth = simulate_pictures(Setting(q=3.0), 10)
    >>> pictures.shape, truth.phase.shape
    ((10, 35, 71), (10, 35))
    """
    check_request(shots, seed, setting.pixels * camera.columns)
    grid = grid_for(setting, *flight_needs(camera, setting.pixel_um))
    pictures = np.empty((shots, setting.pixels, camera.columns), np.float32)

    def expose(fields: Fields, rows: slice, rng: np.random.Generator) -> None:
        kept, profile = slice(rows.stop - rows.start), fields.profile[:, None]
        common = common_phase(grid.step_um / (fields.lambda_t_um * profile), rng)
        density = fields.density[kept] * profile
        pictures[rows] = _expose(fields.phase[:, kept], common[:, kept], density, grid, camera, rng)

    return pictures, collect(setting, grid, shots, seed, also=expose)


def flight_needs(camera: Camera, pixel_um: float) -> tuple[float, float]:
    """The longest grid step that resolves the flight, and how far atoms come from, in µm."""
    return (camera.spread_um / 6, 8 * camera.spread_um) if camera.tof_ms else (pixel_um, 0.0)


def common_phase(variance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """θ as (points, shots), given the variance of each of its steps: their length over λ_T."""
    return np.cumsum(np.sqrt(variance) * rng.standard_normal(variance.shape, np.float32), axis=0)


def fly(
    relative: np.ndarray,
    common: np.ndarray | float,
    density: np.ndarray | float,
    grid: Grid,
    camera: Camera,
) -> np.ndarray:
    """ψ₊ and ψ₋ after the flight, (2, points or more, shots), from fields of (points, shots)."""
    size = scipy.fft.next_fast_len(grid.points, real=True) if camera.tof_ms else grid.points
    gases = np.empty((2, size, relative.shape[1]), np.complex64)
    amplitude = np.sqrt(density, dtype=np.float32)
    for gas, way in zip(gases[:, : grid.points], (0.5, -0.5), strict=True):
        angle = np.asarray(common + way * relative, np.float32)
        gas.real, gas.imag = amplitude * np.cos(angle), amplitude * np.sin(angle)
    if not camera.tof_ms:
        return gases
    # Cosine modes mirror the gas at its ends; a periodic one would have a step to diffract.
    gases[:, grid.points :] = gases[:, grid.points - 1 :: -1][:, : size - grid.points]
    wavenumber = np.pi * np.arange(size)[:, None] / (size * grid.step_um)
    waves = scipy.fft.dct(gases.view(np.float32), axis=1, overwrite_x=True).view(np.complex64)
    waves *= np.exp(-0.5j * (wavenumber * camera.spread_um) ** 2).astype(np.complex64)
    return np.asarray(scipy.fft.idct(waves.view(np.float32), axis=1, overwrite_x=True)).view("c8")


def _expose(
    relative: np.ndarray,
    common: np.ndarray | float,
    density: np.ndarray | float,
    grid: Grid,
    camera: Camera,
    rng: np.random.Generator,
) -> np.ndarray:
    """Fields of shape (points, shots) to pictures of shape (shots, pixels, columns)."""
    gases = fly(relative, common, density, grid, camera)
    cross = camera.contrast * gases[0] * gases[1].conj()
    parts = (np.abs(gases) ** 2).mean(axis=0), cross.real, cross.imag
    x_um = (np.arange(camera.columns) - (camera.columns - 1) / 2) * grid.pixel_um - camera.offset_um
    angle = 2 * np.pi * x_um / camera.period_um
    across = np.exp(-((x_um / camera.width_um) ** 2)) * [
        np.ones_like(angle),
        np.cos(angle),
        -np.sin(angle),
    ]
    pictures = np.stack([grid.image(part) for part in parts], axis=-1) @ across.astype(np.float32)
    # Two streams, so that a shot's noise does not depend on how many shots follow it.
    counting, reading = rng.spawn(2)
    if camera.peak_counts is not None:
        pictures = counting.poisson(camera.peak_counts * pictures.clip(0)) / camera.peak_counts
    return (
        pictures
        + camera.background
        + camera.noise * reading.standard_normal(pictures.shape, np.float32)
    )
