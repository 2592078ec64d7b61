"""placeholder"""

import numpy as np

from bec_ray.core.estimates import Estimate, estimate, mean_over_shots
from bec_ray.turbulence.shots import Shots, determined


def vortex_number(shots: Shots) -> Estimate:
    mean, half = mean_over_shots(np.array([len(shot) for shot in determined(shots)], float))
    return estimate(mean, mean - half, mean + half)


def corrected_counts(shot: Shots) -> tuple[float, float, float]:
    return len(shot), 0, 0
