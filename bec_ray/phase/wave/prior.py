"""What a thermal field's density looks like, from Gaussian fields with occupations ∝ 1/ε."""

from functools import lru_cache

import numpy as np

from bec_ray.pgpe.basis import hermite_functions, mode_energies, mode_mask, quadrature, synthesise
from bec_ray.phase.wave.expansion import density_functions

_DRAWS = 24


@lru_cache(maxsize=4)
def thermal_densities(count: int) -> np.ndarray:
    """Densities as coefficients of χₗ(y) χₖ(x), (draws, 2M − 1, 2M − 1), for M = count.

    A mode of the top shell holds 1 on average, so the densities scale with its occupation.
    """
    normal = np.random.default_rng(0).normal(size=(_DRAWS, count, 2 * count)).view(complex)
    modes = normal * np.sqrt(mode_mask(count + 1) * count / mode_energies(count + 1) / 2)
    nodes, weights = quadrature(2 * count)
    basis, analysis = hermite_functions(count, nodes), density_functions(2 * count - 1, nodes)
    density = abs(synthesise(modes, basis, basis)) ** 2
    return np.asarray((analysis * weights) @ density @ (analysis * weights).T)
