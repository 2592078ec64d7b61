"""The dimensionless coupling C_nl of a real gas."""

import math

from bec_ray.core.errors import InputError, check_number
from bec_ray.core.units import BOHR_RADIUS, find_species, oscillator_length_um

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
    if scattering_length_a0 is None:
        scattering_length_a0 = find_species(species).scattering_length_a0
    if scattering_length_a0 is None:
        raise InputError(f"{species} is tuned by a magnetic field: give scattering_length_a0.")
    a_um = (
        1e6 * BOHR_RADIUS * check_number("scattering_length_a0", scattering_length_a0, at_least=0)
    )
    l_z_um = oscillator_length_um(check_number("axial_hz", axial_hz, above=0), species)
    return math.sqrt(8 * math.pi) * check_number("atoms", atoms, above=0) * a_um / l_z_um
