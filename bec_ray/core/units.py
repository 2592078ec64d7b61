"""Atomic species, and conversions between laboratory and oscillator units."""

import math
from dataclasses import dataclass

from bec_ray.core.errors import InputError, check_number

# CODATA 2018, in SI units. scipy.constants would add a tenth of a second to every command.
HBAR = 1.054571817e-34
BOLTZMANN = 1.380649e-23
ATOMIC_MASS = 1.66053906660e-27
BOHR_RADIUS = 5.29177210903e-11


@dataclass(frozen=True)
class Species:
    """A bosonic isotope. The scattering length is None where labs set it by a Feshbach field."""

    mass_amu: float
    scattering_length_a0: float | None
    wavelength_um: float  # of the usual imaging transition, in vacuum
    linewidth_mhz: float  # its Γ/2π

    @property
    def mass_kg(self) -> float:
        return self.mass_amu * ATOMIC_MASS


SPECIES = {
    "Li7": Species(7.016003, None, 0.670977, 5.872),
    "Na23": Species(22.989769, 54.5, 0.589158, 9.795),
    "K39": Species(38.963706, None, 0.766701, 6.035),
    "K41": Species(40.961825, 60.5, 0.766701, 6.035),
    "Rb85": Species(84.911790, None, 0.780241, 6.067),
    "Rb87": Species(86.909181, 100.4, 0.780241, 6.067),
    "Sr84": Species(83.913419, 123.0, 0.460862, 30.5),
    "Cs133": Species(132.905452, None, 0.852347, 5.234),
    "Yb174": Species(173.938868, 105.0, 0.398911, 29.1),
}


def find_species(name: str) -> Species:
    """Look up an isotope, however it is typed: "Rb87", "87Rb" or "rb-87"."""
    letters = "".join(filter(str.isalpha, str(name))).capitalize()
    digits = "".join(filter(str.isdigit, str(name)))
    if letters + digits not in SPECIES:
        raise InputError(f"species must be one of {', '.join(SPECIES)}, got {name!r}.")
    return SPECIES[letters + digits]


def oscillator_length_um(trap_hz: float, species: str = "Rb87") -> float:
    """x₀ = √(ħ/mω) in µm, for a trap of frequency ω/2π."""
    omega = 2 * math.pi * check_number("trap_hz", trap_hz, above=0)
    return 1e6 * math.sqrt(HBAR / (find_species(species).mass_kg * omega))


def quantum_nk(trap_hz: float) -> float:
    """ħω/k_B in nK, for a trap of frequency ω/2π."""
    return 1e9 * HBAR * 2 * math.pi * check_number("trap_hz", trap_hz, above=0) / BOLTZMANN


def pupil_blur_um(numerical_aperture: float | None, species: str) -> float:
    """σ = 0.21 λ/NA, of the Gaussian that is most like the pupil's Airy pattern; 0 without one."""
    return 0.21 * find_species(species).wavelength_um / (numerical_aperture or math.inf)
