"""What a physicist checks first. `modes` is (..., M, M); energies are in units of ħω."""

from dataclasses import dataclass

import numpy as np

from bec_ray.core.errors import InputError, check_number
from bec_ray.core.units import quantum_nk
from bec_ray.pgpe.basis import as_modes, mode_energies, mode_mask, synthesise
from bec_ray.pgpe.hamiltonian import Hamiltonian, quartic_basis


def energy(modes: np.ndarray, *, c_nl: float) -> np.ndarray:
    """E = (Σ εₙ|cₙ|² + ½ C_nl ∫|ψ|⁴) / Σ|cₙ|² of each state, shape (...)."""
    return _moment(modes, c_nl, "energy")


def chemical_potential(modes: np.ndarray, *, c_nl: float) -> np.ndarray:
    """⟨H⟩ = (Σ εₙ|cₙ|² + C_nl ∫|ψ|⁴) / Σ|cₙ|² of each state, shape (...).

    This is μ for a stationary state. A thermal gas has a lower μ, which `summarise` gives.
    """
    return _moment(modes, c_nl, "chemical_potential")


def occupations(modes: np.ndarray, *, atoms: float = 1.0) -> np.ndarray:
    """The mean number of atoms in each mode over all the states given, shape (M, M)."""
    power = (abs(_ensemble(modes)) ** 2).mean(axis=0)
    shares: np.ndarray = power / power.sum()
    return check_number("atoms", atoms, above=0) * shares


def top_occupation(modes: np.ndarray, *, atoms: float) -> float:
    """The mean number of atoms in a mode of the highest shell, which is the least occupied."""
    filled = occupations(modes, atoms=atoms)
    return float(filled[mode_energies(len(filled) + 1) == len(filled)].mean())


def condensate_fraction(modes: np.ndarray) -> float:
    """Penrose and Onsager's: the largest eigenvalue of ⟨c c†⟩ over the states, over its trace.

    With S independent states, a gas with no condensate still gives about 1/S or more.
    """
    states = _ensemble(modes)
    states = states[:, mode_mask(states.shape[-1] + 1)]
    if len(states) < 2:
        raise InputError("A condensate fraction needs an ensemble; modes holds only one state.")
    weights = np.linalg.svd(states, compute_uv=False) ** 2
    return float(weights[0] / weights.sum())


def temperature(modes: np.ndarray, *, c_nl: float, atoms: float) -> float:
    """k_B T / ħω of an equilibrium ensemble, by Rugh's microcanonical formula.

    1/T = ⟨∇·(v / v·∇E)⟩ with v = (H − ⟨H⟩) c, a direction that changes the energy and keeps the
    norm. A stationary state gives 0.
    """
    states = _ensemble(modes)
    count = states.shape[-1]
    operator = Hamiltonian(check_number("c_nl", c_nl, at_least=0), count + 1)
    basis, levels = quartic_basis(count), operator.energies
    all_modes = (basis**2).T @ operator.mask @ basis**2  # Σₙ φₙ² at the nodes
    inverses = []
    for c in states:
        _, per_atom, mu, spread = operator.moments(c)
        if spread < 1e-6 * mu:
            return 0.0
        v = operator.apply(c) - mu * c
        v_squared = np.vdot(v, v).real
        psi, v_field = synthesise(np.stack([c, v]), basis, basis)
        density = abs(psi) ** 2
        trace = (levels - mu * operator.mask).sum() + 2 * c_nl * (all_modes * density).sum()
        mixing = (2 * density * abs(v_field) ** 2 + ((psi * v_field.conj()) ** 2).real).sum()
        curvature = (np.vdot(v, levels * v).real + c_nl * mixing) / v_squared - mu
        inverses.append((trace - 2 * (mu - per_atom) - curvature) / v_squared)
    return check_number("atoms", atoms, above=0) / float(np.mean(inverses))


@dataclass(frozen=True)
class Summary:
    """An equilibrium ensemble's state. Energies are per atom, and they and k_B T are in ħω."""

    energy: float
    chemical_potential: float
    temperature: float
    temperature_nk: float | None
    condensate_fraction: float
    top_occupation: float


def summarise(
    modes: np.ndarray, *, c_nl: float, atoms: float, trap_hz: float | None = None
) -> Summary:
    """All the observables of an ensemble. With `trap_hz`, the temperature is given in nK too.

    The chemical potential is the thermodynamic one. Equipartition over the K − 1 modes besides
    the norm and global phase gives μ = ⟨H⟩ − (K − 1) k_B T / N.
    """
    heat = temperature(modes, c_nl=c_nl, atoms=atoms)
    free_modes = int(mode_mask(np.shape(modes)[-1] + 1).sum()) - 1
    mean_operator = float(chemical_potential(modes, c_nl=c_nl).mean())
    return Summary(
        energy=float(energy(modes, c_nl=c_nl).mean()),
        chemical_potential=mean_operator - free_modes * heat / atoms,
        temperature=heat,
        temperature_nk=None if trap_hz is None else heat * quantum_nk(trap_hz),
        condensate_fraction=condensate_fraction(modes),
        top_occupation=top_occupation(modes, atoms=atoms),
    )


def _ensemble(modes: np.ndarray) -> np.ndarray:
    states = as_modes(modes)
    states = states.reshape(-1, *states.shape[-2:]).astype(complex)
    if len(states) == 0 or not states.any(axis=(1, 2)).all():
        raise InputError("modes holds no state, or one that is all zero. Give fields of norm 1.")
    return states


def _moment(modes: np.ndarray, c_nl: float, name: str) -> np.ndarray:
    states = _ensemble(modes)
    operator = Hamiltonian(check_number("c_nl", c_nl, at_least=0), states.shape[-1] + 1)
    values = [getattr(operator.moments(state), name) for state in states]
    return np.reshape(values, np.shape(modes)[:-2])[()]
