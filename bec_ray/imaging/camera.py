"""The camera's forward model: what each pixel records of a density."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bec_ray.core.config import Config
from bec_ray.core.errors import check_number


@dataclass(frozen=True)
class Camera(Config):
    """A Gaussian blur of standard deviation `psf_x0`, sampled at pixels `pixel_x0` apart.

    The model is linear and acts on x and y alike, so it is stated for one axis.
    """

    pixel_x0: float
    psf_x0: float = 0.0

    def __post_init__(self) -> None:
        check_number("pixel_x0", self.pixel_x0, above=0)
        check_number("psf_x0", self.psf_x0, at_least=0, at_most=1)

    def observe(self, profiles: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
        """What pixels centred at `x` record of some functions of position: (functions, pixels).

        `profiles` maps positions (n,) to values (functions, n). The blur is exact to rounding
        for wave numbers up to 30 per oscillator length.
        """
        if self.psf_x0 == 0:
            return profiles(x)
        step = 2 * np.pi / (30 + 9 / self.psf_x0)
        reach = int(8.5 * self.psf_x0 / step) + 1
        offsets = step * np.arange(-reach, reach + 1)
        kernel = np.exp(-0.5 * (offsets / self.psf_x0) ** 2)
        values = profiles((x[:, None] + offsets).ravel()).reshape(-1, len(x), len(offsets))
        return values @ (kernel / kernel.sum())
