"""The field behind a noisy image, as the mean of searches that are kept just molten.

A search that freezes keeps its walls between patches of ψ and of its conjugate. One that is
molten moves among the fields that the image allows, and its time average is close to their mean.
Independent searches then say how far that mean can be trusted.
"""

from dataclasses import dataclass

import numpy as np

from bec_ray.phase.wave.search import Search

STEP = 100  # iterations between snapshots
_MOLTEN = {False: (0.22, 0.5), True: (0.2, 0.3)}  # softness, without and with hidden ripples
DAMPING = {False: 0.1, True: 0.16}


@dataclass(frozen=True)
class Consensus:
    modes: np.ndarray
    agreement: float  # the fidelity between the means of two halves of the searches


def time_average(
    search: Search, random: np.random.Generator, count: int, start: np.ndarray | None = None
) -> np.ndarray:
    """The mean of the later of `count` snapshots of one search, from `start` or from scratch."""
    if start is None:
        search.restart(random)
    else:
        search.resume(start)
    snapshots = []
    for softness in np.geomspace(*_MOLTEN[search.refills], count):
        search.softness = softness
        search.wander(STEP, DAMPING[search.refills])
        snapshots.append(search.modes())
    return mean_field(np.array(snapshots[count // 3 :]), snapshots[-1])


def find_consensus(replicas: np.ndarray) -> Consensus:
    """The mean of independent answers (searches, M, M), in which outliers count less."""
    typical = max(replicas, key=lambda a: sum(overlap(a, b) for b in replicas))
    mean = mean_field(replicas, typical, robust=True)
    halves = [mean_field(half, mean, robust=True) for half in (replicas[::2], replicas[1::2])]
    return Consensus(mean, overlap(*halves))


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    """The fidelity of two fields, with the better of b and its conjugate."""
    return float(abs(np.vdot(align(b[None], a), a)) ** 2 / (np.vdot(a, a) * np.vdot(b, b)).real)


def align(fields: np.ndarray, guide: np.ndarray) -> np.ndarray:
    """Each field or its conjugate, at the global phase that is closest to the guide's."""
    direct, mirrored = np.tensordot(fields.conj(), guide, 2), np.tensordot(fields, guide, 2)
    flip = abs(mirrored) > abs(direct)
    turn = np.exp(1j * np.angle(np.where(flip, mirrored, direct)))
    return np.asarray(np.where(flip[:, None, None], fields.conj(), fields) * turn[:, None, None])


def mean_field(fields: np.ndarray, guide: np.ndarray, robust: bool = False) -> np.ndarray:
    """The mean of fields, each turned to match it. If `robust`, those far from it count less."""
    for _ in range(3):
        weights = [overlap(guide, field) ** 2 + 1e-12 for field in fields] if robust else None
        guide = np.average(align(fields, guide), axis=0, weights=weights)
    return guide
