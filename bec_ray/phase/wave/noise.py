"""An image's noise, from what the density's modes leave unexplained: σ² = a + b ρ in each pixel."""

from dataclasses import dataclass

import numpy as np

from bec_ray.phase.wave.expansion import Expansion
from bec_ray.phase.wave.search import NoiseProfile

_MODEL_ERROR = 0.005  # of the usual density: no lab knows its optics better


@dataclass(frozen=True)
class Noise:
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
