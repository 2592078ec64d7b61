"""The fine grid on which a field is simulated, and the blur and binning that give pixels."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from scipy.special import ndtr

from bec_ray.core.errors import InputError

MAX_POINTS = 200_000


@dataclass(frozen=True)
class Grid:
    """`stride` points to a pixel, one of them at its centre, and `margin` more beyond each end."""

    pixels: int
    pixel_um: float
    psf_um: float | None
    stride: int
    margin: int

    @classmethod
    def covering(
        cls, pixels: int, pixel_um: float, psf_um: float | None, step_um: float, reach_um: float = 0
    ) -> Grid:
        """A grid no coarser than `step_um`, that holds all within `reach_um` of what is imaged."""
        if psf_um is not None:
            step_um = min(step_um, max(psf_um / 2, pixel_um / 16))
        stride = math.ceil(pixel_um / step_um - 1e-9)
        reach = _blur_reach(pixel_um, psf_um, stride) + math.ceil(reach_um * stride / pixel_um)
        grid = cls(pixels, pixel_um, psf_um, stride, reach)
        if grid.points > MAX_POINTS:
            raise InputError(
                f"This needs {grid.points} grid points along the gas; the limit is {MAX_POINTS}. "
                "Check that lengths are in µm, or lower the pixels, q or the hold time."
            )
        return grid

    @property
    def step_um(self) -> float:
        return self.pixel_um / self.stride

    @property
    def points(self) -> int:
        return (self.pixels - 1) * self.stride + 1 + 2 * self.margin

    @property
    def position_um(self) -> np.ndarray:
        """Of each point, measured from the centre of the first pixel."""
        return (np.arange(self.points) - self.margin) * self.step_um

    @property
    def from_centre(self) -> np.ndarray:
        """Of each point, in half-lengths of the picture."""
        return (2 * self.position_um / self.pixel_um + 1) / self.pixels - 1

    def image(self, field: np.ndarray) -> np.ndarray:
        """Blur and bin a real field of shape (points, shots), giving float32 (shots, pixels)."""
        first = self.margin - len(self._weights) // 2
        field = np.ascontiguousarray(field[first:], np.float32)
        return _convolve(field, self._weights, self.stride, self.pixels).T

    @cached_property
    def _weights(self) -> np.ndarray:
        """The Gaussian, averaged over a pixel and over a grid cell.

        The average over a cell cancels the excess short-range noise of a random walk that is
        known only at the grid's points.
        """
        if self.psf_um is None:
            return np.ones(1, np.float32)
        reach = _blur_reach(self.pixel_um, self.psf_um, self.stride)
        sigma = max(self.psf_um / self.step_um, 1e-6)
        weights = np.zeros(2 * reach + 1)
        for pixel_edge in (-1, 1):
            for cell_edge in (-1, 1):
                x = (
                    np.arange(-reach, reach + 1) + (pixel_edge * self.stride + cell_edge) / 2
                ) / sigma
                twice_integrated = x * ndtr(x) + np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)
                weights += pixel_edge * cell_edge * twice_integrated
        return (weights / weights.sum()).astype(np.float32)


def _blur_reach(pixel_um: float, psf_um: float | None, stride: int) -> int:
    return 0 if psf_um is None else math.ceil((4 * psf_um / pixel_um + 0.5) * stride)


@njit(cache=True, fastmath=True)
def _convolve(field: np.ndarray, weights: np.ndarray, stride: int, pixels: int) -> np.ndarray:
    shots, reach = field.shape[1], len(weights) // 2
    result = np.empty((pixels, shots), np.float32)
    for pixel in range(pixels):
        total, centre = result[pixel], pixel * stride + reach
        for shot in range(shots):
            total[shot] = weights[reach] * field[centre, shot]
        for offset in range(1, reach + 1):
            left, right, weight = (
                field[centre - offset],
                field[centre + offset],
                weights[reach + offset],
            )
            for shot in range(shots):
                total[shot] += weight * (left[shot] + right[shot])
    return result
