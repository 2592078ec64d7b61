"""One image as the networks see it, and the signed flow and vortices that follow."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bec_ray.phase.benchmark import PIXEL_X0
from bec_ray.phase.networks.cloud import Cloud, potential, resample
from bec_ray.phase.networks.colouring import colour_borders, colour_products
from bec_ray.phase.networks.config import Colouring, Thresholds
from bec_ray.phase.networks.cores import find_cores
from bec_ray.phase.networks.labels import MARGIN, inner
from bec_ray.phase.networks.model import Model
from bec_ray.phase.vortices import vortex_table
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
        """The signed phase steps on the window, and the vortices in the image's pixels."""
        if colouring == "products":
            signs = colour_products(maps["product"], self.mask)
        else:
            rng = np.random.default_rng(seed)
            signs = colour_borders(
                maps["border"], maps["magnitude"], self.mask, thresholds.border, rng
            )
        steps = signs * maps["magnitude"]
        return steps, self.vortices(maps, thresholds, steps)

    def vortices(self, maps: Arrays, thresholds: Thresholds, steps: np.ndarray) -> pa.Table:
        cores = find_cores(maps["vortex"][0] * self.mask, thresholds.vortex, self.density, steps)
        x, y = (
            s + self.spacing * cores[n].to_numpy() for s, n in zip(self.origin, "xy", strict=True)
        )
        return vortex_table(x, y, cores["charge"], cores["confidence"])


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
        "background": np.array(cloud.background * cloud.scale),
        "radius": np.array(cloud.radius),
    }
    mask = inner(window["potential"]) <= reach**2 / 2
    if unseen.any():
        mask &= resample(unseen.astype(float), (left, top), spacing, mask.shape) < 0.5
    return Sight(window, mask, (left, top), spacing)
