"""The density on the search's grid, with the camera undone as far as the noise allows."""

from dataclasses import dataclass

import numpy as np

from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.expansion import Axis, density_functions
from bec_ray.phase.wave.prior import thermal_densities

_BOLDNESS = 2  # the search does better with noisy ripples than with none


@dataclass(frozen=True)
class Restored:
    """A Wiener estimate. A density ρ on the grid would come out as y (known ∘ (yᵀ ρ x)) xᵀ."""

    density: np.ndarray
    variance: np.ndarray  # large where the frame is cropped, or the blur hides the ripples
    x: np.ndarray
    y: np.ndarray
    known: np.ndarray
    hidden: float  # the share of the variance that is unseen ripples, and not noise


def restore(cloud: ExpandedCloud, nodes: np.ndarray, flat_prior: float | None = None) -> Restored:
    """Filter in the basis of the camera's singular vectors, where it only scales each component.

    The components' variances are a thermal cloud's, unless `flat_prior` gives one for all.
    """
    expansion = cloud.expansion

    def diagonalise(axis: Axis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        u, gains, v = np.linalg.svd(axis.r)
        missing = len(v) - len(gains)
        return np.pad(u, [(0, 0), (0, missing)]), np.pad(gains, (0, missing)), v

    (u_x, gains_x, v_x), (u_y, gains_y, v_y) = diagonalise(expansion.x), diagonalise(expansion.y)
    gains = np.outer(gains_y, gains_x)
    if flat_prior is not None:
        prior = np.full(gains.shape, flat_prior)
    elif cloud.occupation is None:
        prior = expansion.power.sum() / gains.size / gains.max() ** 2
    else:
        spectrum = ((v_y @ thermal_densities(cloud.count) @ v_x.T) ** 2).mean(axis=0)
        prior = (_BOLDNESS * cloud.occupation) ** 2 * spectrum
    noise = cloud.noise + 1e-18 * expansion.power.sum()
    variance = prior * noise / (gains**2 * prior + noise)
    mean = variance * gains / noise * (u_y.T @ expansion.coefficients @ u_x)
    functions = density_functions(expansion.order + 1, nodes).T
    x, y, known = functions @ v_x.T, functions @ v_y.T, variance * gains**2 / noise
    # Half of the square of coefficients is known to be zero.
    spread = y**2 @ variance @ x.T**2 / 2
    step, hidden = nodes[1] - nodes[0], (variance * (1 - known)).sum() / variance.sum()
    return Restored(y @ mean @ x.T, spread, x, y, known * step**2, float(hidden))
