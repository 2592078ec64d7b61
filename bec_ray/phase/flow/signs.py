"""The charges of a trapped cloud's cores: as a rigid lattice, or as vortices in free motion."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from bec_ray.core.vortices import LEAST_CONFIDENCE
from bec_ray.phase.flow.balance import Balance, Terms
from bec_ray.phase.flow.charges import SUREST, ChargeCalibration, solve_ising
from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.couplings import find_couplings
from bec_ray.phase.flow.lattice import fit_lattice, is_symmetric
from bec_ray.phase.flow.rivals import weigh_rivals
from bec_ray.phase.flow.velocity import Flow, solve_flows


@dataclass(frozen=True, eq=False)
class Signs:
    """The likeliest `flow`, and the `confidence` in each of its charges.

    `omega` is the pattern's Ω in trap frequencies, or None if it is not rigid. `rigid_odds` is the
    log odds that it is, from the places alone. `flaw` says how Bernoulli's balance fails, and is
    empty if it is met. `doubt` says what hides the charges, if none is known.
    """

    flow: Flow
    confidence: np.ndarray
    balance: Balance
    omega: float | None
    rigid_odds: float | None
    flaw: str
    doubt: str = "Noise, blur or sound hides their charges from Bernoulli's balance."

    @property
    def known(self) -> np.ndarray:
        return self.confidence >= LEAST_CONFIDENCE


def find_signs(cores: Cores, pixel_x0: float, random: np.random.Generator) -> Signs:
    """For one or more cores. `pixel_x0` is the size of a pixel of their frame."""
    calibration, count = ChargeCalibration.shipped(), len(cores.places)
    if count == 1:
        return _in_motion(cores, np.ones(1), np.full(1, SUREST), None, pixel_x0)
    lattice = fit_lattice(cores)
    odds = lattice.evidence + calibration.rigid_odds
    if odds > 0:
        terms = Terms(cores, lattice.flow, lattice.omega)
        alike = weigh_rivals(cores, terms).alike(calibration.sound)
        alike = np.clip(0.5 + expit(odds) * (alike - 0.5), 0.5, SUREST)
        if np.median(alike) >= LEAST_CONFIDENCE:
            omega = lattice.omega / pixel_x0**2
            return _tested(cores, lattice.flow, alike, terms.balance(pixel_x0), omega, odds)
    charges, chance = np.ones(count), np.full(count, 0.5)
    if count <= calibration.moving["cores"][1]:
        charges, chance = solve_ising(find_couplings(cores), random).decide()
    # Through noise or blur these probabilities proved too high, so none is given. Nor is one
    # where every vortex meets the same sound, which the network takes for independent evidence.
    symmetric = is_symmetric(cores.places, cores.centre)
    trusted = (
        cores.sharp and not symmetric and cores.roughness <= calibration.moving["roughness"][1]
    )
    confidence = calibration.confidence(chance) if trusted else np.full(count, 0.5)
    signs = _in_motion(cores, charges, confidence, odds, pixel_x0)
    doubt = "They lie symmetrically, and the density does not show that their charges are alike."
    return replace(signs, doubt=doubt) if symmetric else signs


def _in_motion(
    cores: Cores, charges: np.ndarray, confidence: np.ndarray, odds: float | None, pixel_x0: float
) -> Signs:
    flow = solve_flows(cores, charges)[0]
    return _tested(cores, flow, confidence, Terms(cores, flow, None).balance(pixel_x0), None, odds)


def _tested(
    cores: Cores,
    flow: Flow,
    confidence: np.ndarray,
    balance: Balance,
    omega: float | None,
    odds: float | None,
) -> Signs:
    """No charge is sure if the balance fails, nor surer than the best that it is relative to."""
    flaw = balance_flaw(cores, balance, rigid=omega is not None)
    most = 0.5 if flaw else np.sort(confidence)[-2:][0]
    return Signs(flow, np.minimum(confidence, most), balance, omega, odds, flaw)


def balance_flaw(cores: Cores, balance: Balance, *, rigid: bool) -> str:
    """How the image departs from a 2D gas in the stated harmonic trap; empty if it does not."""
    limits = ChargeCalibration.shipped()
    weakest, strongest = limits.rigid_trap if rigid else limits.moving_trap
    flattened = cores.cloud.power < limits.power[0] and balance.stiffening > limits.sound_stiffening
    parabolic = not flattened and cores.cloud.power < limits.power[1]
    if not weakest < balance.trap < strongest:
        return "the cloud does not fit the stated trap, as in a box or with a wrong pixel size"
    # Noise alone may soften the pressure a little, but a 3D cloud is pointed as well.
    softest = limits.most_stiffening * (0.6 if cores.cloud.power > 1 else 1)
    stiff = -softest < balance.stiffening < limits.most_stiffening
    if not (stiff if rigid else parabolic):
        return "the profile is not a 2D gas's in a harmonic trap, as in a 3D or a thick cloud"
    if cores.depth < limits.least_depth:
        return "the cores are not empty, as in a 3D cloud or with more blur than was stated"
    return ""
