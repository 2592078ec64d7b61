"""A working copy of an image, cropped and binned, with the way back to the image's pixels."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy.ndimage import map_coordinates

from bec_ray.phase.observation import Observation


@dataclass(frozen=True, eq=False)
class Frame:
    """Pixel values with their inverse variances up to a factor; an ignored pixel has weight 0.

    Places are complex, column + i row. The place z here is `origin` + `step` z in the image.
    `blur` is the standard deviation of the point-spread function, in this frame's pixels.
    """

    values: np.ndarray
    weights: np.ndarray
    blur: float
    origin: complex = 0j
    step: int = 1

    @classmethod
    def of(cls, seen: Observation) -> Self:
        """A whole image. A typical weight is 1."""
        weights, used = np.ones(seen.image.shape), ~seen.missing
        if seen.weights is not None:
            weights = seen.weights / (seen.weights[used].mean() if used.any() else 1)
        blur = seen.camera.spread_x0 / seen.camera.pixel_x0
        return cls(np.where(used, seen.image, 0.0), weights, blur)

    @classmethod
    def whole(cls, image: np.ndarray) -> Self:
        """An image with NaN for each pixel that is ignored, and no stated blur."""
        known = np.isfinite(image)
        return cls(np.where(known, image, 0.0), known * 1.0, 0)

    @cached_property
    def places(self) -> np.ndarray:
        rows, columns = self.values.shape
        return np.arange(columns) + 1j * np.arange(rows)[:, None]

    @cached_property
    def image_places(self) -> np.ndarray:
        return self.origin + self.step * self.places

    def cropped(self, low: complex, high: complex) -> Self:
        """The part between two corners, given in this frame's pixels."""
        left, top = max(int(low.real), 0), max(int(low.imag), 0)
        window = np.s_[top : int(high.imag) + 2, left : int(high.real) + 2]
        origin = self.origin + self.step * complex(left, top)
        return replace(
            self, values=self.values[window], weights=self.weights[window], origin=origin
        )

    def binned(self, size: int) -> Self:
        """Weighted means over blocks of size × size pixels, which blur the image a little more."""
        size = min(size, *self.values.shape)
        if size <= 1:
            return self
        rows, columns = (length // size for length in self.values.shape)

        def sums(values: np.ndarray) -> np.ndarray:
            strips = values[: rows * size, : columns * size].reshape(rows, size, -1).sum(axis=1)
            return np.asarray(strips.reshape(rows, columns, size).sum(axis=2))

        weights = sums(self.weights)
        return type(self)(
            sums(self.values * self.weights) / np.where(weights > 0, weights, 1),
            weights / size**2,
            float(np.sqrt(self.blur**2 + (size**2 - 1) / 12)) / size,
            self.origin + self.step * (size - 1) / 2 * (1 + 1j),
            self.step * size,
        )

    def at_most(self, side: int) -> Self:
        """Binned to no more pixels than a square of this side has."""
        return self.binned(int(np.ceil(np.sqrt(self.values.size) / side)))


def smooth(values: np.ndarray, width: float) -> np.ndarray:
    """The sum around each pixel, weighted by exp(−r²/2 width²), over the last two axes."""
    rows, columns = (_bell(length, round(width, 2)) for length in values.shape[-2:])
    return np.asarray(rows @ values @ columns)


def local_mean(values: np.ndarray, weights: np.ndarray, width: float) -> np.ndarray:
    """The weighted mean around each pixel; it falls to 0 far from any weight."""
    total = smooth(weights, width)
    return np.asarray(smooth(weights * values, width) / (total + 1e-9 * total.max() + 1e-300))


def sample(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Linear interpolation at complex places, continued flat beyond the frame."""
    return np.asarray(map_coordinates(values, [places.imag, places.real], order=1, mode="nearest"))


def resampler(at: np.ndarray, length: int, spacing: float = 1.0) -> np.ndarray:
    """A Lanczos filter (points, pixels) to points this far apart. Beyond the pixels it gives 0."""
    offsets = (at[:, None] - np.arange(length)) / max(spacing, 1)
    kernel = np.sinc(offsets) * np.sinc(offsets / 3) * (abs(offsets) < 3)
    total = kernel.sum(axis=1, keepdims=True)
    return np.asarray(kernel / np.where(total > 0.3, total, np.inf))


@lru_cache(maxsize=32)
def _bell(length: int, width: float) -> np.ndarray:
    distance = np.arange(length) / width
    line = np.exp(-0.5 * distance**2) * (distance < 7)
    return np.asarray(line[abs(np.arange(length) - np.arange(length)[:, None])])
