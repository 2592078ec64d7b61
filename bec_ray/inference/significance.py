"""The test of equilibrium."""

import numpy as np

from bec_ray.inference.fit import Fit

DRAWS = 1999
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
