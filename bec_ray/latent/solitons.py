"""Frozen solitons, shot by shot: a latent too high for the thermal state that the rest are in."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bec_ray.core.errors import InputError, check_number
from bec_ray.latent.model import LatentModel
from bec_ray.latent.reference import FIT_NOISE_RAD
from bec_ray.sine_gordon.sampler import sample

MIN_SHOTS = 30
WEAK_Q = 4.0  # below it thermal windings are common, and no shot can be told from them
_QS = np.array([0, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 8, 12, 20])
_THERMAL_SHOTS = 8192
_SEED = 2**31  # not one that a user's simulated shots are likely to have


class SolitonFlags(NamedTuple):
    """One entry for each shot. A setting with under 30 usable shots has NaN, and no flag."""

    flagged: np.ndarray
    threshold: np.ndarray  # of the latent
    q: np.ndarray  # of the thermal state that the shot was held against


class Roc(NamedTuple):
    false_alarms: np.ndarray
    found: np.ndarray

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.found, self.false_alarms))


def winding(phase: np.ndarray) -> np.ndarray:
    """The net turns along each unwrapped shot. Rounded, it is the plain winding count."""
    return (phase[:, -1] - phase[:, 0]) / (2 * np.pi)


def check_flagging(false_alarms: float, lambda_t_um: float) -> None:
    check_number("false_alarms", false_alarms, at_least=0.001, at_most=0.2)
    check_number("lambda_t_um", lambda_t_um, above=0)


def flag_solitons(
    latent: np.ndarray,
    setting: np.ndarray,
    model: LatentModel,
    imaging: Mapping[str, Any],
    false_alarms: float,
    lambda_t_um: float,
) -> SolitonFlags:
    """Hold each setting against the simulated thermal state that has its median latent.

    The median is taken again without the flagged shots, since they raise it.
    """
    check_flagging(false_alarms, lambda_t_um)
    if model.config.group_size > 1 or model.config.channels > 1 or imaging["psf_um"] is None:
        raise InputError("Soliton flags need the blur, and a model of single shots of one channel.")
    levels = []
    for q in _QS:
        thermal = sample(
            q, lambda_t_um, _THERMAL_SHOTS, **imaging, seed=_SEED, fit_noise_rad=FIT_NOISE_RAD
        )
        latents = model.posterior(thermal[..., None].astype(np.float32))[0][:, 0]
        levels.append(np.quantile(latents, [0.5, 1 - false_alarms]))
    medians, limits = np.transpose(levels)
    threshold, matched = np.full((2, len(latent)), np.nan)
    for number in np.unique(setting):
        shots = setting == number
        own, limit = latent[shots & ~np.isnan(latent)], np.inf
        if len(own) < MIN_SHOTS:
            continue
        for _ in range(3):
            median = np.median(own[own <= max(limit, np.median(own))])
            q = np.interp(-median, np.maximum.accumulate(-medians), _QS)
            limit = np.interp(q, _QS, limits)
        threshold[shots], matched[shots] = limit, q
    return SolitonFlags(latent > threshold, threshold, matched)


def roc_curve(score: np.ndarray, truth: np.ndarray) -> Roc:
    """The shares of the false and of the true shots that score above each possible threshold."""
    order = np.argsort(-score)
    ends = np.flatnonzero(np.diff(score[order], append=-np.inf))  # ties pass together
    shares = (np.cumsum(kind[order])[ends] / kind.sum() for kind in (~truth, truth))
    return Roc(*(np.concatenate([[0], share]) for share in shares))
