"""An image with what is known of it, and what every method would otherwise estimate for itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bec_ray.imaging.camera import Camera
from bec_ray.imaging.pixels import block_means, fill_nearest

_LEAST_WEIGHT = 0.05  # of the mean around a pixel; below it, its neighbours say more than it does


class UnexplainedError(Exception):
    """A method's model does not explain the image. The message says why."""


@dataclass(frozen=True)
class Cloud:
    """A first estimate, which a method may refine. Levels are in the image's unit.

    Attributes:
        background, noise: the mean and standard deviation of the emptiest corners.
        atoms: ∫ (image − background) d²r, with lengths in x₀.
        centre: the centre of mass as (column, row).
        radius: √⟨r²⟩ in x₀, a little under √E.
    """

    background: float
    noise: float
    atoms: float
    centre: tuple[float, float]
    radius: float

    def distances(self, shape: tuple[int, ...]) -> np.ndarray:
        """From the centre to each pixel of an image, in pixels."""
        x, y = (np.arange(n) - at for n, at in zip(shape[::-1], self.centre, strict=True))
        return np.hypot(x, y[:, None])


@dataclass(frozen=True, eq=False)
class Observation:
    """What a method is given.

    Attributes:
        image: (rows, columns), in any unit, on a uniform or smooth background.
        camera: the pixel size and the blur. Unless `trapped`, only their ratio means anything.
        weights: each pixel's inverse variance up to a factor, or None for equal ones. A pixel is
            `missing` if it is not finite, or if its weight is 0 or far below its neighbours'.
        trapped: whether the cloud is a 2D gas that is imaged in a harmonic trap of known frequency.
        rotation: +1 or −1 if the cloud's sense of rotation is known. It fixes the overall sign.
        core_pixels: a core's σ in the image, if it is known.
    """

    image: np.ndarray
    camera: Camera
    weights: np.ndarray | None = None
    trapped: bool = True
    rotation: int = 0
    core_pixels: float | None = None

    def __post_init__(self) -> None:
        weights = self.weights
        if not (finite := np.isfinite(self.image)).all():
            weights = finite * (1.0 if weights is None else weights)
        if weights is not None:
            from scipy.ndimage import uniform_filter

            weights = weights * (weights > _LEAST_WEIGHT * uniform_filter(weights, 3, float))
        object.__setattr__(self, "weights", weights)

    @cached_property
    def missing(self) -> np.ndarray:
        return np.zeros(self.image.shape, bool) if self.weights is None else self.weights == 0

    @cached_property
    def filled(self) -> np.ndarray:
        """The image, in which each missing pixel copies the nearest one that is not."""
        return fill_nearest(self.image, self.missing) if self.missing.any() else self.image

    @cached_property
    def scaled(self) -> tuple[np.ndarray, float, float]:
        """The filled image from 0 to 1, with the offset and the unit that give it back."""
        if min(shape := self.image.shape) < 16:
            raise UnexplainedError(f"An image of {shape} pixels is too small to resolve a cloud.")
        offset, unit = float(self.filled.min()), float(np.ptp(self.filled))
        return (self.filled - offset) / (unit or 1), offset, unit

    @cached_property
    def cloud(self) -> Cloud:
        image, pixel_x0 = self.filled, self.camera.pixel_x0
        centre, radius = moments(self.scaled[0], pixel_x0)
        high, wide = (length // 12 for length in image.shape)
        corners = [image[::i, ::j][:high, :wide] for i in (1, -1) for j in (1, -1)]
        corner = min(corners, key=np.mean)
        as_empty = corner.mean() + 5 * corner.std() / np.sqrt(corner.size)
        background = float(np.mean([other for other in corners if other.mean() <= as_empty]))
        atoms = float(image.sum() - background * image.size) * pixel_x0**2
        return Cloud(background, float(corner.std()), atoms, centre, radius)

    @cached_property
    def white_noise(self) -> float:
        """In the quietest corner, from fourth differences, which hardly see a cloud or a tilt."""
        ends = np.s_[:12], np.s_[-12:]
        return min(float(np.diff(self.filled[y, x], 4).std()) for y in ends for x in ends) / 70**0.5


def moments(image: np.ndarray, pixel_x0: float) -> tuple[tuple[float, float], float]:
    """A cloud's centre and radius, from blocks that are large enough to average out the noise."""
    size = int(np.clip(0.75 / pixel_x0, 1, min(image.shape) // 4))
    blocks = block_means(image, size)
    # Most of a large frame is empty, so its median is the background, and its spread the noise.
    spread = np.median(blocks) - blocks.min()
    level = blocks.min() + (2 * spread if spread < 0.1 * np.ptp(blocks) else 0)
    if not (mass := np.maximum(blocks - level, 0)).any():
        raise UnexplainedError("The image is blank: it holds no cloud.")
    y, x = np.indices(blocks.shape) * size + (size - 1) / 2
    centre = float(np.average(x, weights=mass)), float(np.average(y, weights=mass))
    square = np.average((x - centre[0]) ** 2 + (y - centre[1]) ** 2, weights=mass)
    return centre, pixel_x0 * float(np.sqrt(square))
