"""A thermal simulation's settings, and its division into tasks that can run anywhere."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError, check_integer, check_number
from bec_ray.core.experiment import Experiment, Gas, Trap
from bec_ray.pgpe.basis import check_e_cut
from bec_ray.pgpe.dynamics import check_tolerance
from bec_ray.pgpe.snapshots import Snapshot, to_table
from bec_ray.pgpe.states import (
    check_above_ground,
    choose_cutoff,
    perturbed_state,
    sample_trajectories,
)

# The paper's gas. Its Eq. 16 puts the 3D coupling into 2D, and is used for this preset alone.
PAPER_C_NL = 980.37993
PAPER_ATOMS = 15_000
PAPER_TRAP_HZ = 100.0


def lab_coupling(
    *,
    atoms: float,
    axial_hz: float,
    species: str = "Rb87",
    scattering_length_a0: float | None = None,
) -> float:
    """C_nl = √(8π) N a / l_z of a pancake trap, with l_z = √(ħ/mω_z).

    The radial frequency sets the units of length and time, and does not enter. The scattering
    length a is in Bohr radii; by default it is the species' own at low magnetic field.

    >>> round(lab_coupling(atoms=15_000, axial_hz=2000, scattering_length_a0=106))
    1749
    """
    gas = Gas(species, check_number("atoms", atoms, above=0), scattering_length_a0 or None)
    trap = Trap(axial_hz=check_number("axial_hz", axial_hz, above=0))
    return 0.0 if scattering_length_a0 == 0 else atoms * Experiment(trap, gas).coupling


@dataclass(frozen=True)
class SimulationConfig(Config):
    """Thermal trajectories of one gas. With no parameter of the gas given, it is the paper's.

    Otherwise give `atoms`, and either `c_nl` or the lab's `axial_hz` (with `species` and
    `scattering_length_a0` if they are not Rb87's). `trap_hz` converts temperatures to nK.
    """

    energies: tuple[float, ...] = (23.0,)  # per atom, in ħω
    trajectories: int = 1  # at each energy
    samples: int = 100  # from each trajectory, evenly spread over `sample_periods`
    settle_periods: float = 100.0
    sample_periods: float = 100.0
    c_nl: float | None = None
    atoms: float | None = None
    species: str | None = None
    trap_hz: float | None = None
    axial_hz: float | None = None
    scattering_length_a0: float | None = None
    e_cut: int | None = None  # by default, chosen at each energy by the occupation rule
    tolerance: float = 1e-5  # per trap period: 0.2% at most over the default 200
    precision: Literal["single", "double"] = "single"
    device: Literal["cpu", "cuda"] = "cpu"
    batch: int = 1  # trajectories in one task; a GPU needs hundreds
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.energies:
            raise InputError("energies must list at least one energy.")
        for name in ("trajectories", "samples", "batch"):
            check_integer(name, getattr(self, name), at_least=1)
        check_integer("seed", self.seed, at_most=2**53)
        check_number("settle_periods", self.settle_periods, at_least=0)
        check_number("sample_periods", self.sample_periods, above=0)
        check_tolerance(self.tolerance)
        if self.e_cut is not None:
            check_e_cut(self.e_cut)
        for name in ("atoms", "trap_hz"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), above=0)
        for energy in self.energies:
            check_number("energies", energy)
        check_above_ground(min(self.energies), self.coupling)

    @property
    def is_paper_gas(self) -> bool:
        lab = (self.species, self.trap_hz, self.axial_hz, self.scattering_length_a0)
        return all(value is None for value in (self.c_nl, self.atoms, *lab))

    @property
    def atom_number(self) -> float:
        if self.atoms is None and not self.is_paper_gas:
            raise InputError("atoms is required for any gas but the paper's.")
        return float(self.atoms or PAPER_ATOMS)

    @property
    def radial_hz(self) -> float | None:
        return PAPER_TRAP_HZ if self.is_paper_gas else self.trap_hz

    @property
    def coupling(self) -> float:
        """C_nl, however it was given."""
        if self.is_paper_gas:
            return PAPER_C_NL
        atoms = self.atom_number
        if self.c_nl is not None and self.axial_hz is None and self.scattering_length_a0 is None:
            return check_number("c_nl", self.c_nl, above=0)
        if self.c_nl is not None or self.axial_hz is None:
            raise InputError("Give either c_nl, or axial_hz and any scattering_length_a0.")
        return lab_coupling(
            atoms=atoms,
            axial_hz=self.axial_hz,
            species=self.species or "Rb87",
            scattering_length_a0=self.scattering_length_a0,
        )

    @property
    def rows(self) -> int:
        return len(self.energies) * self.trajectories * self.samples

    @property
    def tasks(self) -> int:
        return len(self.energies) * math.ceil(self.trajectories / self.batch)


def simulate_task(config: SimulationConfig, task: int) -> pa.Table:
    """The rows of one of `config.tasks` batches of trajectories. They depend on nothing else."""
    level, group = divmod(task, config.tasks // len(config.energies))
    energy, c_nl, atoms = float(config.energies[level]), config.coupling, config.atom_number
    e_cut = config.e_cut or choose_cutoff(energy=energy, c_nl=c_nl, atoms=atoms)
    at_this_energy = range(level * config.trajectories, (level + 1) * config.trajectories)
    trajectories = at_this_energy[group * config.batch : (group + 1) * config.batch]
    generators = [np.random.default_rng([config.seed, trajectory]) for trajectory in trajectories]
    start = np.array(
        [perturbed_state(energy=energy, c_nl=c_nl, e_cut=e_cut, seed=rng) for rng in generators],
        np.complex64 if config.precision == "single" else np.complex128,
    )
    gap = config.sample_periods / config.samples
    periods = [config.settle_periods + gap * (i + 1) for i in range(config.samples)]
    states = sample_trajectories(
        start, periods, c_nl=c_nl, tolerance=config.tolerance, threads=1, device=config.device
    )
    return to_table(
        [
            Snapshot(
                t * config.samples + i, t, config.seed, periods[i], energy, c_nl, atoms, e_cut, c
            )
            for t, history in zip(trajectories, states, strict=True)
            for i, c in enumerate(history)
        ]
    )
