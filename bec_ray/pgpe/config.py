"""A thermal simulation's settings. --help reads them, so the numerics load only to check them."""

import math
from dataclasses import dataclass
from typing import Literal

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError, check_number
from bec_ray.core.experiment import Experiment, Gas, Trap
from bec_ray.core.options import option

_GAS, _SOLVER = "The gas, if it is not the paper's", "The solver"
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

    energies: tuple[float, ...] = option((23.0,), "Energy per atom, in ħω.", alias="energy")
    trajectories: int = option(1, "Trajectories at each energy.", at_least=1)
    samples: int = option(100, "Snapshots from each trajectory, evenly spread.", at_least=1)
    settle_periods: float = option(100.0, "Trap periods before sampling.", at_least=0)
    sample_periods: float = option(100.0, "Trap periods that the samples span.", above=0)
    c_nl: float | None = option(None, "Coupling, in place of axial_hz.", group=_GAS, above=0)
    atoms: float | None = option(None, "Atoms in the classical field.", group=_GAS, above=0)
    species: str | None = option(None, "Isotope.", group=_GAS, unset="Rb87")
    trap_hz: float | None = option(None, "Radial trap frequency.", group=_GAS, above=0)
    axial_hz: float | None = option(None, "Axial trap frequency.", group=_GAS, above=0)
    scattering_length_a0: float | None = option(
        None, "Scattering length, in Bohr radii.", group=_GAS, unset="the species'"
    )
    e_cut: int | None = option(None, "Cutoff.", group=_SOLVER, unset="by the occupation rule")
    # The default allows 0.2% at most over the default 200 periods.
    tolerance: float = option(1e-5, "Drift allowed per trap period.", group=_SOLVER)
    precision: Literal["single", "double"] = option("single", "Precision.", group=_SOLVER)
    device: Literal["cpu", "cuda"] = option("cpu", "Device.", group=_SOLVER)
    batch: int = option(1, "Trajectories in a task; hundreds for a GPU.", group=_SOLVER, at_least=1)
    seed: int = option(0, "The same seed gives the same output.", at_most=2**53)

    def __post_init__(self) -> None:
        from bec_ray.pgpe import basis, dynamics, states

        super().__post_init__()
        if not self.energies:
            raise InputError("energies must list at least one energy.")
        dynamics.check_tolerance(self.tolerance)
        if self.e_cut is not None:
            basis.check_e_cut(self.e_cut)
        states.check_above_ground(min(self.energies), self.coupling)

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
            return float(self.c_nl)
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
