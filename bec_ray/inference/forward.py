"""Simulated thermal shots as a smooth function of the fit's parameters.

A `Simulator` keeps its grid and its random numbers, so the difference between two nearby
parameter vectors is nearly free of sampling noise.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from bec_ray.sine_gordon.fields import block_rng, grid_for
from bec_ray.sine_gordon.grid import Grid
from bec_ray.sine_gordon.ito import draw_paths
from bec_ray.sine_gordon.render import Camera, common_phase, flight_needs, fly
from bec_ray.sine_gordon.sampler import blur_phase
from bec_ray.sine_gordon.setting import Setting

# The entries of a parameter vector: ln of the total noise, of the blur and of the flight time;
# asinh(Q²/4); ln λ_T; and the variance of ln λ_T between shots. The costly ones come last.
NOISE, BLUR, FLIGHT, COUPLING, LENGTH, SCATTER = range(6)
# Noise added to the data. It hides the finest detail of the imaging, which no model has right.
DITHER_RAD = 0.04
_FIRST_STREAM = 2**20  # beyond any scan's, so that simulated data never meets its own noise
_BLUR_ROOM = 1.2  # the grid holds a blur this much wider than the central one


def to_q(coupling: float) -> float:
    """Summaries are nearly linear in asinh(Q²/4): it goes as Q² at small Q, and ln Q at large."""
    return 2 * math.sqrt(math.sinh(max(coupling, 0.0)))


def from_q(q: float) -> float:
    return math.asinh(q**2 / 4)


@dataclass(frozen=True)
class Optics:
    """With `flight`, the gases expand and their picture is blurred; without, the phase itself."""

    pixels: int
    pixel_um: float
    flight: bool
    species: str

    def camera(self, parameters: np.ndarray) -> Camera:
        return Camera(tof_ms=math.exp(parameters[FLIGHT]), species=self.species)

    def grid(self, parameters: np.ndarray) -> Grid:
        setting = Setting(
            q=to_q(parameters[COUPLING]),
            lambda_t_um=math.exp(parameters[LENGTH]),
            pixels=self.pixels,
            pixel_um=self.pixel_um,
            psf_um=_BLUR_ROOM * math.exp(parameters[BLUR]),
        )
        if not self.flight:
            return grid_for(setting)
        step_um, reach_um = flight_needs(self.camera(parameters), self.pixel_um)
        return grid_for(setting, max(step_um, self.pixel_um / 16), reach_um)


class Simulator:
    """`shots` shots, a multiple of 6, for parameters near those that `grid` was made for."""

    def __init__(self, optics: Optics, grid: Grid, shots: int, seed: int, block: int) -> None:
        self._optics, self._grid, self._shots = optics, grid, shots
        self._rng = lambda stream: block_rng(seed, _FIRST_STREAM + stream, block)
        self._noise = self._rng(0).standard_normal((3, shots, optics.pixels), np.float32)
        self._fields = lru_cache(1)(self._draw)
        self._cross = lru_cache(1)(self._expand)

    def __call__(self, parameters: np.ndarray) -> np.ndarray:
        """Dithered phases (shots, pixels), wrapped or not."""
        state = tuple(parameters[COUPLING:].tolist())
        grid = replace(self._grid, psf_um=math.exp(parameters[BLUR]))
        total = math.exp(parameters[NOISE])
        if not self._optics.flight:
            mass = to_q(state[0]) / math.exp(state[1])
            return blur_phase(self._fields(*state)[0], grid, mass) + total * self._noise[0]
        x, y = map(grid.image, self._cross(state, self._optics.camera(parameters)))
        # Noise in the picture harms the phase most where the fringes are faintest.
        dither = min(total, DITHER_RAD)
        scale = math.sqrt((total**2 - dither**2) * float(np.mean(x * x + y * y)))
        fitted = np.arctan2(y + scale * self._noise[1], x + scale * self._noise[2])
        return fitted + dither * self._noise[0]

    def _draw(self, coupling: float, length: float, scatter: float) -> tuple[np.ndarray, ...]:
        """φ as (points, shots), and each shot's grid step over its λ_T.

        Three values of λ_T stand for its scatter (Gauss–Hermite); Q follows it, as J is fixed.
        """
        factors = np.exp(math.sqrt(3 * scatter) * np.array([-1.0, 0.0, 1.0]))
        steps = self._grid.step_um / math.exp(length) / factors
        counts = self._shots // 6 * np.array([1, 4, 1])
        uniform, rng = np.zeros(self._grid.points, np.int64), self._rng(1)
        paths = [
            draw_paths(to_q(coupling) * factor, step, np.zeros(count, np.int64), uniform, rng)
            for factor, step, count in zip(factors, steps, counts, strict=True)
        ]
        return np.hstack(paths), np.repeat(steps, counts).astype(np.float32)

    def _expand(self, state: tuple[float, ...], camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """ψ₊ ψ₋* after the flight. Once blurred, its argument is the phase that a fit finds."""
        relative, steps = self._fields(*state)
        common = common_phase(np.broadcast_to(steps, relative.shape), self._rng(2))
        first, second = fly(relative, common, 1.0, self._grid, camera)
        cross = first * second.conj()
        return cross.real.copy(), cross.imag.copy()
