"""Simulated thermal shots as a smooth function of the fit's parameters.

A `Simulator` keeps its grid and its random numbers, so the difference between two nearby
parameter vectors is nearly free of sampling noise.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import scipy.fft
from scipy.special import ndtr

from bec_ray.core.units import find_species, pupil_blur_um
from bec_ray.inference.summaries import within
from bec_ray.latent.shots import LONGEST_GAP, bridge_gaps
from bec_ray.sine_gordon.grid import Grid
from bec_ray.sine_gordon.lattice import density_profile, draw_lattice
from bec_ray.sine_gordon.render import Camera, fly
from bec_ray.sine_gordon.sampler import block_rng

# The entries of a parameter vector. Those that need a new flight come last.
NOISE = 0  # ln of the noise in a pixel's phase, dither included
COUNTING = 1  # the spectral density of the atoms' shot noise in the phase before the blur, in µm
OPACITY = 2  # how far the shadow falls short of following a ripple of the density
BLUR = 3  # σ², in µm²
BLUR_ORDER = 4  # ln p, for the blur's transfer exp(−(σ²k²/2)^p): a lens's has a flat top
FLIGHT = 5  # ln of the time, in ms
DROP = 6  # −ln of the density at the picture's ends, over that at its centre
SCATTER = 7  # the variance of ln λ_T between shots
SHAPE = 8  # 1/(1 + k²l_J²), from 0 without coupling to 1
LEVEL = 9  # ln(S(k) + the noise's spectral density)
STATE = [SHAPE, LEVEL]
LAMBDA_T_UM = (4.0, 200.0)  # the range in which a fit is believed
# Noise added to the data. It hides the finest detail of the imaging, which no model has right.
DITHER_RAD = 0.04
_FIRST_STREAM = 2**20  # beyond any scan's, so that simulated data never meets its own noise
# The fringes take a part of the pupil that is not known, which rounds its edge along the gas.
_PUPIL_EDGE, _PUPIL_ROUNDING = 0.96, 0.06
_SURE_FRINGE = 6.0  # in standard errors: no fit is taken to lose a stronger one


@dataclass(frozen=True)
class Spectrum:
    """Converts between (Q, λ_T) and (shape, level), at a wavenumber that the imaging resolves.

    Where the blur hides l_J = λ_T/Q, the shots fix only Q²/λ_T, and the states that fit lie on a
    curve. It is straight in the level and the shape of the harmonic spectrum
    S(k) = 4/(λ_T (k² + 1/l_J²)), in which an ensemble's summaries are nearly linear.
    """

    per_um: float  # k
    noise_um: float

    @property
    def least_level(self) -> float:
        """Below it the gas's own fluctuations are lost in the noise, and Q has no upper bound."""
        return math.log(1.25 * self.noise_um)

    def of(self, q: float, lambda_t_um: float) -> tuple[float, float]:
        total = self.per_um**2 + (q / lambda_t_um) ** 2
        return 1 - self.per_um**2 / total, math.log(4 / (lambda_t_um * total) + self.noise_um)

    def scales(self, shape: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Q, and λ_T in µm."""
        lambda_t_um = 4 * (1 - shape) / (self.per_um**2 * (np.exp(level) - self.noise_um))
        return lambda_t_um * self.per_um * np.sqrt(shape / (1 - shape)), lambda_t_um

    def state(self, parameters: np.ndarray) -> tuple[float, float]:
        q, lambda_t_um = self.scales(*parameters[STATE])
        return float(q), float(lambda_t_um)

    def shape_step(self, parameters: np.ndarray) -> float:
        """A change that is small at any coupling: 1 in Q² where Q is low, and 12% where high."""
        (q, lambda_t_um), rest = self.state(parameters), 1 - parameters[SHAPE]
        return float(
            min((rest / (lambda_t_um * self.per_um)) ** 2 * math.hypot(1, q**2 / 4), rest / 4)
        )


@dataclass(frozen=True)
class Imaging:
    """With `flight`, the gases expand and their picture is blurred; without, the phase itself."""

    pixels: int
    pixel_um: float
    flight: bool
    species: str
    numerical_aperture: float | None = None
    defocus_um: float = 0.0
    faint_share: float = 0.0  # of the rows, which have no phase

    @property
    def light_per_um(self) -> float:
        return 2 * math.pi / find_species(self.species).wavelength_um

    @property
    def pupil_um(self) -> float:
        return pupil_blur_um(self.numerical_aperture, self.species)

    def camera(self, parameters: np.ndarray) -> Camera:
        return Camera(tof_ms=math.exp(parameters[FLIGHT]), species=self.species)

    def grid(self, parameters: np.ndarray, lambda_t_um: float) -> Grid:
        step_um, reach_um = lambda_t_um / 20, 4 * self.pupil_um
        if self.flight:
            spread_um = self.camera(parameters).spread_um
            step_um = min(step_um, max(spread_um / 3, self.pixel_um / 8))
            reach_um = max(reach_um, 4 * spread_um)
        blur_um = math.sqrt(max(parameters[BLUR] + self.pupil_um**2, self.pixel_um**2 / 4))
        return Grid.covering(self.pixels, self.pixel_um, blur_um, step_um, reach_um)

    def blur_matrix(self, grid: Grid, blur_um2: float, log_order: float) -> np.ndarray:
        """(pixels, points): a weak shadow's way through the pupil, the blur and the pixels.

        The average over a grid cell cancels the excess short-range noise of a random walk that is
        known only at the grid's points.
        """
        k = 2 * np.pi * scipy.fft.rfftfreq(2 * grid.points, grid.step_um)
        transfer = np.exp(-((blur_um2 * k**2 / 2) ** math.exp(log_order)))
        for width_um in (self.pixel_um, grid.step_um):
            transfer *= np.sinc(k * width_um / (2 * np.pi))
        if self.numerical_aperture:
            share = k / (self.light_per_um * self.numerical_aperture)
            transfer *= ndtr((_PUPIL_EDGE - share) / _PUPIL_ROUNDING)
            transfer *= np.cos(self.defocus_um / self.light_per_um * k**2 / 2)
        kernel = scipy.fft.irfft(transfer).astype(np.float32)
        kernel[np.abs(kernel) < 1e-12] = 0  # subnormal numbers are slow
        centres = grid.margin + grid.stride * np.arange(self.pixels)
        weights = kernel[np.arange(grid.points) - centres[:, None]]
        return weights / weights.sum(axis=1, keepdims=True)


class Simulator:
    """`shots` shots, a multiple of 6, for parameters near those that `grid` was made for.

    Three values of λ_T stand for its scatter (Gauss–Hermite), in 1/6, 4/6 and 1/6 of the shots.
    The outer two share their random numbers, or the scatter's slope would be mostly noise.
    """

    INDEPENDENT = 0.75  # what a mean over such shots is worth, over one of independent shots

    def __init__(
        self, imaging: Imaging, spectrum: Spectrum, grid: Grid, shots: int, seed: int, block: int
    ) -> None:
        self._imaging, self._spectrum, self._grid = imaging, spectrum, grid
        rng, sixth = block_rng(seed, _FIRST_STREAM, block), shots // 6

        def normal(*shape: int) -> np.ndarray:
            draws = rng.standard_normal((*shape, 5 * sixth), np.float32)
            return np.concatenate([draws, draws[..., :sixth]], axis=-1)

        self._parts = slice(sixth), slice(sixth, 5 * sixth), slice(5 * sixth, None)
        self._starts, self._steps = ndtr(normal()), normal(grid.points)
        self._noise = normal(3 if imaging.flight else 1, imaging.pixels)
        if imaging.flight:
            self._common, self._counting = normal(grid.points), normal(2, grid.points)
        self._blur_matrix = lru_cache(2)(partial(imaging.blur_matrix, grid))
        self._fields = lru_cache(1)(self._draw)
        self._flown = lru_cache(1)(self._expand)
        self._walks = lru_cache(2)(self._common_walk)

    def __call__(self, parameters: np.ndarray, dither: float = DITHER_RAD) -> np.ndarray:
        """Phases (shots, pixels), wrapped or not, without the shots that have a long gap."""
        state = *self._spectrum.state(parameters), parameters[SCATTER], parameters[DROP]
        blur = self._blur_matrix(parameters[BLUR], parameters[BLUR_ORDER])
        noise = math.sqrt(max(math.exp(2 * parameters[NOISE]) - DITHER_RAD**2, 0))
        dither = min(dither, math.exp(parameters[NOISE]))
        if not self._imaging.flight:
            blurred = blur @ self._fields(*state)[0]
            return (blurred + math.hypot(noise, dither) * self._noise[0]).T
        cross, ripple, counting = self._flown(state, self._imaging.camera(parameters))
        shadow = counting * np.float32(math.sqrt(parameters[COUNTING]))
        shadow += cross
        shadow *= np.exp(np.float32(-parameters[OPACITY]) * ripple)
        x, y = blur @ shadow
        # Noise in the picture harms the phase most where the fringes are faintest.
        error = noise * math.sqrt(np.mean(x * x + y * y))
        x, y = x + error * self._noise[1], y + error * self._noise[2]
        phase, dithering = np.arctan2(y, x).T, dither * self._noise[0].T
        if not self._imaging.faint_share:
            return phase + dithering
        power = (x * x + y * y).T
        least = min(np.quantile(power, self._imaging.faint_share), (_SURE_FRINGE * error) ** 2)
        phase = np.ascontiguousarray(np.where(power < least, np.nan, phase))
        usable = within(bridge_gaps(phase), LONGEST_GAP)
        return np.nan_to_num(phase + dithering)[usable]

    def _draw(
        self, q: float, lambda_t_um: float, scatter: float, log_drop: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """φ as (points, shots), the density at each point, and each shot's grid step over its λ_T.

        Q follows λ_T between shots, as J is fixed.
        """
        profile = self._profile(log_drop)
        phase, steps = np.empty_like(self._steps), np.empty(len(self._starts), np.float32)
        for part, way in zip(self._parts, (-1, 0, 1), strict=True):
            factor = math.exp(way * math.sqrt(3 * scatter))
            steps[part] = step = self._grid.step_um / (lambda_t_um * factor)
            draws = self._starts[part], np.ascontiguousarray(self._steps[:, part])
            phase[:, part] = draw_lattice(q * factor, step, profile, *draws)
        return phase, profile[:, None].astype(np.float32), steps

    def _profile(self, log_drop: float) -> np.ndarray:
        return density_profile(self._grid.from_centre, -math.expm1(-log_drop))

    def _common_walk(self, log_drop: float) -> np.ndarray:
        """The common phase θ, (points, shots), for a grid step of one λ_T."""
        spread = self._profile(log_drop).astype(np.float32) ** -0.5
        return np.cumsum(spread[:, None] * self._common, axis=0)

    def _expand(self, state: tuple[float, ...], camera: Camera) -> tuple[np.ndarray, ...]:
        """The parts of ψ₊ ψ₋* after the flight, the density's ripples, and unit counting noise.

        Once it is blurred, the argument of ψ₊ ψ₋* is the phase that a fit of the fringes finds.
        """
        relative, profile, steps = self._fields(*state)
        common = np.sqrt(steps) * self._walks(state[-1])
        gases = fly(relative, common, profile, self._grid, camera)[:, : len(profile)]
        cross, density = gases[0] * gases[1].conj(), np.square(np.abs(gases)).mean(axis=0)
        counting = np.sqrt(density / self._grid.step_um) * self._counting
        return np.stack([cross.real, cross.imag]), density - profile, counting
