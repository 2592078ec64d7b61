"""The odds that each candidate is a vortex, given all the others and the image's own noise.

Noise makes as many bumps as dips, and vortices make only dips. So each dip is ranked among the
bumps of its image, and a small network weighs those ranks, for all candidates together.
"""

from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree
from scipy.special import logit

from bec_ray.phase.flow.frame import local_mean, sample

ROUNDS, POOLS = 2, 3
_SCALES = (0.6, 1.0, 1.7)  # σ of the filters, in units of a core's
_BEYOND_DOUBT = 10  # standard deviations
_OWN, _PER_FILTER = 10, 18  # the features that precede the filters', and those of each
_RANKS = np.array([0, 2, 7, 24])  # of the deepest dips and highest bumps that describe an image


def candidate_features(
    image: np.ndarray,
    weights: np.ndarray,
    envelope: np.ndarray,
    width: float,
    places: np.ndarray,
    chances: np.ndarray,
) -> np.ndarray:
    """(candidates, features), of which the first is the log odds that the finder gave.

    `image` has the unit of `envelope`, whose peak is near 1. `width` is a core's σ in pixels.
    """
    seen = (weights > 0) * 1.0
    level, points = sample(envelope, places), np.c_[places.real, places.imag]
    # An edge is where the envelope departs from its own mean, and there the filters err.
    edge = local_mean(abs(envelope - local_mean(envelope, seen, 2 * width)), seen, width)
    interior = seen * (envelope > 0.3) / (1 + (edge / 0.06) ** 4) + 1e-6
    neighbours = KDTree(points[chances > 0.3]).query(points, 3)[0] / width
    features = [
        logit(chances.clip(1e-4, 1 - 1e-4)) / 3,
        *(level, np.log(level), 5 * sample(edge, places), *(3 / (1 + neighbours.T))),
        *(np.log(width), np.log1p(interior.sum() / width**2) / 3 - 2),
        sample(local_mean(seen, np.ones_like(seen), width), places) - 1,
    ]
    for scale in _SCALES:
        features += _filtered(image, weights, envelope, interior, max(scale * width, 0.5), places)
    return np.stack(np.broadcast_arrays(*features), -1).clip(-6, 6).astype(np.float32)


def contrasts(features: Any, xp: Any) -> Any:
    """Each candidate's depth in standard deviations of the noise, by the filter that suits it."""
    return xp.amax(xp.sinh(features[:, _OWN::_PER_FILTER] + 1.5), 1)


def _filtered(
    image: np.ndarray,
    weights: np.ndarray,
    envelope: np.ndarray,
    interior: np.ndarray,
    width: float,
    places: np.ndarray,
) -> list[Any]:
    """Each dip in a difference of Gaussians, against the bumps of the cloud's interior."""
    near, wide = (local_mean(image - envelope, weights, scale * width) for scale in (1, 2.5))
    level, depth = sample(envelope, places), sample(wide - near, places)
    dips = (wide - near) / np.sqrt(envelope + 0.15)  # the atoms' noise grows as √n
    bumps = np.minimum(dips, 0) ** 2
    noise = np.sqrt(2 * np.average(bumps, weights=interior)) + 1e-4
    around = np.sqrt(2 * sample(local_mean(bumps, weights, 5 * width), places)) + 1e-4
    dips, own = dips / noise, sample(dips, places) / noise
    features = [
        *(np.arcsinh(own) - 1.5, own.clip(-2, 8) / 2 - 1.5, np.log(around / noise)),
        *(np.arcsinh(5 * depth / level) - 1, sample(near, places) / level, np.log(noise) / 2 + 2),
        np.arcsinh(np.average(dips**3, weights=interior)),
        np.log(np.average(dips**2, weights=interior) + 1e-3),
    ]
    for signed in (dips, -dips):
        tops = (signed == maximum_filter(signed, 3)) & (interior > 0.4)
        heights = np.sort(np.r_[signed[tops], np.zeros(_RANKS[-1] + 1)])
        higher = len(heights) - np.searchsorted(heights, own.clip(1e-9))
        features += [np.log1p(higher) / 2 - 1, *(2 * np.arcsinh(heights[::-1][_RANKS]) - 3)]
    return features


def log_odds(features: Any, members: Any, layers: Any, xp: Any) -> Any:
    """`members` (images, candidates) is 1 for an image's own candidates. `xp` is numpy or torch."""
    relu, state = layers["relu"], layers["first"](features)
    for turn in range(ROUNDS):
        gates = layers["sigmoid"](layers[f"gates{turn}"](state) + 2 * features[:, :1])
        shares = members * gates.T[:, None]
        total = shares.sum(-1)[..., None] + 0.2
        pools = xp.concatenate([shares @ relu(state) / total, xp.log(total)], -1)
        context = layers[f"pools{turn}"](pools.swapaxes(0, 1).reshape(len(members), -1))
        state = state + layers[f"out{turn}"](relu(layers[f"in{turn}"](state) + members.T @ context))
    # The noise has no say in a dip that is far deeper than any of its own.
    say = 1 / (1 + (contrasts(features, xp) / _BEYOND_DOUBT) ** 4)
    return 3 * features[:, 0] + say * layers["last"](relu(state))[:, 0]
