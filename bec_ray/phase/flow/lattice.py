"""Whether the cores are like vortices that turn as one rigid pattern, as in a rotating trap.

Close to a core, Bernoulli's balance says that the vortex moves with the flow there, and drifts
along the contours of the density. For like charges these velocities follow from the places alone.
That they all equal Ω ẑ × r for one Ω is the rule in a rotating ground state, and a coincidence in
any other cloud. A core's slip from the pattern is measured in ħ/m over the spacing of the cores.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp

from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.frame import sample
from bec_ray.phase.flow.velocity import Flow, dot, solve_flows, swirl

_DRIFT = 0.73  # of ẑ × ∇ ln ρ: the part of a core's drift that the smooth phase leaves out
_RIGID_SLIPS = np.array([0.012, 0.025, 0.05, 0.1])  # from a clean image to a very noisy one
_FREE_SLIPS = np.array([0.2, 0.4, 0.8, 1.6])
_TAILS = 3  # Student's ν: a missed core makes its neighbours slip
_STRAY = 0.003  # the prior odds of one opposite vortex in a lattice


@dataclass(frozen=True, eq=False)
class Lattice:
    """All charges +1, turning at `omega` in the frame's units.

    `evidence` is the log likelihood ratio of the places against free motion, and `alike` each
    vortex's probability of having the others' sign, if the pattern is rigid.
    """

    flow: Flow
    omega: float
    evidence: float
    alike: np.ndarray


def fit_lattice(cores: Cores) -> Lattice:
    """For two or more cores."""
    z = cores.places
    flow, turning = solve_flows(cores, np.ones(len(z)))
    down, across = np.gradient(np.log(np.maximum(cores.outline / cores.peak, 0.05)))
    drift = -1j * _DRIFT * (sample(across, z) + 1j * sample(down, z))
    offsets = z - z[:, None]
    spacing = np.median(np.sort(abs(offsets), axis=1)[:, 1])
    # Row 0 has like charges, and row k + 1 has vortex k reversed.
    reversals = -2 * (swirl(offsets) + np.diag(drift))
    velocities = flow.at_cores() + drift + np.vstack([np.zeros(len(z)), reversals])
    rigid = 1j * (z - cores.centre) - turning.at_cores()
    weights = np.ones(velocities.shape)
    for _ in range(3):
        omega = (weights * dot(velocities, rigid)).sum(axis=1) / (
            weights @ abs(rigid) ** 2 + 1e-300
        )
        slips = abs(velocities - omega[:, None] * rigid) * spacing
        weights = 1 / (_TAILS + (slips / (np.median(slips, axis=1, keepdims=True) + 1e-9)) ** 2)
    fits = _log_likelihood(slips, _RIGID_SLIPS)
    return Lattice(
        flow + turning * float(omega[0]),
        float(omega[0]),
        float(fits[0] - _log_likelihood(slips[:1], _FREE_SLIPS)[0]),
        expit(fits[0] - fits[1:] - np.log(_STRAY)),
    )


def _log_likelihood(slips: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Of each row of slips, up to a constant, averaged over scales. Ω uses up one component."""
    spread = np.log1p((slips[..., None] / scales) ** 2 / _TAILS).sum(axis=1)
    return np.asarray(
        logsumexp(-(_TAILS / 2 + 1) * spread - (2 * slips.shape[1] - 1) * np.log(scales), axis=1)
    )
