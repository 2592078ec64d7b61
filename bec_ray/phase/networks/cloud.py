"""Finding the cloud in an image, and laying it on the grid that the networks know."""

from dataclasses import dataclass

import numpy as np

from bec_ray.phase.benchmark import PIXEL_X0

# The networks see this times the density of a cloud of norm 1, which makes ρ₀ about 1.
DENSITY_SCALE = 100.0


@dataclass(frozen=True)
class Cloud:
    """What the moments of an image say. `background`, `noise` and `atoms` are in its unit.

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

    @property
    def scale(self) -> float:
        """From the image's unit to the networks'."""
        return DENSITY_SCALE / self.atoms

    def distances(self, shape: tuple[int, ...]) -> np.ndarray:
        """From the centre to each pixel of an image, in pixels."""
        x, y = (np.arange(n) - at for n, at in zip(shape[::-1], self.centre, strict=True))
        return np.hypot(x, y[:, None])


def find_cloud(image: np.ndarray, pixel_x0: float) -> Cloud | None:
    """The cloud above a uniform background, or None if nothing stands out from it."""
    high, wide = (max(1, length // 12) for length in image.shape)
    corners = [image[::i, ::j][:high, :wide] for i in (1, -1) for j in (1, -1)]
    corner = min(corners, key=np.mean)
    as_empty = corner.mean() + 5 * corner.std() / np.sqrt(corner.size)
    background = float(np.mean([other for other in corners if other.mean() <= as_empty]))
    profiles = [image.sum(axis) - background * image.shape[axis] for axis in (0, 1)]
    total = float(profiles[0].sum())
    if not total > 1e-9 * abs(background) * image.size:
        return None
    x, y = (float(profile @ np.arange(len(profile))) / total for profile in profiles)
    spread = sum(p @ (np.arange(len(p)) - at) ** 2 for p, at in zip(profiles, (x, y), strict=True))
    if not spread > 0:
        return None
    radius = pixel_x0 * float(np.sqrt(spread / total))
    return Cloud(background, float(corner.std()), total * pixel_x0**2, (x, y), radius)


def resample(
    values: np.ndarray, start: tuple[float, float], spacing: float, shape: tuple[int, ...]
) -> np.ndarray:
    """`values` (..., rows, columns) on a grid of `shape`, from `start` = (column, row) on.

    Sinc interpolation is exact for a band-limited function that vanishes at the frame, and the
    networks' inputs would magnify the error of any lesser method.
    """
    if spacing == 1 and all(float(at).is_integer() for at in start):  # only a cut
        left, top = map(int, start)
        padding = [(max(-at, 0), length) for at, length in zip((top, left), shape, strict=True)]
        padded = np.pad(values, [(0, 0)] * (values.ndim - 2) + padding)
        return padded[..., max(top, 0) :, max(left, 0) :][..., : shape[0], : shape[1]]
    width = max(spacing, 1.0)
    down, across = (
        np.sinc((at + spacing * np.arange(new)[:, None] - np.arange(old)) / width) / width
        for at, new, old in zip(start[::-1], shape, values.shape[-2:], strict=True)
    )
    resampled: np.ndarray = down @ values @ across.T
    return resampled


def potential(size: int, centre: tuple[float, float]) -> np.ndarray:
    """V = r²/2 on a square of the networks' pixels, about `centre` = (column, row)."""
    x, y = ((np.arange(size, dtype=np.float32) - at) * PIXEL_X0 for at in centre)
    return (x**2 + y[:, None] ** 2) / 2


def likeness(density: np.ndarray, radius: float) -> list[float]:
    """Logarithms of what sets one kind of cloud apart from another, on the networks' grid.

    They are its radius, the wavenumber √(∫|∇ρ|² / ∫ρ²) of its ripples, and its contrast, the root
    of ⟨r²⟩ ∫ρ² / (∫ρ)².
    """
    power = float((density**2).sum())
    slopes = sum(float((np.diff(density, axis=axis) ** 2).sum()) for axis in (0, 1))
    contrast = radius / PIXEL_X0 * np.sqrt(power) / abs(float(density.sum()))
    return np.log([radius, np.sqrt(slopes / power) / PIXEL_X0, contrast]).tolist()
