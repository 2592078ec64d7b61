"""What an image holds beside the field: noise that grows with density, and a smooth background."""

from bisect import bisect
from dataclasses import dataclass

import numpy as np

from bec_ray.imaging.pixels import block_means
from bec_ray.pgpe.basis import pixel_axes
from bec_ray.phase.wave.expansion import Expansion
from bec_ray.phase.wave.search import NoiseProfile

_MODEL_ERROR = 0.005  # of the usual density: no lab knows its optics better
_WIDTHS = 5.0, 30.0  # of the Gaussian, in oscillator lengths
_FEWEST_BLOCKS = 60


@dataclass(frozen=True)
class Noise:
    """σ² = a + b ρ in each pixel, from what the density's modes leave unexplained."""

    floor: float  # a: read noise, and the probe's photons
    slope: float  # b: the atoms' own noise, and the photons that they take
    mean: float  # over the cloud
    typical: float  # where a typical atom is
    share: float  # the root of that, over the density there

    def profile(self, expansion: Expansion, weights: np.ndarray | None) -> NoiseProfile:
        """The variance at the search's nodes, over its mean."""
        from scipy.ndimage import map_coordinates, uniform_filter

        def relative(nodes: np.ndarray, density: np.ndarray) -> np.ndarray:
            variance = (self.floor + self.slope * uniform_filter(density, 2)) / self.mean
            if weights is None:
                return np.asarray(variance)
            pixel_x0, (column, row) = expansion.camera.pixel_x0, expansion.centre
            smooth = uniform_filter(weights, max(round((nodes[1] - nodes[0]) / pixel_x0), 1))
            places = np.meshgrid(row + nodes / pixel_x0, column + nodes / pixel_x0, indexing="ij")
            local = map_coordinates(smooth, places, order=1, mode="nearest")
            return np.asarray(variance / np.maximum(local, 1e-4))

        return relative


def measure_noise(expansion: Expansion, weights: np.ndarray | None) -> Noise:
    """`expansion` reaches beyond the cutoff. `weights` are inverse variances up to a factor."""
    density = expansion.pixels(expansion.coefficients)
    residual = expansion.image - expansion.background - density
    # The fit absorbs some of each pixel's noise.
    left = 1 - expansion.y.q**2 @ (expansion.shells <= expansion.order) @ expansion.x.q.T**2
    use = (left > 0.05) & (True if weights is None else weights > 0)
    if use.sum() < 100:
        return Noise(np.inf, 0, np.inf, np.inf, np.inf)
    # Noise in the fitted density is independent of the residual, and smoothing removes most.
    smooth = np.maximum(expansion.pixels(expansion.coefficients * (expansion.shells < 24)), 0)[use]
    squares = (residual**2 * (1 if weights is None else weights))[use] / left[use]
    design = np.stack([np.ones_like(smooth), smooth], axis=1) * np.sqrt(left[use])[:, None]
    floor, slope = np.linalg.lstsq(design, squares * np.sqrt(left[use]))[0]
    usual = float(np.average(smooth, weights=smooth + 1e-300))
    if slope * usual < 0.1 * floor:
        floor, slope = np.average(squares, weights=left[use]), 0
    floor = max(floor, 0.02 * slope * usual, (_MODEL_ERROR * usual) ** 2)
    # The top shells are spread evenly over the cloud, whose mean density is half the usual one.
    mean = float(floor + slope * usual / 2)
    typical = float(floor + slope * usual)
    return Noise(float(floor), float(slope), mean, typical, typical**0.5 / (usual + 1e-300))


def smooth_background(image: np.ndarray, pixel_x0: float) -> np.ndarray | None:
    """A tilt and a broad Gaussian; or None if it is uniform, or the frame has no rim to tell from.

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
    outer = radius >= np.median(radius)
    if (blocks[outer].var() / (fit(outer, 10)[0] ** 2 + 1e-300) - 1) * outer.sum() < 20:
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
