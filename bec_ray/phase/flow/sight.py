"""What the spotter sees: the cloud, resampled so that every image's cores have one size."""

import numpy as np

from bec_ray.phase.flow.frame import local_mean, resampler

CELL = 0.75  # of a core's width in the image
CHANNELS = 8


def sight(
    density: np.ndarray, noise: np.ndarray, healing: float, blur: float, *, trapped: bool
) -> tuple[np.ndarray, float]:
    """The network's input (rows, columns, CHANNELS), and its cell size. Cell 0 is on pixel 0.

    `density` and its `noise` per pixel are shares of the peak. Lengths are in pixels.
    """
    width = float(np.hypot(healing, blur))
    cell = CELL * width
    down, across = (
        resampler(cell * np.arange(((length - 1) / cell + 1.5) // 2 * 2), length, cell)
        for length in density.shape
    )
    density, noise = down @ density @ across.T, down @ noise @ across.T
    around = np.maximum(local_mean(density, np.ones_like(density), 4.0), 0)
    share = density / (around + 0.1)
    # Whether a dip reaches zero is decided by its darkest part, which the arcsinh spreads out.
    channels = [2 * share - 1.5, np.arcsinh(8 * share) - 2.3, 2 * around - 1]
    channels += [np.sqrt(abs(noise) / cell / (around + 0.1)) * 3 - 1]
    facts = (3 * blur / width - 1, 3 * (blur / width) ** 2 - 1, 1 / cell - 1, 1 - trapped)
    channels += [np.full_like(around, fact) for fact in facts]
    return np.stack(channels, axis=-1, dtype=np.float32).clip(-4, 4), cell


def to_half_cells(places: np.ndarray, cell: float) -> np.ndarray:
    """Complex places in pixels, on the grid of the network's output."""
    return 2 * places / cell + (0.5 + 0.5j)


def from_half_cells(places: np.ndarray, cell: float) -> np.ndarray:
    return (places - (0.5 + 0.5j)) * cell / 2
