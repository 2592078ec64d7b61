"""The camera's optics and pixels: what each pixel records of a density, before noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bec_ray.core.config import Config
from bec_ray.core.errors import check_number

_HIGHEST_WAVE_NUMBER = 30  # per oscillator length


@dataclass(frozen=True)
class Camera(Config):
    """A Gaussian blur of standard deviation `psf_x0`, then pixels `pixel_x0` apart.

    A `binned` pixel records the mean over its area, as a real one does, and any other the value
    at its centre. The model is linear and acts on x and y alike, so it is stated for one axis.
    """

    pixel_x0: float
    psf_x0: float = 0.0
    binned: bool = False

    def __post_init__(self) -> None:
        check_number("pixel_x0", self.pixel_x0, above=0)
        check_number("psf_x0", self.psf_x0, at_least=0)

    @property
    def spread_x0(self) -> float:
        """The standard deviation of the blur and the pixel's area together."""
        return float(np.sqrt(self.psf_x0**2 + self.binned * self.pixel_x0**2 / 12))

    def observe(self, profiles: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
        """What pixels centred at `x` record of some functions of position: (functions, pixels).

        `profiles` maps positions (n,) to values (functions, n). The result is exact to rounding
        for wave numbers up to 30 per oscillator length.
        """
        if not self.psf_x0:
            return self._binned(profiles, x)
        from scipy.sparse import csr_array

        # The trapezoidal rule is exact wherever its nodes begin, so all pixels share one lattice.
        step = 2 * np.pi / (_HIGHEST_WAVE_NUMBER + 9 / self.psf_x0)
        reach = int(8.5 * self.psf_x0 / step) + 2
        nodes = np.round(x / step)[:, None] + np.arange(-reach, reach + 1)
        weights = np.exp(-0.5 * ((step * nodes - x[:, None]) / self.psf_x0) ** 2)
        weights /= weights.sum(axis=1, keepdims=True)
        lattice, places = np.unique(nodes.ravel(), return_inverse=True)
        blur = csr_array((weights.ravel(), places, nodes.shape[1] * np.arange(len(x) + 1)))
        return np.asarray(blur @ self._binned(profiles, step * lattice).T).T

    def _binned(self, profiles: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
        if not self.binned:
            return profiles(x)
        count = 4 + min(int(0.4 * _HIGHEST_WAVE_NUMBER * self.pixel_x0), 20)
        nodes, shares = np.polynomial.legendre.leggauss(count)
        values = profiles((x[:, None] + nodes * self.pixel_x0 / 2).ravel())
        return np.asarray(values.reshape(-1, len(x), count) @ (shares / 2))

    def response(self, grid: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The matrix from a band-limited function's values on an even grid to the pixels at `x`."""
        step = grid[1] - grid[0]
        if np.allclose(np.diff(x), step, rtol=1e-12, atol=0):  # then each diagonal is constant
            lags = x[0] - grid[0] + step * np.arange(1 - len(grid), len(x))
            taps = self.observe(lambda at: np.sinc(at[None] / step), lags)[0]
            return sliding_window_view(taps, len(grid))[:, ::-1].copy()
        return self.observe(lambda at: np.sinc((at - grid[:, None]) / step), x).T

    def transfer(self, k: np.ndarray) -> np.ndarray:
        """The factor by which `observe` damps exp(ikx), for k in radians per oscillator length."""
        area = np.sinc(self.binned * k * self.pixel_x0 / (2 * np.pi))
        return np.asarray(area * np.exp(-0.5 * (k * self.psf_x0) ** 2))
