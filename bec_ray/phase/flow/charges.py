"""Charges and their probabilities from Ising couplings, log p(s) = sᵀ J s / 2 + constant."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from scipy.special import expit, logit, softmax

from bec_ray.phase.calibration import Calibration

_MOST_ENUMERATED = 13
_REPLICAS, _TEMPERATURES = 512, 24
SUREST = 0.999


@dataclass(frozen=True, eq=False)
class Posterior:
    """Assignments (states, cores) of ±1, with their probabilities."""

    states: np.ndarray
    shares: np.ndarray

    def decide(self) -> tuple[np.ndarray, np.ndarray]:
        """Each core's likelier charge, and the probability that it is right relative to the others.

        A reversal of all charges changes nothing, so a state is compared in the sense that the
        *other* cores vote for, the surer ones more. A core cannot vouch for itself.
        """
        agreement = self.states.T @ (self.states * self.shares[:, None])
        lean = np.linalg.eigh(agreement**3)[1][:, -1]
        for _ in range(3):
            votes = self.states * lean * abs(lean) + 1e-30
            sense = np.sign(votes @ (1 - np.eye(len(lean))))
            lean = self.shares @ (self.states * sense)
        return np.where(lean < 0, -1, 1), (1 + np.minimum(abs(lean), 1)) / 2


def solve_ising(couplings: np.ndarray, random: np.random.Generator) -> Posterior:
    """By enumeration for a few cores, and otherwise by annealing a population."""
    count = len(couplings)
    if count <= _MOST_ENUMERATED:
        states = np.where(np.arange(2**count)[:, None] >> np.arange(count) & 1, -1.0, 1.0)
        return Posterior(states, softmax(_log_weights(states, couplings)))
    groups = clusters(1 / (abs(couplings) + 1e-9))
    cuts = [(np.flatnonzero(group), couplings[:, group] * ~group[:, None]) for group in groups]
    states = random.choice([-1.0, 1.0], (_REPLICAS, count))
    betas = np.linspace(0, 1, _TEMPERATURES + 1) ** 2
    for beta, step in zip(betas[1:], np.diff(betas), strict=True):
        gains = step * _log_weights(states, couplings)
        comb = (np.arange(_REPLICAS) + random.random()) / _REPLICAS
        states = states[np.searchsorted(np.cumsum(softmax(gains))[:-1], comb)]
        for (members, cut), draws in zip(cuts, random.random((len(cuts), _REPLICAS)), strict=True):
            bond = (states @ cut * states[:, members]).sum(axis=1)
            states[:, members] *= np.where(draws < expit(-2 * beta * bond), -1, 1)[:, None]
    return Posterior(states, np.full(_REPLICAS, 1 / _REPLICAS))


def _log_weights(states: np.ndarray, couplings: np.ndarray) -> np.ndarray:
    return np.asarray((states @ couplings * states).sum(axis=-1) / 2)


def clusters(distances: np.ndarray) -> np.ndarray:
    """Every core, and every group of single linkage but the whole: bool (groups, cores).

    A tight pair is reversed as one, which flips of single cores would never do.
    """
    groups = list(np.eye(len(distances), dtype=bool))
    for first, second, *_ in linkage(squareform(distances, checks=False))[:-1].astype(int):
        groups.append(groups[first] | groups[second])
    return np.array(groups)


@dataclass(frozen=True)
class ChargeCalibration(Calibration):
    """From the evidence for a charge to its confidence. benchmarks/flow_calibrate.py fits it.

    Attributes:
        sharpness: multiplies the network's log odds of a moving charge.
        margin: is then taken off them, since a wrong charge costs more than a missing one.
        rigid_odds: the log odds of a lattice, before the places are seen.
        sound: the weight of sound against a lattice, in `Rivals.alike`.
        couplings_sha256: of the weights that were calibrated.
        moving, arranged: what the first two, and `sound`, were measured on: the number of images,
            and the least and greatest of each property. Beyond the greatest number of cores or
            roughness, no moving charge is given.
        rigid_trap, moving_trap, power, most_stiffening, sound_stiffening, least_depth: the limits
            of a balance that is met, as `signs.balance_flaw` applies them. They were chosen by
            hand, and the script keeps them. Sound mimics a flat or a stiff cloud, but seldom both.
    """

    sharpness: float
    margin: float
    rigid_odds: float
    sound: float
    couplings_sha256: str
    moving: dict[str, Any]
    arranged: dict[str, Any]
    rigid_trap: list[float]
    moving_trap: list[float]
    power: list[float]
    most_stiffening: float
    sound_stiffening: float
    least_depth: float

    kind, path = "charge calibration", Path(__file__).with_name("charges.json")

    def confidence(self, chance: np.ndarray) -> np.ndarray:
        """From the network's probability of each moving charge."""
        return np.asarray(expit(self.sharpness * logit(chance) - self.margin).clip(0.5, SUREST))
