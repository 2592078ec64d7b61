"""The wave fit through noise: rounds of ever longer searches, until a field explains the image."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.lifted import CYCLE, LiftedSearch
from bec_ray.phase.wave.likelihood import (
    Trial,
    carry,
    filling,
    follow,
    offset,
    polish,
    recentre,
    recut,
    relax,
)
from bec_ray.phase.wave.search import (
    DAMPING,
    STEP,
    NoiseProfile,
    Search,
    align,
    find_consensus,
    overlap,
    time_average,
)

# Searches, and snapshots in each, without and with hidden ripples. They bound the time.
_ROUNDS = {False: ((4, 30), (4, 80), (6, 190)), True: ((8, 50),)}
_CYCLES = 5  # of the lifted search
_TOLERANCE = 0.25  # a cycle whose misfit is worse by this counts 1/e as much
_CLOSE, _ROUGH, _HOPELESS = 0.93, 0.3, 0.12  # fidelities between the best field and a search
_EXPLAINED = 1.12  # χ² per degree of freedom
_QUICK, _WALLED = 22, 2.5  # the snapshots of a quick search, and a misfit that shows a wall
_EMPTY = 0.48  # the top shell's filling
_cost = attrgetter("cost")
_PROBES_X0 = 0.07 * np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])
_FURTHEST_X0 = 0.2  # in one step
_FILLED = 0.66  # the least `filling` of a shell that is added


@dataclass(frozen=True)
class NoisyFit:
    cloud: ExpandedCloud
    modes: np.ndarray
    replicas: np.ndarray  # independent answers, aligned with `modes`
    followers: np.ndarray  # the means of searches that went on from those, aligned too
    agreement: float  # a fidelity: of halves of the searches, or of two with the best field
    misfit: float  # χ² per degree of freedom, of the nearest likeliest field
    iterations: int
    blurred: bool  # whether ripples were hidden, and had to be filled in


def fit_noisy(cloud: ExpandedCloud, profile: NoiseProfile, random: np.random.Generator) -> NoisyFit:
    blurred, iterations = Search(cloud, profile).refills, 0
    earlier: list[Trial] = []
    for number, (searches, snapshots) in enumerate(_ROUNDS[blurred]):
        search = Search(cloud, profile)
        replicas = np.array([time_average(search, random, snapshots) for _ in range(searches)])
        found, iterations = find_consensus(replicas), iterations + searches * snapshots * STEP
        trials = [relax(cloud, guess, profile) for guess in (found.modes, *replicas[:4])]
        best = min(trials + earlier, key=_cost)
        support = sorted(overlap(best.modes, replica) for replica in replicas)[-2]
        if lifted := blurred and support <= _CLOSE and found.agreement > _HOPELESS:
            best, mean, followers = _lift(cloud, found.modes, profile)
            iterations += len(followers) * CYCLE
        else:
            # Annealing the best field again removes walls that are left in it.
            again = time_average(search, random, snapshots, best.modes)
            iterations += snapshots * STEP
            best = min(best, relax(cloud, again, profile), key=_cost)
            support = sorted(overlap(best.modes, replica) for replica in replicas)[-2]
            if support > _ROUGH:
                best = _adjust(best, found.modes, profile, random)
            mean, *followers = carry(np.array([found.modes, again]), cloud, best.cloud)
        replicas, cloud, earlier = carry(replicas, cloud, best.cloud), best.cloud, [best]
        if (support > _CLOSE and best.misfit < _EXPLAINED) or (number and support < _HOPELESS):
            break
    best = polish(cloud, best.modes, 200) if blurred else best  # a blur makes the descent slow
    # Where the likeliest field is in doubt, the searches' mean is as close to the truth.
    share = np.clip(best.misfit - _EXPLAINED, 0.5 * lifted, 0.8)
    modes = (1 - share) * _unit(best.modes) + share * _unit(align(mean[None], best.modes)[0])
    modes = np.linalg.norm(best.modes) * _unit(modes)
    aligned = align(replicas, modes), align(np.array(followers), modes)
    agreement = max(found.agreement, support)
    return NoisyFit(cloud, modes, *aligned, agreement, best.misfit, iterations, blurred)


def fit_quickly(
    cloud: ExpandedCloud, profile: NoiseProfile, random: np.random.Generator
) -> NoisyFit | None:
    """A few searches, which in light noise soon explain the image; or None if they do not."""
    search, wider = Search(cloud, profile), cloud.moved(0, 0, 1)
    replicas = [time_average(search, random, _QUICK)]
    for number in range(1, 4):
        replicas.append(time_average(search, random, _QUICK))
        again = time_average(search, random, _QUICK, find_consensus(np.array(replicas)).modes)
        trial = polish(wider, carry(again, cloud, wider), 25)
        moved = cloud.moved(*offset(trial.modes))
        best = polish(moved, carry(trial.modes, wider, moved), 25)
        if best.misfit < _EXPLAINED and filling(best.modes) > _EMPTY:
            means = align(carry(np.array([*replicas, again]), cloud, moved), best.modes)
            agreement, iterations = overlap(best.modes, means[-1]), 3 * number * _QUICK * STEP
            return NoisyFit(
                moved, best.modes, means[:-1], means[-1:], agreement, best.misfit, iterations, False
            )
        search = Search(moved, profile)
        # A wall that two searches have kept will stay.
        walled = best.misfit > _WALLED
        replicas = [time_average(search, random, 2 * _QUICK) if walled else best.modes]
        cloud, wider = moved, moved.moved(0, 0, 1)
    return None


def _adjust(
    trial: Trial, mean: np.ndarray, profile: NoiseProfile, random: np.random.Generator
) -> Trial:
    """A rough field fixes the centre and the cutoff better than `locate` can."""
    trial = recentre(trial)
    if max(filling(mean), filling(trial.modes)) < _EMPTY:
        return recut(trial, -1, profile, random)
    trial = recentre(trial)
    if trial.misfit > _EXPLAINED:
        wider = recut(trial, 1, profile, random)
        # Any added shell explains some noise, and any search may mend some walls.
        if trial.cost - wider.cost > 4 * wider.cloud.count and filling(wider.modes) > _EMPTY:
            return wider
    return trial


def _lift(
    cloud: ExpandedCloud, start: np.ndarray, profile: NoiseProfile
) -> tuple[Trial, np.ndarray, list[np.ndarray]]:
    """The lifted search's best trial; and about its centre, the whole mean and each cycle's."""
    search, cycles = LiftedSearch(cloud, start), []
    for number in range(_CYCLES):
        mean = search.cycle(cloud)
        cycles.append((mean, trial := relax(cloud, mean, profile)))
        cloud = recentre(trial).cloud if number < _CYCLES // 2 else cloud
    means = [carry(mean, trial.cloud, cloud) for mean, trial in cycles]
    trials = [follow(trial, cloud) for _, trial in cycles]
    best = min(trials, key=_cost)
    weights = np.exp([(best.misfit - trial.misfit) / _TOLERANCE for trial in trials])
    return best, np.average(align(np.array(means), best.modes), 0, weights), means


def _unit(modes: np.ndarray) -> np.ndarray:
    return np.asarray(modes / np.linalg.norm(modes))


def locate(
    cloud: ExpandedCloud, profile: NoiseProfile, random: np.random.Generator
) -> ExpandedCloud:
    """The centre and the cutoff, from searches that have not yet found the field.

    The density's ramp gives the centre to 0.1 oscillator lengths, and may miss one shell. The hard
    edge of the cutoff carries much of what the image says about the phase, and half a pixel's error
    blunts it. Even a disordered search shows that edge better than the density does.
    """
    cloud = _centred(cloud, profile, random, 20)
    if Search(cloud, profile).refills:  # then the ramp errs less often than this test
        return _centred(cloud, profile, random, 20)
    wider = cloud.moved(0, 0, 1)
    filled = filling(time_average(Search(wider, profile), random, 60)) > _FILLED
    return _centred(wider if filled else cloud, profile, random, 30)


def _centred(
    cloud: ExpandedCloud, profile: NoiseProfile, random: np.random.Generator, snapshots: int
) -> ExpandedCloud:
    """Move to where the mean force vanishes, by a straight line through four probes."""
    forces, modes = [], None
    for probe in _PROBES_X0:
        search = Search(cloud.moved(*probe), profile)
        search.restart(random) if modes is None else search.resume(modes)
        search.softness, samples = 0.3, []
        for _ in range(snapshots):
            search.wander(60, DAMPING[search.refills])
            samples.append(search.force())
        forces.append(np.mean(samples[3:], axis=0))
        modes = search.modes()
    slope = np.vdot(_PROBES_X0, forces) / np.vdot(_PROBES_X0, _PROBES_X0)
    if not slope > 0:
        return cloud
    return cloud.moved(*np.clip(-np.mean(forces, axis=0) / slope, -_FURTHEST_X0, _FURTHEST_X0))
