"""The test of equilibrium, and the interval of a parameter that cannot be negative."""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from bec_ray.inference.fit import Fit
from bec_ray.sine_gordon.statistics import INTERVAL

DRAWS = 1999
HALF_WIDTH = float(ndtri(INTERVAL[1]))  # of an 80% interval, in standard deviations
_LARGEST_DRAW = 1000  # shots; the mean of more is no further from Gaussian


def p_value(fit: Fit, shots: int, rng: np.random.Generator) -> float:
    """How often a thermal ensemble of this size fits as badly: 1/2000 at least.

    The statistic is the part of χ² that no change of a free parameter removes. Its distribution
    comes from ensembles drawn from the simulated shots, since rare thermal windings give it a
    longer tail than a χ² law has.
    """
    across = np.linalg.svd(fit.slopes).U[:, fit.slopes.shape[1] :]
    found = fit.weight * np.sum((fit.residual @ across) ** 2)
    single, size = (fit.simulated @ across).astype(np.float32), min(shots, _LARGEST_DRAW)
    sums = np.zeros((DRAWS, across.shape[1]), np.float32)
    for picks in rng.integers(len(single), size=(size, DRAWS)):
        sums += single.take(picks, axis=0)
    return float(1 + np.sum(np.square(sums).sum(axis=1) / size >= found)) / (DRAWS + 1)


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
