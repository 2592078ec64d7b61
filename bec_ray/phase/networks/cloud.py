"""Finding the cloud in an image, and laying it on the grid that the networks know."""

from dataclasses import replace

import numpy as np

from bec_ray.phase.observation import Cloud, Observation, UnexplainedError
from bec_ray.scenes.thermal import PIXEL_X0

# The networks see this times the density of a cloud of norm 1, which makes ρ₀ about 1.
DENSITY_SCALE = 100.0


def scale(cloud: Cloud) -> float:
    """From the image's unit to the networks'."""
    return DENSITY_SCALE / cloud.atoms


def exact_cloud(seen: Observation) -> Cloud:
    """The cloud with the moments of every pixel, its faint halo too, as the networks learnt it."""
    image, cloud, pixel_x0 = seen.filled, seen.cloud, seen.camera.pixel_x0
    profiles = [image.sum(axis) - cloud.background * image.shape[axis] for axis in (0, 1)]
    if (total := cloud.atoms / pixel_x0**2) > 1e-9 * abs(cloud.background) * image.size:
        x, y = (float(profile @ np.arange(len(profile))) / total for profile in profiles)
        offsets = (np.arange(n) - at for n, at in zip(image.shape[::-1], (x, y), strict=True))
        if (spread := sum(p @ d**2 for p, d in zip(profiles, offsets, strict=True))) > 0:
            return replace(cloud, centre=(x, y), radius=pixel_x0 * float(np.sqrt(spread / total)))
    raise UnexplainedError("No cloud stands out from the background.")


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
