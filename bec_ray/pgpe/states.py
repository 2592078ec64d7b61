"""Starting states: the ground state, and random states of a given energy."""

from dataclasses import dataclass

import numpy as np

from bec_ray.core.errors import BecRayError, InputError, check_number
from bec_ray.pgpe.basis import check_e_cut
from bec_ray.pgpe.hamiltonian import Hamiltonian


@dataclass(frozen=True)
class GroundState:
    """Amplitudes (e_cut − 1, e_cut − 1) of norm 1, with energy per atom and μ in units of ħω."""

    modes: np.ndarray
    energy: float
    chemical_potential: float


def ground_state(*, c_nl: float, e_cut: int) -> GroundState:
    """The lowest state of −∇²/2 + r²/2 + C_nl |ψ|² below the cutoff, found in imaginary time.

    >>> round(ground_state(c_nl=100.0, e_cut=40).energy, 5)
    3.94594
    """
    operator = Hamiltonian(check_number("c_nl", c_nl, at_least=0), check_e_cut(e_cut))
    modes = np.zeros((e_cut - 1, e_cut - 1), complex)
    modes[0, 0] = 1
    for _ in range(100_000):
        applied = operator.apply(modes)
        mu = np.vdot(modes, applied).real
        residual = applied - mu * modes
        if np.linalg.norm(residual) < 1e-12 * mu:
            return GroundState(modes, operator.moments(modes).energy, float(mu))
        # A step of 1/2μ, implicit in the oscillator's energy, is stable at any cutoff.
        modes -= residual / (operator.energies + 2 * mu)
        modes /= np.linalg.norm(modes)
    raise BecRayError(f"The ground state at c_nl={c_nl:g} did not converge. Raise e_cut.")


def perturbed_state(
    *, energy: float, c_nl: float, e_cut: int, seed: int | np.random.Generator = 0
) -> np.ndarray:
    """The ground state plus random amplitudes, scaled to `energy` per atom; norm 1, (M, M).

    The added amplitudes have Gaussian magnitudes and uniform phases. The state is not yet thermal.
    """
    from scipy.optimize import brentq

    energy = check_number("energy", energy)
    ground = ground_state(c_nl=c_nl, e_cut=e_cut)
    if energy < ground.energy:
        raise InputError(
            f"energy {energy:g} is below the ground state's {ground.energy:.6f} "
            f"(c_nl={c_nl:g}, e_cut={e_cut}). Ask for more than that."
        )
    operator, random = Hamiltonian(c_nl, e_cut), np.random.default_rng(seed)
    shape = ground.modes.shape
    noise = operator.mask * random.normal(size=shape) * np.exp(2j * np.pi * random.random(shape))
    noise /= np.linalg.norm(noise)

    def mixture(angle: float) -> np.ndarray:
        mixed: np.ndarray = np.cos(angle) * ground.modes + np.sin(angle) * noise
        return mixed / np.linalg.norm(mixed)

    def excess(angle: float) -> float:
        return operator.moments(mixture(angle)).energy - energy

    if excess(np.pi / 2) < 0:
        raise InputError(
            f"energy {energy:g} is more than random modes below e_cut={e_cut} hold "
            f"({energy + excess(np.pi / 2):.1f}). Raise e_cut."
        )
    return ground.modes if excess(0) >= 0 else mixture(brentq(excess, 0, np.pi / 2))
