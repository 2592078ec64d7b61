"""The simulated data behind the paper's Figs. 2, 3 and 4."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bec_ray.core.estimates import Curve, Estimate
from bec_ray.inference.drift import sine_series
from bec_ray.inference.encode import Encoding, encode
from bec_ray.latent.model import LatentModel
from bec_ray.latent.reference import FIT_NOISE_RAD, SCANS
from bec_ray.sine_gordon import statistics
from bec_ray.sine_gordon.paper import PAPER, SOLITONS_PER_SHOT, matched, moments_of
from bec_ray.sine_gordon.render import render_fringes
from bec_ray.sine_gordon.sampler import fast_cooled, quench, sample
from bec_ray.sine_gordon.statistics import DriftDiffusion

SHOWN_QS = (1.5, 3.0, 6.0)
COOLED_QS = (1.5, 2.5, 4.0, 8.0)
HOLD_MS = (0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0, 12.0, 15.0, 20.0, 25.0, 30.0, 40.0)
_RESAMPLES = 40


@dataclass(frozen=True)
class Curves:
    """What Fig. 2 shows of one ensemble."""

    histogram: Curve
    increments: DriftDiffusion
    correlation: Curve
    drift: np.ndarray  # the coefficients of sin kφ


@dataclass(frozen=True)
class LatentSpace:
    sigma: np.ndarray  # (restarts, latents): each neuron's median σ
    active: np.ndarray  # the same shape
    curve: tuple[np.ndarray, np.ndarray]  # the latent, and the coherence generated at it
    encoded: list[Encoding]  # thermal shots at each Q of the reference set
    shown: list[tuple[float, Curves, Curves]]  # for `SHOWN_QS`: latent, data, generated
    moments: dict[str, tuple[Estimate, Estimate]]  # (⟨cos φ⟩, M⁽⁴⁾) of "data" and "generated"


class Roc(NamedTuple):
    false_alarms: np.ndarray
    found: np.ndarray

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.found, self.false_alarms))


@dataclass(frozen=True)
class Cooling:
    latents: list[tuple[Encoding, Encoding]]  # for `COOLED_QS`: thermal, and fast-cooled
    rocs: list[dict[str, Roc]]
    examples: np.ndarray  # (2, pixels): a shot from each peak at the strongest coupling
    pictures: np.ndarray


@dataclass(frozen=True)
class Quench:
    """Each entry holds the "quench", and the "thermal" states of the same coherence."""

    moments: dict[str, tuple[Estimate, Estimate]]
    latents: dict[str, Estimate]  # the median, and the range of 80% of the shots


def latent_space(
    model: LatentModel, shots: int, seed: int, restarts: tuple[np.ndarray, np.ndarray] | None
) -> LatentSpace:
    """Fig. 2. `restarts` is each neuron's σ and whether it is active; by default, `model`'s."""
    data = {
        each.q: sample(each.q, shots=shots, seed=seed + n, fit_noise_rad=FIT_NOISE_RAD)
        for n, each in enumerate(SCANS["q"].settings)
    }
    encoded = [_encode(phase, model) for phase in data.values()]
    latents = {q: model.latent_at(np.cos(phase).mean()) for q, phase in data.items()}
    generated = {q: model.generate(z, shots, PAPER.pixels, seed) for q, z in latents.items()}
    if restarts is None:
        phase = np.concatenate(list(data.values()), dtype=np.float32)[..., None]
        sigma = np.median(model.posterior(phase)[1], axis=0)
        restarts = sigma[None], np.arange(len(sigma))[None] < model.active
    return LatentSpace(
        sigma=restarts[0],
        active=restarts[1],
        curve=model.coherence_curve,
        encoded=encoded,
        shown=[(latents[q], curves_of(data[q]), curves_of(generated[q])) for q in SHOWN_QS],
        moments={
            "data": moments_of([*data.values()]),
            "generated": moments_of([*generated.values()]),
        },
    )


def curves_of(phase: np.ndarray) -> Curves:
    return Curves(
        statistics.phase_histogram(phase, resamples=_RESAMPLES),
        statistics.drift_and_diffusion(phase, PAPER.pixel_um, resamples=_RESAMPLES),
        statistics.correlation(phase, PAPER.pixel_um, resamples=_RESAMPLES),
        sine_series(phase, PAPER.pixel_um),
    )


def cooling(model: LatentModel, shots: int, seed: int) -> Cooling:
    """Fig. 3, with how well the latent and two plain numbers find the frozen solitons."""
    latents, rocs = [], []
    for q in COOLED_QS:
        cooled = fast_cooled(
            q,
            solitons_per_shot=SOLITONS_PER_SHOT,
            shots=shots,
            seed=seed,
            fit_noise_rad=FIT_NOISE_RAD,
        )
        code = _encode(cooled.phase, model)
        latents.append((_encode(_thermal_like(cooled.phase, seed + 1), model), code))
        scores = {
            "latent": code.latent,
            "winding": np.abs(code.winding),
            "mean of cos φ": -code.coherence,
        }
        rocs.append({name: roc_curve(each, cooled.solitons > 0) for name, each in scores.items()})
    examples = cooled.phase[np.argsort(code.latent)[[int(0.4 * shots), int(0.9 * shots)]]]
    return Cooling(latents, rocs, examples, render_fringes(examples, pixel_um=PAPER.pixel_um))


def after_quench(model: LatentModel, shots: int, seed: int) -> Quench:
    """Fig. 4."""
    quenched = list(quench(PAPER.q, hold_ms=HOLD_MS, shots=shots, seed=seed))
    ensembles = {
        "quench": quenched,
        "thermal": [_thermal_like(phase, seed + 1) for phase in quenched],
    }
    quantiles = {
        name: [np.quantile(_encode(phase, model).latent, [0.5, 0.1, 0.9]) for phase in each]
        for name, each in ensembles.items()
    }
    return Quench(
        {name: moments_of(each) for name, each in ensembles.items()},
        {name: Estimate(*np.transpose(each)) for name, each in quantiles.items()},
    )


def roc_curve(score: np.ndarray, truth: np.ndarray) -> Roc:
    """The shares of the false and of the true shots that score above each possible threshold."""
    order = np.argsort(-score)
    ends = np.flatnonzero(np.diff(score[order], append=-np.inf))  # ties pass together
    shares = (np.cumsum(kind[order])[ends] / kind.sum() for kind in (~truth, truth))
    return Roc(*(np.concatenate([[0], share]) for share in shares))


def _thermal_like(phase: np.ndarray, seed: int) -> np.ndarray:
    return matched(np.cos(phase).mean(), 0.0, len(phase), seed, max_q=6)


def _encode(phase: np.ndarray, model: LatentModel) -> Encoding:
    return encode(phase, PAPER.pixel_um, PAPER.psf_um, model=model)
