"""The ground state, random states of a given energy, their equilibration, and its cutoff."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from bec_ray.core.errors import BecRayError, InputError, check_number
from bec_ray.pgpe.basis import MAX_E_CUT, check_e_cut
from bec_ray.pgpe.dynamics import PERIOD, evolve
from bec_ray.pgpe.hamiltonian import Hamiltonian
from bec_ray.pgpe.observables import top_occupation

# The rule allows up to 10 atoms in a top mode. The margin covers a pilot run's sampling error.
_TOP_OCCUPATION = 9.5
_CLOSE_CALL = 0.07  # a short pilot scatters by about this share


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


def sample_trajectories(
    start: np.ndarray,
    periods: Sequence[float],
    *,
    c_nl: float,
    tolerance: float = 1e-4,
    threads: int | None = None,
    device: str = "cpu",
) -> np.ndarray:
    """States at the given times, in trap periods, from `start` (..., M, M): (..., times, M, M)."""
    states, e_cut = [start], start.shape[-1] + 1
    for gap in np.diff(periods, prepend=0):
        states.append(
            evolve(
                states[-1],
                c_nl=c_nl,
                e_cut=e_cut,
                duration=PERIOD * gap,
                tolerance=tolerance,
                threads=threads,
                device=device,
            )
        )
    return np.stack(states[1:], axis=-3)


def check_above_ground(energy: float, c_nl: float) -> float:
    """The energy per atom above the ground state's, which must be positive."""
    # The Thomas–Fermi μ is √(C_nl/π); this cutoff leaves the ground state converged.
    ground = ground_state(c_nl=c_nl, e_cut=min(MAX_E_CUT, 30 + int(2 * math.sqrt(c_nl / math.pi))))
    if check_number("energy", energy) <= ground.energy:
        raise InputError(
            f"energy {energy:g} is not above the ground state's {ground.energy:.6f} "
            f"(c_nl={c_nl:g}). Ask for more than that."
        )
    return energy - ground.energy


@cache
def choose_cutoff(*, energy: float, c_nl: float, atoms: float) -> int:
    """The lowest cutoff at which a top mode holds under 10 atoms in equilibrium.

    A classical field needs at least 1 there. Occupations come from pilot runs of 16 trap periods,
    or 60 for a close call, with a fixed seed, so the choice depends on the arguments alone.
    """
    check_number("atoms", atoms, above=0)
    check_above_ground(energy, check_number("c_nl", c_nl, at_least=0))

    @cache
    def occupation(e_cut: int) -> float:
        try:
            start = perturbed_state(energy=energy, c_nl=c_nl, e_cut=e_cut).astype(np.complex64)
        except InputError:  # too few modes to hold this energy
            return math.inf
        pilot = sample_trajectories(start, np.linspace(6, 16, 41).tolist(), c_nl=c_nl)
        if abs(top_occupation(pilot, atoms=atoms) / _TOP_OCCUPATION - 1) < _CLOSE_CALL:
            pilot = sample_trajectories(pilot[-1], np.linspace(4, 44, 161).tolist(), c_nl=c_nl)
        return top_occupation(pilot, atoms=atoms)

    crowded, sparse = 1, MAX_E_CUT + 1
    e_cut = min(round(1.55 * energy) + 1, MAX_E_CUT)
    while sparse - crowded > 1:
        ratio = occupation(e_cut) / _TOP_OCCUPATION
        crowded, sparse = (e_cut, sparse) if ratio >= 1 else (crowded, e_cut)
        # The occupation falls about as the fourth power of the cutoff.
        guess = math.ceil(e_cut * min(ratio**0.25, 1.3))
        e_cut = min(max(guess, crowded + 1), sparse - 1)
    if sparse > MAX_E_CUT or occupation(sparse) < 1:
        raise InputError(
            f"No cutoff up to {MAX_E_CUT} puts 1 to 10 of {atoms:g} atoms in a top mode at energy "
            f"{energy:g}. Change the energy or the atom number, or give e_cut."
        )
    return sparse
