"""Frozen solitons, shot by shot: a latent too high for the thermal state that the rest are in."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.inference.config import EncodingConfig
from bec_ray.inference.ensemble import Ensemble
from bec_ray.inference.forward import Optics
from bec_ray.inference.summaries import turns
from bec_ray.inference.thermal import BLUR_ERROR, fit_thermal
from bec_ray.sine_gordon.phases import unwrap
from bec_ray.sine_gordon.zero import Zero

if TYPE_CHECKING:
    from bec_ray.inference.encode import Encoding

MIN_SHOTS = 30
WEAK_Q = 4.0  # below it thermal windings are common, and no shot can be told from them
_LEAST_TURNS = 0.42  # a little less than a soliton spans when it is at the picture's edge
_FITTED_SHOTS, _THERMAL_SHOTS = 1000, 12_000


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


def flag_solitons(code: Encoding, false_alarms: float, lambda_t_um: float) -> SolitonFlags:
    """Hold each setting against shots of the thermal state that fits it, through the same model.

    The state is fitted to the phases and not to the latents, so the rate of false alarms does not
    depend on what the model responds to. Shots that may hold a soliton are left out of the fit.
    """
    EncodingConfig(false_alarms=false_alarms, lambda_t_um=lambda_t_um)  # which checks them
    config, psf_um = code.model.config, code.settings["psf_um"]
    if config.group_size > 1 or config.channels > 1 or psf_um is None:
        raise InputError("Soliton flags need the blur, and a model of single shots of one channel.")
    optics = Optics(code.settings["pixels"], code.settings["pixel_um"], False, "Rb87")
    threshold, matched = np.full((2, len(code)), np.nan)
    for number in np.unique(code.setting):
        shots = np.flatnonzero((code.setting == number) & ~np.isnan(code.latent))
        if len(shots) < MIN_SHOTS:
            continue
        phase = code.phase[shots[:: 1 + (len(shots) - 1) // _FITTED_SHOTS], :, 0]
        zero = Zero(referenced=bool(code.referenced[shots[0]]))
        problem, fit, _ = fit_thermal(
            Ensemble(phase, zero.referenced), optics, psf_um, BLUR_ERROR * psf_um, None, 0,
            lambda_t_um, max(_LEAST_TURNS, float(np.median(turns(phase)))),
        )  # fmt: skip
        state, latents = problem.bounded(fit.parameters), list[float]()
        simulator = problem.simulator(state, 3000)
        while len(latents) < _THERMAL_SHOTS * min(1, 100 / optics.pixels):
            thermal = zero.removed_from(unwrap(simulator(200 + len(latents))(state, dither=0)))
            latents.extend(code.model.posterior(thermal[..., None].astype(np.float32))[0][:, 0])
        own = code.setting == number
        threshold[own], matched[own] = np.quantile(latents, 1 - false_alarms), fit.region.q.value
    return SolitonFlags(code.latent > threshold, threshold, matched)


def roc_curve(score: np.ndarray, truth: np.ndarray) -> Roc:
    """The shares of the false and of the true shots that score above each possible threshold."""
    order = np.argsort(-score)
    ends = np.flatnonzero(np.diff(score[order], append=-np.inf))  # ties pass together
    shares = (np.cumsum(kind[order])[ends] / kind.sum() for kind in (~truth, truth))
    return Roc(*(np.concatenate([[0], share]) for share in shares))
