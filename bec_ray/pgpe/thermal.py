"""Thermal states: equilibration, sampling, and the choice of the cutoff."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from bec_ray.core.errors import InputError, check_number
from bec_ray.pgpe.basis import MAX_E_CUT
from bec_ray.pgpe.dynamics import PERIOD, evolve
from bec_ray.pgpe.observables import top_occupation
from bec_ray.pgpe.states import ground_state, perturbed_state

# The rule allows up to 10 atoms in a top mode. The margin covers a pilot run's sampling error.
_TOP_OCCUPATION = 9.5
_CLOSE_CALL = 0.07  # a short pilot scatters by about this share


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
