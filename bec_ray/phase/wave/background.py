"""A smooth background under the cloud: a tilt and a broad Gaussian, fitted to the frame's rim."""

from bisect import bisect

import numpy as np

from bec_ray.imaging.blocks import block_means
from bec_ray.pgpe.basis import pixel_axes

_WIDTHS = 5.0, 30.0  # of the Gaussian, in oscillator lengths
_FEWEST_BLOCKS = 60


def smooth_background(image: np.ndarray, pixel_x0: float) -> np.ndarray | None:
    """The background, or None if it is uniform, or if the frame has no rim to tell from.

    The rim is as much of the frame as the model fits. It ends at the cloud's edge, a kink.
    """
    from scipy.optimize import minimize_scalar

    size = int(np.clip(0.5 / pixel_x0, 1, min(image.shape) // 16))
    blocks = block_means(image, size)
    x, y = np.meshgrid(*((np.arange(n) * size + (size - 1) / 2) for n in blocks.shape[::-1]))
    peak = np.maximum(blocks - np.median(blocks), 0) ** 2
    if not peak.any():
        return None
    centre = np.array([np.average(x, weights=peak), np.average(y, weights=peak)])
    x, y = (x - centre[0]) * pixel_x0, (y - centre[1]) * pixel_x0
    radius = np.hypot(x, y)

    def fit(rim: np.ndarray, width: float) -> tuple[float, np.ndarray]:
        design = _terms(x[rim], y[rim], width)
        amplitudes = np.linalg.lstsq(design, blocks[rim])[0]
        return float(np.std(blocks[rim] - design @ amplitudes)), amplitudes

    def best_width(rim: np.ndarray) -> float:
        return float(minimize_scalar(lambda width: fit(rim, width)[0], bounds=_WIDTHS).x)

    def error_beyond(edge: float) -> float:
        return fit(radius > edge, best_width(radius > edge))[0]

    edges = np.arange(np.sort(radius, axis=None)[-min(_FEWEST_BLOCKS * 4, radius.size)], 3, -0.4)
    if not edges.size:
        return None
    least, span = error_beyond(edges[0]), np.ptp(blocks)
    good = bisect(edges, 1.25 * least + 1e-4 * span, lo=1, key=error_beyond) - 1
    # Noise hides the cloud's last wisps, which the Gaussian would take for its own flank.
    rim = radius > edges[good] + (1.4 if least > 1e-3 * span else 0.4)
    if rim.sum() < _FEWEST_BLOCKS:
        return None
    error, amplitudes = fit(rim, width := best_width(rim))
    explained = (blocks[rim].var() - error**2) * rim.sum()
    if explained < 50 * error**2 or error > 0.05 * span:
        return None
    across, down = np.meshgrid(*pixel_axes(image.shape, pixel_x0, tuple(centre)))
    return np.asarray(_terms(across, down, width) @ amplitudes)


def _terms(x: np.ndarray, y: np.ndarray, width: float) -> np.ndarray:
    """The Gaussian comes with its first derivatives, since the centre is only roughly known."""
    bell = np.exp(-(x**2 + y**2) / (2 * width**2))
    return np.stack([np.ones_like(x), x, y, bell, x * bell, y * bell], axis=-1)
