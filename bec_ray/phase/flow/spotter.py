"""A small convolutional network that tells cores from sound and solitons, through noise and blur.

It sees the cloud resampled so that every image's cores have one size, and gives the expected
number of vortices in each cell. A vortex is shared bilinearly among four cells, so the centroid
of a peak is its place, and the sum over the peak its probability.
"""

import numpy as np
from scipy.ndimage import maximum_filter, uniform_filter
from scipy.special import expit

from bec_ray.phase.flow.frame import local_mean, resampler
from bec_ray.phase.flow.weights import shipped

DILATIONS = (1, 1, 2, 4, 1, 1)
_MOST_CELLS = 140_000  # in all the views of one image
_CELL = 0.75  # of a core's width in the image


def sight(
    density: np.ndarray, noise: np.ndarray, healing: float, blur: float
) -> tuple[np.ndarray, float]:
    """The network's input (5, rows, columns), and its cell size. The first cell is on pixel 0.

    `density` and its `noise` per pixel are shares of the peak. Lengths are in pixels.
    """
    width = float(np.hypot(healing, blur))
    cell = _CELL * width
    down, across = (
        resampler(np.arange(0, length - 1 + cell / 2, cell), length, cell)
        for length in density.shape
    )
    density, noise = down @ density @ across.T, down @ noise @ across.T
    around = np.maximum(local_mean(density, np.ones_like(density), 4.0), 0)
    channels = [density / (around + 0.1) - 0.7, 2 * around - 1]
    channels += [np.sqrt(abs(noise) / cell / (around + 0.1)) * 2 - 0.7]
    channels += [np.full_like(around, value) for value in (2 * blur / width - 1, 1 / cell - 1)]
    return np.array(channels, np.float32).clip(-4, 4), cell


def spot(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Complex places in cells, and the probability of a vortex at each, the likeliest first."""
    # Averaging over a half turn and a reflection lowers the network's own error.
    views = [np.s_[..., ::rows, ::columns] for rows in (1, -1) for columns in (1, -1)]
    views = views[: max(_MOST_CELLS // inputs[0].size, 1)]
    heat = np.pad(np.mean([expit(_logits(inputs[view]))[view] for view in views], axis=0), 1)
    sharpness = heat + 3 * uniform_filter(heat, 3)
    y, x = np.nonzero(
        (sharpness == maximum_filter(sharpness, 3))[1:-1, 1:-1] & (heat[1:-1, 1:-1] > 0.03)
    )
    steps = np.arange(3)
    around = heat[(y[:, None] + steps)[..., None], (x[:, None] + steps)[:, None]]
    mass = around.sum(axis=(1, 2))
    shift = (around * (steps - 1 + 1j * (steps[:, None] - 1))).sum(axis=(1, 2)) / mass
    order = np.argsort(-mass)
    return (x + 1j * y + shift)[order], np.minimum(mass[order], 1)


def _logits(inputs: np.ndarray) -> np.ndarray:
    weights = shipped("spotter")
    state = inputs.transpose(1, 2, 0)
    rows, columns = state.shape[:2]
    for layer, gap in enumerate(DILATIONS):
        padded = np.pad(state, ((gap, gap), (gap, gap), (0, 0)))
        shifted = [
            padded[gap * i :, gap * j :][:rows, :columns] for i in range(3) for j in range(3)
        ]
        kernel = weights[f"{layer}.weight"].transpose(2, 3, 1, 0)
        sums = np.concatenate(shifted, axis=2).reshape(rows * columns, -1) @ kernel.reshape(
            -1, kernel.shape[-1]
        )
        change = np.maximum(sums + weights[f"{layer}.bias"], 0).reshape(rows, columns, -1)
        state = state + change if layer else change
    last = len(DILATIONS)
    return np.asarray(state @ weights[f"{last}.weight"].ravel() + weights[f"{last}.bias"])
