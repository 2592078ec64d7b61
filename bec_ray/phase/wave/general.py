"""The wave fit of any thermal gas: two teams of searches, until their mosaics agree."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy.ndimage import gaussian_filter

from bec_ray.phase.wave.mosaic import Mosaic
from bec_ray.phase.wave.posterior import Posterior, Trial

# The phase at the nodes, from their density, its error, their spacing in x₀, and a view's number
Guide = Callable[[np.ndarray, float, float, int], np.ndarray]
_ROUNDS, _VIEWS = 8, 8
_USUAL_NODES = 128**2  # a larger grid gets fewer rounds
_HOT = ((0.2, 0.1, 3), (0.2, 0.3, 3), (0.15, 0.18, 2))  # damping, softness and cut of a search
_COOL = 0.12, 0.3, 3.7
_LONG, _SHORT, _DESCENT = 900, 180, 300  # iterations
_AGREED = 0.97


@dataclass(frozen=True)
class GeneralFit:
    """`teams` are two independent answers, and `others` the latest fields that were tried.

    The `agreement` is the share of the cloud in which the teams have the same sign.
    """

    posterior: Posterior
    best: Trial
    teams: list[Trial]
    others: list[Trial]
    agreement: float
    misfit: float

    @property
    def settled(self) -> bool:
        return self.agreement > _AGREED


def fit_general(
    posterior: Posterior, random: np.random.Generator, guide: Guide | None
) -> GeneralFit:
    mosaics = [Mosaic(posterior.smooth * (posterior.seen > 0.1)) for _ in range(3)]
    tried: list[Trial] = []
    teams: list[Trial] = []
    bulk = posterior.bulk

    def attempt(team: int, start: np.ndarray, iterations: int, style: tuple[float, ...]) -> Trial:
        trial = posterior.polish(posterior.search(start, iterations, *style), _DESCENT)
        for mosaic in {mosaics[team], mosaics[2]}:
            mosaic.add(trial.field, trial.costs)
        tried.append(trial)
        return trial

    for number in range(int(np.clip(_ROUNDS * _USUAL_NODES / bulk.size, 3, _ROUNDS))):
        amplitude = np.sqrt(posterior.density.clip(0))
        for team in (0, 1):
            view, style = 2 * number + team, _HOT[number % len(_HOT)]
            if guide and view < _VIEWS:
                error = 0.3 * np.sqrt(np.median(posterior.variance[bulk]))
                phase = guide(0.85 * posterior.density, error, 0.175, view)
                attempt(team, amplitude * np.exp(1j * phase), _SHORT, _COOL)
            else:
                attempt(
                    team,
                    amplitude * (1 + np.exp(2j * np.pi * random.random(amplitude.shape))),
                    _LONG,
                    style,
                )
            if teams:
                attempt(team, teams[team].field, _LONG, style)
        teams = [attempt(team, mosaics[team].field(), _SHORT, _COOL) for team in (0, 1)]
        _adjust(posterior, min(teams, key=attrgetter("cost")), number)
        agreement = (1 + abs(np.sign(kinship(teams[0].field, teams[1].field))[bulk].mean())) / 2
        if agreement > _AGREED:
            break
    joined = attempt(2, mosaics[2].field(), _SHORT, _COOL)
    best = min(
        (posterior.polish(each.modes, _DESCENT) for each in (joined, *teams)),
        key=attrgetter("cost"),
    )
    best = posterior.polish(best.modes, 6 * _DESCENT)
    misfit = float(best.misfits[bulk].mean())
    return GeneralFit(posterior, best, teams, tried[-8:], float(agreement), misfit)


def kinship(field: np.ndarray, other: np.ndarray) -> np.ndarray:
    """At each node, 1 where the fields differ by a phase, and −1 where they are conjugate."""
    direct, mirrored, one, two = (
        abs(gaussian_filter(each, 3.0))
        for each in (field * other.conj(), field * other, abs(field) ** 2, abs(other) ** 2)
    )
    return np.asarray((direct**2 - mirrored**2) / (one * two + 1e-30))


def _adjust(posterior: Posterior, trial: Trial, number: int) -> None:
    """Correct the background and the optical density, which a rough field already shows."""
    posterior.level -= 1.5 * trial.excess
    if (depth := posterior.depth) and number < 2:
        costs = []
        for posterior.depth in depth * np.array([0.8, 1, 1.2]):
            costs.append(posterior.polish(trial.modes, _DESCENT // 3).cost)
        low, middle, high = costs
        curvature = max(low + high - 2 * middle, abs(low - high) / 4, 1e-9)
        posterior.depth = depth * (1 + 0.2 * (low - high) / (2 * curvature))
        posterior.linearise(trial.field)
