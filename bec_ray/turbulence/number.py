"""The number of vortices, corrected for those that are missed and those that are false."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bec_ray.core.errors import check_number
from bec_ray.core.estimates import INTERVAL, Estimate, estimate, mean_over_shots
from bec_ray.core.vortices import LEAST_PROBABILITY
from bec_ray.turbulence.shots import Configuration, Shots, determined

_CROWDED = 0.05  # the mean of 1 − p at which a list and a method's own count weigh alike
_DOUBT = 0.5  # the standard error of a correction, in expected false cores
_OWN_ERROR = 0.05  # that of a method's own count, as a share of it


class Count(NamedTuple):
    """Of one shot. The `bias` is a standard error that other shots share, and `noise` its own."""

    number: float
    bias: float
    noise: float


def vortex_number(
    shots: Shots, *, recall: float | None = None, precision: float | None = None
) -> Estimate:
    """The mean number per shot. An undetermined shot is left out.

    A listed vortex counts by its probability p, so F = Σ(1 − p) are false. As many again are taken
    to be missed, as for errors that fall evenly about the threshold. Where vortices crowd, more
    are missed, and a method's own `expected_vortices` takes over as F grows.

    With the `recall` and `precision` that `score` gave on simulations like these shots, it is the
    listed number × precision/recall instead.

    The 80% interval holds the scatter between shots and the doubt of the correction. That of one
    shot is for its own number.
    """
    found = determined(shots)
    if recall is None and precision is None:
        counts = np.array([count_of(shot) for shot in found]).reshape(-1, 3)
    else:
        kept, real = (
            check_number(name, 1 if share is None else share, above=0, at_most=1)
            for name, share in (("recall", recall), ("precision", precision))
        )
        counts = np.array([(len(shot) * real / kept, 0, 0) for shot in found]).reshape(-1, 3)
    (mean, bias, noise), (scatter, *_) = mean_over_shots(counts)
    sigmas = ndtri(INTERVAL[1])
    # Shots that all agree do not show that the next one would.
    own = max(scatter, sigmas / len(found)) if len(found) > 1 else sigmas * noise
    half = np.hypot(own, sigmas * bias)
    return estimate(mean, np.maximum(mean - half, 0), mean + half)


def count_of(shot: Configuration) -> Count:
    p = shot.probability
    likely = p >= LEAST_PROBABILITY
    false = (1 - p[likely]).sum()
    number = likely.sum() + max(p[~likely].sum() - false, 0)
    bias = _DOUBT * false
    if shot.expected is not None and false:
        weight = 1 / (1 + (_CROWDED * likely.sum() / false) ** 2)
        number += weight * (shot.expected - number)
        bias += weight * (_OWN_ERROR * shot.expected - bias)
    return Count(float(number), float(bias), float(np.sqrt(p @ (1 - p) + false)))
