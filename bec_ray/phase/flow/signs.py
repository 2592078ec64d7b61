"""The charges of a trapped cloud's cores: as a rigid lattice, or as vortices in free motion."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from bec_ray.phase.flow.balance import Balance, fit_balance
from bec_ray.phase.flow.charges import log_weights, solve_ising
from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.couplings import find_couplings
from bec_ray.phase.flow.lattice import fit_lattice
from bec_ray.phase.flow.velocity import Flow, solve_flows
from bec_ray.phase.vortices import LEAST_CONFIDENCE

# These are fitted to the calibration seeds, by benchmarks/flow_calibrate.py.
COOLING = 1.0  # multiplies the couplings
SHARPNESS = 0.92  # multiplies the log odds of each charge
LEAST_MOVING = 0.873  # the least probability of a charge that is given in free motion
RIGID_ODDS = -3.0  # the log odds of a lattice, before the places are seen

_MOST_MOVING = 80  # cores; the couplings were never tried on more
_STILL = 0.09  # the greatest roughness of a lattice, which holds no sound
_SUREST = 0.999
# The limits of a balance that is met. Sound mimics a flat or a stiff cloud, but seldom both.
_RIGID_TRAP, _MOVING_TRAP = (0.75, 1.3), (0.62, 1.65)
_MOST_STIFFENING, _POWER, _SHALLOWEST = 0.2, (0.7, 1.3), 0.9
_SOUND_STIFFENING = 0.33


@dataclass(frozen=True, eq=False)
class Signs:
    """The likeliest `flow`, and the `confidence` in each of its charges.

    `omega` is the pattern's Ω in trap frequencies, or None if it is not rigid. `rigid_odds` is the
    log odds that it is. `flaw` says how Bernoulli's balance fails, and is empty if it is met.
    """

    flow: Flow
    confidence: np.ndarray
    balance: Balance
    omega: float | None
    rigid_odds: float | None
    flaw: str

    @property
    def known(self) -> np.ndarray:
        """Which charges may be given. Many moving ones are near 0.8, and would often be wrong."""
        least = LEAST_MOVING if self.omega is None else LEAST_CONFIDENCE
        known = (self.confidence >= least) & (not self.flaw)
        # A lone charge among several cores has nothing to be relative to.
        return np.asarray(known & (known.sum() > 1 or len(known) == 1))


def find_signs(cores: Cores, pixel_x0: float, random: np.random.Generator) -> Signs:
    """For one or more cores. `pixel_x0` is the size of a pixel of their frame."""
    count = len(cores.places)
    charges, confidence = np.ones(count), np.full(count, _SUREST if count == 1 else 0.5)
    odds = None
    if count > 1:
        lattice = fit_lattice(cores)
        odds = lattice.evidence + RIGID_ODDS
        if count <= _MOST_MOVING:
            couplings = COOLING * find_couplings(cores)
            posterior = solve_ising(couplings, random)
            # The density around the cores may speak against like charges, wherever the cores are.
            odds += min(
                float(log_weights(charges, couplings)) - posterior.log_sum + count * np.log(2), 0
            )
            charges, confidence = posterior.decide()
            # Through noise or blur these probabilities proved too high, so none is claimed.
            confidence = expit(cores.sharp * SHARPNESS * logit(confidence.clip(0.5, _SUREST)))
        if odds > 0 and cores.roughness < _STILL:
            balance = fit_balance(cores, lattice.flow, lattice.omega, pixel_x0)
            alike = np.clip(0.5 + expit(odds) * (lattice.alike - 0.5), 0.5, _SUREST)
            if (charges == charges[0]).all():
                alike = np.maximum(alike, confidence)
            omega = lattice.omega / pixel_x0**2
            return Signs(
                lattice.flow, alike, balance, omega, odds, _flaw(cores, balance, rigid=True)
            )
    flow = solve_flows(cores, charges)[0]
    balance = fit_balance(cores, flow, None, pixel_x0)
    return Signs(flow, confidence, balance, None, odds, _flaw(cores, balance, rigid=False))


def _flaw(cores: Cores, balance: Balance, *, rigid: bool) -> str:
    weakest, strongest = _RIGID_TRAP if rigid else _MOVING_TRAP
    flattened = cores.cloud.power < _POWER[0] and balance.stiffening > _SOUND_STIFFENING
    parabolic = not flattened and cores.cloud.power < _POWER[1]
    if not weakest < balance.trap < strongest:
        return "the cloud does not fit the stated trap, as in a box or with a wrong pixel size"
    # Noise alone may soften the pressure a little, but a 3D cloud is pointed as well.
    softest = _MOST_STIFFENING * (0.6 if cores.cloud.power > 1 else 1)
    stiff = -softest < balance.stiffening < _MOST_STIFFENING
    if not (stiff if rigid else parabolic):
        return "the profile is not a 2D gas's in a harmonic trap, as in a 3D or a thick cloud"
    if cores.depth < _SHALLOWEST:
        return "the cores are not empty, as in a 3D cloud or with more blur than was stated"
    return ""
