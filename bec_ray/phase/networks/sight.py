"""One image as the networks see it, and the signed flow and vortices that follow."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bec_ray.core.vortices import vortex_table
from bec_ray.phase.networks.cloud import potential, resample, scale
from bec_ray.phase.networks.colouring import colour_borders, colour_products
from bec_ray.phase.networks.config import Colouring, Thresholds
from bec_ray.phase.networks.cores import (
    charges_by_circulation,
    charges_by_vorticity,
    find_cores,
    verify_cores,
)
from bec_ray.phase.networks.flow import current
from bec_ray.phase.networks.labels import MARGIN, inner
from bec_ray.phase.networks.model import Model
from bec_ray.phase.observation import Cloud
from bec_ray.scenes.thermal import PIXEL_X0
from bec_ray.training.task import Arrays

_CONTEXT = 3  # pixels between the mask and the window's edge


@dataclass(frozen=True)
class Sight:
    """A square window on the networks' grid, around the cloud of an image.

    Attributes:
        window: the networks' input, as `features` describes it.
        mask: where the networks have learnt to answer, and the cloud is seen.
        origin: the image's (column, row) at the window's first pixel within the margin.
        spacing: the image's pixels in one of the window's.
    """

    window: Arrays
    mask: np.ndarray
    origin: tuple[int, int]
    spacing: float

    @property
    def density(self) -> np.ndarray:
        return inner(self.window["density"])

    @property
    def error(self) -> float:
        return float(self.window["error"])

    @property
    def amplitude(self) -> np.ndarray:
        """√ρ within the mask, where it is never 0."""
        amplitude: np.ndarray = np.sqrt(self.density.clip(self.error / 2 + 1e-12)) * self.mask
        return amplitude

    def within(self, radii: float) -> np.ndarray:
        """The part of the mask within so many of the cloud's radii from its centre."""
        limit = (radii * self.window["radius"]) ** 2 / 2
        inside: np.ndarray = self.mask & (inner(self.window["potential"]) <= limit)
        return inside

    def from_image(self, values: np.ndarray) -> np.ndarray:
        """A smooth function on the image's pixels, at those of the window."""
        return resample(values, self.origin, self.spacing, self.mask.shape)

    def to_image(self, maps: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Smooth maps (..., size, size), at the pixels of the image."""
        start = -self.origin[0] / self.spacing, -self.origin[1] / self.spacing
        return resample(maps, start, 1 / self.spacing, shape)

    def decode(
        self, maps: Arrays, thresholds: Thresholds, colouring: Colouring, seed: int
    ) -> tuple[np.ndarray, pa.Table]:
        """The signed phase steps on the window, and the vortices in the image's pixels.

        "watershed" follows the paper throughout, in finding and signing the cores as well.
        """
        probability, density = maps["vortex"][0] * self.mask, self.window["density"]
        if colouring == "products":
            steps = maps["magnitude"] * colour_products(maps["product"], self.mask)
            x, y, confidence = verify_cores(probability, thresholds.vortex, density, self.error)
            charge = charges_by_vorticity(x, y, current(steps, self.amplitude))
        else:
            rng = np.random.default_rng(seed)
            steps = maps["magnitude"] * colour_borders(
                maps["border"], maps["magnitude"], self.mask, thresholds.border, rng
            )
            x, y, confidence = find_cores(probability, thresholds.vortex, density)
            charge = charges_by_circulation(x, y, steps)
        return steps, self.vortices(x, y, charge, confidence)

    def vortices(
        self, x: np.ndarray, y: np.ndarray, charge: np.ndarray, confidence: np.ndarray
    ) -> pa.Table:
        """Vortices on the window, in the image's pixels."""
        left, top = self.origin
        return vortex_table(left + self.spacing * x, top + self.spacing * y, charge, confidence)


def frame(
    density: np.ndarray,
    error: float,
    unseen: np.ndarray,
    pixel_x0: float,
    cloud: Cloud,
    model: Model,
) -> Sight:
    """Resample a restored density. An image that already has the networks' pixels is only cut."""
    reach, stride = model.architecture.reach * cloud.radius, model.architecture.stride
    size = stride * math.ceil(2 * (reach / PIXEL_X0 + _CONTEXT) / stride)
    size = max(size, model.header["config"]["window"])
    spacing = PIXEL_X0 / pixel_x0
    left, top = (round(at - spacing * (size - 1) / 2) for at in cloud.centre)
    side, start = size + 2 * MARGIN, (left - spacing * MARGIN, top - spacing * MARGIN)
    x, y = (cloud.centre[0] - left) / spacing, (cloud.centre[1] - top) / spacing
    window = {
        "density": resample(density, start, spacing, (side, side)),
        "error": np.array(error),
        "potential": potential(side, (x + MARGIN, y + MARGIN)),
        "background": np.array(cloud.background * scale(cloud)),
        "radius": np.array(cloud.radius),
    }
    mask = inner(window["potential"]) <= reach**2 / 2
    if unseen.any():
        mask &= resample(unseen.astype(float), (left, top), spacing, mask.shape) < 0.5
    return Sight(window, mask, (left, top), spacing)
