"""The likeliest field near a guess, and the centre and cutoff that make it likeliest."""

from dataclasses import dataclass

import numpy as np

from bec_ray.pgpe.basis import hermite_functions, mode_energies, mode_mask, quadrature
from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.likelihood import Likelihood
from bec_ray.phase.wave.replicas import time_average
from bec_ray.phase.wave.search import NoiseProfile, Search

_PROBE_X0 = 0.04
_DESCENT = 40  # iterations


@dataclass(frozen=True)
class Trial:
    """The likeliest field near a guess, for one centre and cutoff."""

    cloud: ExpandedCloud
    modes: np.ndarray
    misfit: float  # χ² per degree of freedom, above that of the best density with this cutoff
    cost: float  # minus the log-posterior


def relax(cloud: ExpandedCloud, guess: np.ndarray, profile: NoiseProfile) -> Trial:
    search = Search(cloud, profile)
    search.resume(guess)
    for search.softness, iterations in ((1.5, 100), (4.0, 200)):
        search.wander(iterations, 0.1)
    return polish(cloud, search.modes(), _DESCENT)


def polish(cloud: ExpandedCloud, guess: np.ndarray, iterations: int) -> Trial:
    """Descend on the true likelihood, with thermal occupations as a Gaussian prior."""
    likelihood, count = Likelihood(cloud), cloud.count
    precision = mode_energies(count + 1) / (count * (cloud.occupation or 1))
    modes = likelihood.polish(guess, iterations, 2 * cloud.noise * precision)
    excess = likelihood.excess(modes)[0] / cloud.noise
    cost = (excess + cloud.expansion.unexplained / cloud.noise) / 2
    cost += float((precision * abs(modes) ** 2).sum())
    return Trial(cloud, modes, excess / likelihood.freedom, cost)


def follow(trial: Trial, cloud: ExpandedCloud) -> Trial:
    """The trial about another cloud's centre, after a short descent."""
    return polish(cloud, carry(trial.modes, trial.cloud, cloud), _DESCENT)


def recentre(trial: Trial) -> Trial:
    """One Newton step on the cost. It is as steep in every direction, so x and y share one.

    The field does not fully follow each probe, so the step falls short, and is safe to repeat.
    """

    def at(shift: np.ndarray) -> Trial:
        return follow(trial, trial.cloud.moved(shift[0], shift[1]))

    here = polish(trial.cloud, trial.modes, _DESCENT)
    around = [at(sign * _PROBE_X0) for sign in np.r_[np.eye(2), -np.eye(2)]]
    ahead, behind = np.reshape([other.cost for other in around], (2, 2))
    curvature = max((ahead + behind).mean() - 2 * here.cost, abs(ahead - behind).max() / 4, 1e-9)
    return at(_PROBE_X0 * (behind - ahead) / (2 * curvature))


def recut(trial: Trial, more: int, profile: NoiseProfile, random: np.random.Generator) -> Trial:
    """The trial with `more` shells of modes, once a search has had time to fill them."""
    cloud = trial.cloud.moved(0, 0, more)
    start = carry(trial.modes, trial.cloud, cloud)
    return recentre(relax(cloud, time_average(Search(cloud, profile), random, 60, start), profile))


def filling(modes: np.ndarray) -> float:
    """The top shell's occupation over that of the three below it.

    In a search's mean it is about 0.9, or 0.3 if the true field has no such shell.
    """
    shells = np.fliplr(abs(modes) ** 2)
    top, *below = (shells.diagonal(depth).mean() for depth in range(4))
    return float(top / np.mean(below))


def carry(modes: np.ndarray, old: ExpandedCloud, new: ExpandedCloud) -> np.ndarray:
    """Amplitudes (..., M, M) about one cloud's centre, as those about another's."""
    shift = np.subtract(new.expansion.centre, old.expansion.centre) * old.expansion.camera.pixel_x0
    nodes, weights = (np.sqrt(2) * values for values in quadrature(new.count + old.count))
    along_x, along_y = (
        (hermite_functions(new.count, nodes) * weights) @ hermite_functions(old.count, nodes + s).T
        for s in shift
    )
    return np.asarray(along_x @ modes @ along_y.T * mode_mask(new.count + 1))
