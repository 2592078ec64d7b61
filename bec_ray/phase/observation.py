"""An image with what is known of it, and what every method would otherwise estimate for itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bec_ray.core.experiment import Experiment, Trap
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.pixels import block_means, fill_nearest

_LEAST_WEIGHT = 0.05  # of the mean around a pixel; below it, its neighbours say more than it does
IN_ROUND_TRAP = Experiment(Trap("harmonic"))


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
        camera: the pixel size and the blur. Unless the experiment `has_scale`, they are in µm.
        weights: each pixel's inverse variance up to a factor, or None for equal ones. A pixel is
            `missing` if it is not finite, or if its weight is 0 or far below its neighbours'.
        experiment: what is known of the trap, the gas and its flight.
        rotation: +1 or −1 if the cloud's sense of rotation is known. It fixes the overall sign.
        core_pixels: a core's σ in the image, if it is known.
    """

    image: np.ndarray
    camera: Camera
    weights: np.ndarray | None = None
    experiment: Experiment = IN_ROUND_TRAP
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
    def _corners(self) -> list[np.ndarray]:
        """A twelfth of each side, and the emptiest first."""
        high, wide = (length // 12 for length in self.scaled[0].shape)
        corners = (self.filled[::i, ::j][:high, :wide] for i in (1, -1) for j in (1, -1))
        return sorted(corners, key=np.mean)

    @cached_property
    def noise_spectrum(self) -> np.ndarray:
        """The power in each corner's cosine modes but the constant: (4, k_y, k_x), emptiest first.

        Its mean is that corner's variance, and white noise has its own variance in every mode.
        """
        corners = np.array([corner - corner.mean() for corner in self._corners])
        down, across = map(_cosine_modes, corners.shape[1:])
        return np.asarray((down @ corners @ across.T) ** 2)

    @property
    def white_noise(self) -> float:
        """In the quietest corner, from the finest modes, which hardly see a cloud or a tilt."""
        _, high, wide = self.noise_spectrum.shape
        return float(self.noise_spectrum[:, high // 2 :, wide // 2 :].mean((1, 2)).min() ** 0.5)

    @cached_property
    def cloud(self) -> Cloud:
        image, pixel_x0, emptiest = self.filled, self.camera.pixel_x0, self._corners[0]
        centre, radius = moments(self.scaled[0], pixel_x0)
        noise = float(self.noise_spectrum[0].mean() ** 0.5)
        as_empty = emptiest.mean() + 5 * noise / np.sqrt(emptiest.size)
        background = float(np.mean([each for each in self._corners if each.mean() <= as_empty]))
        atoms = float(image.sum() - background * image.size) * pixel_x0**2
        return Cloud(background, noise, atoms, centre, radius)


def _cosine_modes(length: int) -> np.ndarray:
    """The orthonormal cosine transform (modes, pixels), since scipy.fft is slow to import."""
    modes = np.cos(np.outer(np.arange(length), np.arange(length) + 0.5) * np.pi / length)
    return np.asarray(modes / np.linalg.norm(modes, axis=1, keepdims=True))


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
