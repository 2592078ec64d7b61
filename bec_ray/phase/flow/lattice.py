"""Whether the cores are like vortices that turn as one rigid pattern, as in a rotating trap.

Close to a core, Bernoulli's balance says that the vortex moves with the flow there, and drifts
along the contours of the density. For like charges these velocities follow from the places alone.
That they all equal Ω ẑ × r for one Ω is the rule in a rotating ground state, and a coincidence in
a cloud whose vortices lie at random. A core's slip from the pattern is measured in ħ/m over the
spacing of the cores. In a symmetric arrangement it is no coincidence, whatever the charges are, so
the places only propose a lattice, and `rivals` tests it on the density.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.frame import sample
from bec_ray.phase.flow.velocity import Flow, dot, solve_flows

_DRIFT = 0.73  # of ẑ × ∇ ln ρ: the part of a core's drift that the smooth phase leaves out
_RIGID_SLIPS = np.array([0.012, 0.025, 0.05, 0.1])  # from a clean image to a very noisy one
_FREE_SLIPS = np.array([0.2, 0.4, 0.8, 1.6])
_TAILS = 3  # Student's ν: a missed core makes its neighbours slip


@dataclass(frozen=True, eq=False)
class Lattice:
    """All charges +1, turning at `omega` in the frame's units.

    `evidence` is the log likelihood ratio of the places against free motion.
    """

    flow: Flow
    omega: float
    evidence: float


def fit_lattice(cores: Cores) -> Lattice:
    """For two or more cores."""
    z = cores.places
    flow, turning = solve_flows(cores, np.ones(len(z)))
    down, across = np.gradient(np.log(np.maximum(cores.outline / cores.peak, 0.05)))
    drift = -1j * _DRIFT * (sample(across, z) + 1j * sample(down, z))
    velocities, spacing = flow.at_cores() + drift, _spacing(z)
    rigid = 1j * (z - cores.centre) - turning.at_cores()
    weights = np.ones(len(z))
    for _ in range(3):
        omega = float(weights @ dot(velocities, rigid) / (weights @ abs(rigid) ** 2 + 1e-300))
        slips = abs(velocities - omega * rigid) * spacing
        weights = 1 / (_TAILS + (slips / (np.median(slips) + 1e-9)) ** 2)
    evidence = _log_likelihood(slips, _RIGID_SLIPS) - _log_likelihood(slips, _FREE_SLIPS)
    return Lattice(flow + turning * omega, omega, evidence)


def is_symmetric(places: np.ndarray, centre: complex) -> bool:
    """Whether a turn or a mirror maps two or more complex places on themselves.

    It acts about their mean, or for a pair about the cloud's `centre`. The RMS error that is let
    pass grows with their number, to a fifth of their spacing, as a chance match gets rarer.
    """
    z = places - (places.mean() if len(places) > 2 else centre)
    heading, first = np.exp(1j * np.angle(z))[:, None], abs(z).argsort()[len(z) // 2]
    turns = heading / heading[first]
    # A slight turn would map any places on themselves.
    turns = turns[abs(np.angle(turns[:, 0])) > np.pi / min(len(z), 12)]
    images = np.vstack([z * turns, z.conj() * heading * heading[first]])
    error = np.sqrt((abs(images[..., None] - z).min(axis=2) ** 2).mean(axis=1)).min()
    return bool(error < min(0.015 * len(z), 0.2) * _spacing(z))


def _spacing(places: np.ndarray) -> float:
    return float(np.median(np.sort(abs(places - places[:, None]), axis=1)[:, 1]))


def _log_likelihood(slips: np.ndarray, scales: np.ndarray) -> float:
    """Up to a constant, and averaged over scales. Ω uses up one component."""
    spread = np.log1p((slips[:, None] / scales) ** 2 / _TAILS).sum(axis=0)
    return float(logsumexp(-(_TAILS / 2 + 1) * spread - (2 * len(slips) - 1) * np.log(scales)))
