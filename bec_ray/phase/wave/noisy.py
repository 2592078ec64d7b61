"""The wave fit through noise: rounds of ever longer searches, each of which sharpens the centre.

The cutoff's hard edge carries much of what the image says about the phase, and half a pixel's
error in the centre blunts it. A rough field fixes the centre better than the density alone can.
"""

from dataclasses import dataclass, replace

import numpy as np

from bec_ray.pgpe.basis import hermite_functions, mode_energies, mode_mask, quadrature
from bec_ray.phase.wave.cutoff import Cloud
from bec_ray.phase.wave.likelihood import Likelihood
from bec_ray.phase.wave.replicas import STEP, align, find_consensus, overlap, time_average
from bec_ray.phase.wave.search import NoiseProfile, Search

# Searches, and snapshots in each. They bound the time. Hidden ripples double an iteration's cost.
_ROUNDS = {False: ((4, 30), (4, 80), (6, 190)), True: ((4, 25), (4, 170))}
_CLOSE, _ROUGH, _HOPELESS = 0.93, 0.3, 0.12  # fidelities between the best field and a search
_EXPLAINED, _POOR = 1.12, 1.7  # χ² per degree of freedom
_PROBE_X0 = 0.05


@dataclass(frozen=True)
class NoisyFit:
    cloud: Cloud
    modes: np.ndarray
    replicas: np.ndarray  # independent answers, aligned with `modes`
    agreement: float
    misfit: float  # χ² per degree of freedom, of the nearest likeliest field
    iterations: int
    blurred: bool  # whether ripples were hidden, and had to be filled in


@dataclass(frozen=True)
class Trial:
    """The likeliest field near a guess, for one centre and cutoff."""

    cloud: Cloud
    modes: np.ndarray
    misfit: float  # χ² per degree of freedom, above that of the best density with this cutoff
    cost: float  # minus the log-posterior


def fit_noisy(cloud: Cloud, profile: NoiseProfile, seed: int) -> NoisyFit:
    random, iterations = np.random.default_rng(seed), 0
    earlier: list[Trial] = []
    for number, (searches, snapshots) in enumerate(_ROUNDS[Search(cloud, profile).refills]):
        search = Search(cloud, profile)
        replicas = np.array([time_average(search, random, snapshots) for _ in range(searches)])
        found = find_consensus(replicas)
        guesses = [found.modes, *replicas]
        trials = [relax(cloud, guess, profile) for guess in guesses] + earlier
        best = min(trials, key=lambda trial: trial.cost)
        # Melting the best field again removes walls that are left in it.
        again = relax(cloud, time_average(search, random, snapshots, best.modes), profile)
        best, before = min(best, again, key=lambda trial: trial.cost), cloud
        iterations += (searches + 1) * snapshots * STEP
        support = sorted(overlap(best.modes, replica) for replica in replicas)[-2]
        if support > _ROUGH:
            best = _recentre(best, profile)
        if support > _CLOSE or (support > _ROUGH and best.misfit > _POOR and not search.refills):
            best = _recut(_recentre(best, profile), profile)
        cloud, earlier = best.cloud, [best]
        if (support > _CLOSE and best.misfit < _EXPLAINED) or (number and support < _HOPELESS):
            break
    replicas = align(_carry(replicas, before, cloud), best.modes)
    mean = align(_carry(found.modes, before, cloud)[None], best.modes)[0]
    # Where no field explains the image, the searches' mean is closer to the truth than any one.
    share, norm = np.clip(best.misfit - _EXPLAINED, 0, 0.8), np.linalg.norm(best.modes)
    # A blur makes the descent slow.
    likeliest = polish(cloud, best.modes, 400).modes if search.refills else best.modes
    modes = (1 - share) * likeliest / norm + share * mean / np.linalg.norm(mean)
    modes *= norm / np.linalg.norm(modes)
    return NoisyFit(
        cloud, modes, replicas, found.agreement, best.misfit, iterations, search.refills
    )


def relax(cloud: Cloud, guess: np.ndarray, profile: NoiseProfile) -> Trial:
    search = Search(cloud, profile)
    search.resume(guess)
    for search.softness, iterations in ((1.5, 100), (4.0, 200)):
        search.wander(iterations, 0.1)
    return polish(cloud, search.modes(), 40)


def polish(cloud: Cloud, guess: np.ndarray, iterations: int) -> Trial:
    """Descend on the true likelihood, with thermal occupations as a Gaussian prior."""
    likelihood, count = Likelihood(cloud), cloud.count
    precision = mode_energies(count + 1) / (count * (cloud.occupation or 1))
    modes = likelihood.polish(guess, iterations, 2 * cloud.noise * precision)
    excess = likelihood.excess(modes)[0] / cloud.noise
    cost = (excess + cloud.expansion.unexplained / cloud.noise) / 2
    cost += float((precision * abs(modes) ** 2).sum())
    return Trial(cloud, modes, excess / likelihood.freedom, cost)


def _retry(trial: Trial, shift: np.ndarray, more: int, profile: NoiseProfile) -> Trial:
    cloud = replace(
        trial.cloud, expansion=trial.cloud.expansion.moved(shift[0], shift[1], 2 * more)
    )
    return relax(cloud, _carry(trial.modes, trial.cloud, cloud), profile)


def _recentre(trial: Trial, profile: NoiseProfile) -> Trial:
    """One Newton step on the cost. It is as steep in every direction, so x and y share one."""
    here = _retry(trial, np.zeros(2), 0, profile)
    around = [_retry(trial, s * _PROBE_X0, 0, profile) for s in np.r_[np.eye(2), -np.eye(2)]]
    ahead, behind = np.reshape([other.cost for other in around], (2, 2))
    curvature = max((ahead + behind).mean() - 2 * here.cost, abs(ahead - behind).max() / 4, 1e-9)
    step = _retry(trial, _PROBE_X0 * (behind - ahead) / (2 * curvature), 0, profile)
    return min([here, step, *around], key=lambda other: other.cost)


def _recut(trial: Trial, profile: NoiseProfile) -> Trial:
    """Add a shell of modes if it fills like the one below, and explains more than chance would."""
    wider = _retry(trial, np.zeros(2), 1, profile)
    count, filled = wider.cloud.count, np.fliplr(abs(wider.modes) ** 2)
    needed = trial.cost - wider.cost > count and filled.trace() > 0.5 * filled.trace(1)
    return wider if needed else trial


def _carry(modes: np.ndarray, old: Cloud, new: Cloud) -> np.ndarray:
    """Amplitudes (..., M, M) about one cloud's centre, as those about another's."""
    shift = np.subtract(new.expansion.centre, old.expansion.centre) * old.expansion.camera.pixel_x0
    nodes, weights = (np.sqrt(2) * values for values in quadrature(new.count + old.count))
    along_x, along_y = (
        (hermite_functions(new.count, nodes) * weights) @ hermite_functions(old.count, nodes + s).T
        for s in shift
    )
    return np.asarray(along_x @ modes @ along_y.T * mode_mask(new.count + 1))
