"""The projected Gross–Pitaevskii equation of a 2D gas in a round harmonic trap.

Lengths are in x₀ = √(ħ/mω), times in 1/ω and energies in ħω. The field has norm 1.
"""

from bec_ray.pgpe.basis import mode_energies, mode_mask, render, render_slopes
from bec_ray.pgpe.dynamics import PERIOD, evolve
from bec_ray.pgpe.observables import (
    Summary,
    chemical_potential,
    condensate_fraction,
    energy,
    occupations,
    summarise,
    temperature,
    top_occupation,
)
from bec_ray.pgpe.simulation import PAPER_C_NL, SimulationConfig, lab_coupling, simulate_task
from bec_ray.pgpe.snapshots import Snapshot, read_ensemble, read_snapshots
from bec_ray.pgpe.states import (
    GroundState,
    choose_cutoff,
    ground_state,
    perturbed_state,
    sample_trajectories,
)

__all__ = [
    "PAPER_C_NL",
    "PERIOD",
    "GroundState",
    "SimulationConfig",
    "Snapshot",
    "Summary",
    "chemical_potential",
    "choose_cutoff",
    "condensate_fraction",
    "energy",
    "evolve",
    "ground_state",
    "lab_coupling",
    "mode_energies",
    "mode_mask",
    "occupations",
    "perturbed_state",
    "read_ensemble",
    "read_snapshots",
    "render",
    "render_slopes",
    "sample_trajectories",
    "simulate_task",
    "summarise",
    "temperature",
    "top_occupation",
]
