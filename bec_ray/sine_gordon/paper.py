"""The simulated data behind Figs. 4a, 5, 6 and 7 of the paper on the sine-Gordon VAE."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bec_ray.core.estimates import Curve, Estimate
from bec_ray.sine_gordon import statistics
from bec_ray.sine_gordon.moments import fourth_moment
from bec_ray.sine_gordon.sampler import quench, sample
from bec_ray.sine_gordon.setting import Setting
from bec_ray.sine_gordon.statistics import DriftDiffusion
from bec_ray.sine_gordon.transfer import DIFFUSION, GroundState, ground_state

PAPER = Setting(q=4.0)  # the paper's imaging; this Q is our choice for the quench
HOLD_MS = (0.0, 3.0, 5.0, 10.0)
DISTANCES = {1: np.pi / 2, 3: np.pi, 15: 3 * np.pi}  # in pixels, with each histogram's limit
EXPERIMENT_SHOTS = 1000
SOLITONS_PER_SHOT = 0.3


@dataclass(frozen=True)
class CoherenceCurves:
    exact_q: np.ndarray
    exact: np.ndarray
    ideal: Curve
    imaged: Curve


@dataclass(frozen=True)
class Increments:
    state: GroundState
    diffusion: float  # D in rad²/µm
    ideal: DriftDiffusion
    imaged: DriftDiffusion


@dataclass(frozen=True)
class Distributions:
    """Each protocol's histograms at one coherence: increments at `DISTANCES`, then the phase."""

    hold_ms: float
    coherence: float
    curves: dict[str, list[Curve]]


@dataclass(frozen=True)
class MomentBand:
    """Pairs of estimates, (⟨cos φ⟩, M⁽⁴⁾)."""

    edges: dict[float, tuple[Estimate, Estimate]]  # against Q, for each λ_T in µm
    few_shots: tuple[Estimate, Estimate]  # λ_T = 20 µm, with `EXPERIMENT_SHOTS`
    shots: int


def coherence_curves(shots: int, seed: int) -> CoherenceCurves:
    """Fig. 5."""
    qs, exact_q = np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12]), np.linspace(0, 12, 121)

    def curve(psf_um: float | None) -> Curve:
        ensembles = (sample(q, shots=shots, psf_um=psf_um, seed=seed) for q in qs)
        return Curve(qs, _stack([statistics.coherence_factor(each) for each in ensembles]))

    exact = np.array([ground_state(q).coherence for q in exact_q])
    return CoherenceCurves(exact_q, exact, curve(None), curve(PAPER.psf_um))


def increments(shots: int, seed: int) -> list[Increments]:
    """Fig. 6. The ideal field is read every 0.1 µm, where its increments show A and D."""

    def measured(q: float, pixels: int, pixel_um: float, psf_um: float | None) -> DriftDiffusion:
        phases = sample(q, shots=shots, pixels=pixels, pixel_um=pixel_um, psf_um=psf_um, seed=seed)
        return statistics.drift_and_diffusion(phases, pixel_um, bins=25, resamples=200)

    return [
        Increments(
            ground_state(q),
            DIFFUSION / PAPER.lambda_t_um,
            measured(q, 200, 0.1, None),
            measured(q, PAPER.pixels, PAPER.pixel_um, PAPER.psf_um),
        )
        for q in (1.0, 2.0, 3.0)
    ]


def distributions(shots: int, seed: int) -> list[Distributions]:
    """Fig. 7. The thermal and fast-cooled states each take the Q that matches the quench."""
    columns = []
    for hold_ms, quenched in zip(
        HOLD_MS, quench(PAPER.q, hold_ms=HOLD_MS, shots=shots, seed=seed), strict=True
    ):
        coherence = float(np.cos(quenched).mean())
        ensembles = {
            "quench": quenched,
            "thermal": matched(coherence, 0.0, shots, seed + 1),
            "fast-cooled": matched(coherence, SOLITONS_PER_SHOT, shots, seed + 2),
        }
        curves = {name: _histograms(phases) for name, phases in ensembles.items()}
        columns.append(Distributions(hold_ms, coherence, curves))
    return columns


def moment_band(shots: int, seed: int) -> MomentBand:
    """The theory in Fig. 4a."""

    def scan(
        qs: list[float], lambda_t_um: float, count: int, resamples: int
    ) -> tuple[Estimate, Estimate]:
        return moments_of([sample(q, lambda_t_um, count, seed=seed) for q in qs], resamples)

    qs = [0, 1, 1.4, 1.8, 2.2, 2.6, 3, 3.5, 4, 4.5, 5, 6, 8, 12]
    edges = {lambda_t_um: scan(qs, lambda_t_um, shots, 10) for lambda_t_um in (20.0, 30.0)}
    return MomentBand(edges, scan([0, 1, 1.5, 2, 2.5, 3, 4], 20.0, EXPERIMENT_SHOTS, 100), shots)


def matched(
    coherence: float, solitons_per_shot: float, shots: int, seed: int, max_q: float = PAPER.q
) -> np.ndarray:
    """Shots at the Q, up to `max_q`, that has this ⟨cos φ⟩."""
    q = float(np.interp(coherence, *_coherences(solitons_per_shot, seed, max_q)))
    return sample(q, shots=shots, seed=seed, solitons_per_shot=solitons_per_shot)


@lru_cache(maxsize=4)  # a figure matches many ensembles
def _coherences(solitons_per_shot: float, seed: int, max_q: float) -> tuple[np.ndarray, np.ndarray]:
    """Rising values of ⟨cos φ⟩, and the Q of each."""
    qs = np.linspace(0.2, max_q, round(3 * max_q))
    ensembles = (sample(q, shots=4096, seed=seed, solitons_per_shot=solitons_per_shot) for q in qs)
    return np.sort([np.cos(each).mean() for each in ensembles]), qs


def _histograms(phases: np.ndarray) -> list[Curve]:
    steps = [
        statistics.increment_histogram(phases, distance, limit=limit, resamples=200)
        for distance, limit in DISTANCES.items()
    ]
    return [*steps, statistics.phase_histogram(phases, limit=3 * np.pi, bins=61, resamples=200)]


def moments_of(ensembles: list[np.ndarray], resamples: int = 40) -> tuple[Estimate, Estimate]:
    """⟨cos φ⟩ and M⁽⁴⁾, each with a value for every ensemble."""
    coherence, moment = (
        _stack([statistic(each, resamples=resamples) for each in ensembles])
        for statistic in (statistics.coherence_factor, fourth_moment)
    )
    return coherence, moment


def _stack(estimates: list[Estimate]) -> Estimate:
    return Estimate(*np.array([(each.value, each.low, each.high) for each in estimates]).T)
