"""80% intervals: of Q and λ_T from their profile likelihood, and of what cannot be negative."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, ndtr, ndtri

from bec_ray.inference.parameters import Spectrum
from bec_ray.sine_gordon.statistics import INTERVAL, Estimate

HALF_WIDTH = float(ndtri(INTERVAL[1]))  # of an 80% interval, in standard deviations
LENGTH_WIDTH = 0.7  # of the prior of ln λ_T


@dataclass(frozen=True)
class Region:
    """The states whose χ² is within 1.28² of the least."""

    best: np.ndarray  # (shape, level)
    covariance: np.ndarray  # of a Gaussian that fills as much
    penalty: float  # the prior's term in χ², at the best
    q: Estimate  # its upper end is infinite where the noise could hide all of the gas's own
    lambda_t_um: Estimate


def best_region(
    centre: np.ndarray, covariance: np.ndarray, spectrum: Spectrum, lambda_t_um: float
) -> Region:
    """For a Gaussian likelihood of (shape, level), and a prior of ln λ_T around `lambda_t_um`."""
    error = math.sqrt(covariance[0, 0])
    shapes = np.r_[0, expit(np.linspace(-10, 10, 201)), centre[0] + error * np.linspace(-4, 4, 161)]
    shapes = np.unique(shapes.clip(0, expit(10)))[:, None]
    tilt = covariance[0, 1] / covariance[0, 0]
    likeliest = centre[1] + tilt * (shapes - centre[0])
    spread = math.sqrt(covariance[1, 1] - tilt * covariance[0, 1])
    levels = (likeliest + spread * np.linspace(-3, 3, 61)).clip(spectrum.least_level, 20)
    q, length = spectrum.scales(shapes, levels)
    penalty = (np.log(length / lambda_t_um) / LENGTH_WIDTH) ** 2
    total = ((shapes - centre[0]) / error) ** 2 + ((levels - likeliest) / spread) ** 2 + penalty
    best = np.unravel_index(total.argmin(), total.shape)
    inside = total <= total[best] + HALF_WIDTH**2
    states = np.stack(np.broadcast_arrays(shapes, levels), axis=-1)
    # A grid's points are not evenly spread, so the size comes from the region's ends.
    ends = states[inside]
    axis = (ends[ends[:, 0].argmax()] - ends[ends[:, 0].argmin()]) / (2 * HALF_WIDTH)
    unbounded = levels[inside].min() <= spectrum.least_level
    # Where the blur hides l_J, the likeliest λ_T is more often too high than too low. The median
    # is not, but it needs both ends of the region. Its prior is flat in asinh(Q²/4).
    (a, b), (c, d) = np.gradient(np.arcsinh(q**2 / 4)), np.gradient(np.log(length))
    weight = np.exp((total[best] - total) / 2) * np.abs(a * d - b * c)

    def estimate(values: np.ndarray) -> Estimate:
        low, high = values[inside].min(), values[inside].max()
        if unbounded or inside[0].any():
            return Estimate(float(values[best]), float(low), float(high))
        median = np.quantile(values.ravel(), 0.5, weights=weight.ravel(), method="inverted_cdf")
        return Estimate(float(median.clip(low, high)), float(low), float(high))

    return Region(
        best=states[best],
        covariance=np.outer(axis, axis) + np.diag([0, spread**2]),
        penalty=float(penalty[best]),
        q=replace(estimate(q), high=math.inf) if unbounded else estimate(q),
        lambda_t_um=estimate(length),
    )


def non_negative_interval(value: float, error: float) -> tuple[float, float]:
    """Feldman and Cousins' 80% interval for a mean μ ≥ 0, from one Gaussian measurement.

    It is value ± 1.28 error far from zero. Near zero it keeps its coverage, and is never empty.
    """
    x = value / error
    mu = np.linspace(max(x - 3, 1e-9), max(x, 0) + 3, 3001)
    ratio = (x - mu) ** 2 - min(x, 0) ** 2
    root = np.sqrt(ratio)
    tail = ndtr(-root) + ndtr(-np.where(root < mu, root, (ratio + mu**2) / (2 * mu)))
    inside = mu[tail >= 2 * INTERVAL[0]]
    return (0.0 if math.isclose(inside[0], 1e-9) else error * inside[0]), error * inside[-1]
