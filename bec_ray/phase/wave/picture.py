"""An image as the general fit takes it: its noise, its lens, and a frame along the cloud's axes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import fft

from bec_ray.phase.observation import Observation, UnexplainedError

_MODEL_ERROR = 0.005  # of the usual density: no lab knows its optics better
_PUPIL = 0.42 * np.pi  # its highest wave number, times the σ of the Gaussian that stands for it
_CONTRAST, _SKEW = 0.2, 0.25  # the least of a thermal gas's ripples
_ROUNDED = 0.13  # of the pupil's radius
_FINEST = 0.65  # of the pixels' highest wave number along both axes, beyond which lies only noise


@dataclass(frozen=True)
class Lens:
    """A Gaussian `blur`, a pupil up to the wave number `aperture`, and pixels of this `width`."""

    blur: float
    aperture: float
    width: float

    def transfer(self, k: np.ndarray) -> np.ndarray:
        return np.exp(-(k**2) * (self.blur**2 + self.width**2 / 12) / 2) * (k < self.aperture)

    def softening(self, k: np.ndarray, share: float = _ROUNDED) -> np.ndarray:
        """A filter that rounds the pupil's edge, whose rings would reach beyond any grid."""
        return np.sin(np.pi / 2 * np.clip((1 - k / self.aperture) / share, 0, 1)) ** 2


@dataclass(frozen=True, eq=False)
class Picture:
    """Lengths are the camera's, from the middle of the frame.

    Attributes:
        values: the image without its background.
        weights: 1 for a usual pixel, and 0 for one that is missing or beyond the image.
        floor, slope: a usual pixel's noise has the variance floor + slope ρ.
        level: the background that was removed.
        size: the cloud's rms radius.
        angle: from the image's axes to the frame's.
        depth, bend: the optical density of a unit of density, and what the light's exponential
            added to the image. The `values` are without it.
    """

    values: np.ndarray
    weights: np.ndarray
    pixel: float
    lens: Lens
    floor: float
    slope: float
    level: float
    size: float
    angle: float = 0.0
    depth: float = 0.0
    bend: np.ndarray | float = 0.0

    @classmethod
    def of(cls, seen: Observation, image: np.ndarray, magnification: float = 1) -> Self:
        """`image` is the observation's, scaled. Lengths shrink by the `magnification`."""
        camera, experiment = seen.camera, seen.experiment
        pupil = experiment.pupil_um * camera.pixel_x0 / (experiment.optics.pixel_um or np.inf)
        blur, pixel = max(camera.psf_x0**2 - pupil**2, 0) ** 0.5, camera.pixel_x0 / magnification
        aperture = _PUPIL * magnification / pupil if pupil else np.inf
        lens = Lens(blur / magnification, aperture, pixel * camera.binned)
        weights = np.ones(image.shape) if seen.weights is None else seen.weights
        weights = weights / np.median(weights[weights > 0])
        high, wide = (length // 12 for length in image.shape)
        level = min(image[::i, ::j][:high, :wide].mean() for i in (1, -1) for j in (1, -1))
        picture = cls(
            image - level, weights, pixel, lens, 0, 0, level, seen.cloud.radius / magnification
        )
        return picture._with_noise()

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """The y of each row, and the x of each column."""
        return tuple((np.arange(n) - (n - 1) / 2) * self.pixel for n in self.values.shape)

    @cached_property
    def smooth(self) -> np.ndarray:
        """The density without its ripples."""
        return self.blurred(self.values, self.size / 6).clip(0)

    @cached_property
    def usual(self) -> float:
        """The smooth density where a typical atom is."""
        if not self.smooth.any():
            raise UnexplainedError("The image is blank: it holds no cloud.")
        return float(np.average(self.smooth, weights=self.smooth))

    @property
    def noise(self) -> float:
        """As a share of the usual density."""
        return float(np.sqrt(self.floor + self.slope * self.usual) / self.usual)

    @property
    def sharp(self) -> bool:
        """Whether the lens passes most of the finest ripples of a usual thermal gas."""
        return bool(self.lens.transfer(np.minimum(17, np.pi / 2 / self.pixel)) > 0.6)

    @property
    def speckled(self) -> bool:
        """Whether the density has a thermal gas's bright speckles. A cold cloud has only holes."""
        cloud = (self.smooth > 0.25 * self.usual) & (self.weights > 0)
        ripples = self.blurred(self.values, self.pixel)[cloud] / self.smooth[cloud] - 1
        noise = (self.floor + self.slope * self.smooth[cloud]) / self.smooth[cloud] ** 2 / 4 / np.pi
        if cloud.sum() < 400:
            return False
        ripples -= ripples.mean()
        variance = float(np.mean(ripples**2 - noise))
        return bool(
            variance > max(_CONTRAST**2, noise.mean())
            and np.mean(ripples**3) > _SKEW * variance**1.5
        )

    def blurred(self, values: np.ndarray, width: float) -> np.ndarray:
        down, across = (np.exp(-(((x - x[:, None]) / width) ** 2) / 2) for x in self.axes)
        return np.asarray(down / down.sum(1)[:, None] @ values @ (across / across.sum(0)))

    def turned(self, angle: float) -> Self:
        """In a larger frame, whose x axis is at this angle, of 45° at most."""
        side = fft.next_fast_len(int(1.2 * max(self.values.shape)) + 8)
        widths = [((side - n + 1) // 2,) * 2 for n in self.values.shape]
        values, weights = (turn(np.pad(v, widths), angle).real for v in (self.values, self.weights))
        return replace(self, values=values, weights=weights * (weights > 0.3), angle=angle)

    def upright(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A field in this frame, on the pixels of the image of this shape."""
        top, left = ((n - own) // 2 for n, own in zip(values.shape, shape, strict=True))
        values = turn(values, -self.angle) if self.angle else values
        return values[top : top + shape[0], left : left + shape[1]]

    def pixels(self, places: np.ndarray | complex, shape: tuple[int, ...]) -> np.ndarray:
        """Complex places in this frame, as column + i row of that image."""
        middle = complex(shape[1] - 1, shape[0] - 1) / 2
        return np.asarray(middle + places * np.exp(1j * self.angle) / self.pixel)

    def linearised(self, depth: float) -> Self:
        """As if the lens had acted on the density. It acts on the light, exp(−depth × density)."""
        k = [np.pi / self.pixel * np.arange(n) / n for n in self.values.shape]
        transfer = self.lens.transfer(np.hypot(k[0][:, None], k[1]))
        light = filtered(np.exp(-depth * self.values), transfer * 1.01 / (transfer**2 + 0.01))
        density = -np.log(light.clip(0.02)) / depth
        image = -np.log(filtered(np.exp(-depth * density), transfer).clip(0.01)) / depth
        bend = image - filtered(density, transfer)
        return replace(self, values=self.values - bend, depth=depth, bend=bend)

    def _with_noise(self) -> Self:
        down, across = (np.arange(n) >= _FINEST * n for n in self.values.shape)
        kept = np.outer(down, across)
        fine = filtered(self.values, kept)
        use = self.weights > 0
        squares, density = (fine**2 * self.weights)[use] / kept.mean(), self.smooth[use]
        design, scale = np.stack([np.ones_like(density), density], 1), np.ones_like(density)
        for _ in range(2):
            floor, slope = np.linalg.lstsq(design / scale[:, None], squares / scale)[0]
            scale = np.maximum(design @ (floor, slope), 0.1 * squares.mean() + 1e-300)
        if slope * self.usual < 0.2 * floor:
            floor, slope = squares.mean(), 0
        floor = max(floor, 0.02 * slope * self.usual, (_MODEL_ERROR * self.usual) ** 2)
        return replace(self, floor=float(floor), slope=float(slope))


def filtered(values: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """With a gain on each cosine mode."""
    return np.asarray(fft.idctn(fft.dctn(values) * gains))


def turn(values: np.ndarray, angle: float) -> np.ndarray:
    """The values at (x + iy) exp(i angle), about the middle. Three shears keep noise white."""
    for axis, shear in ((1, -np.tan(angle / 2)), (0, np.sin(angle)), (1, -np.tan(angle / 2))):
        along, other = values.shape[axis], values.shape[1 - axis]
        phase = np.outer(np.arange(other) - (other - 1) / 2, 2 * np.pi * shear * fft.fftfreq(along))
        values = fft.ifft(
            fft.fft(values, axis=axis) * np.exp(1j * (phase if axis else phase.T)), axis=axis
        )
    return values
