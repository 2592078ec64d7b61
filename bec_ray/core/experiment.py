"""An experiment, described once in laboratory units. Any part of it may be unknown.

`imaging.forward.ForwardModel.of` turns one into the model that forms its images, and
`Lab.experiment` makes one from the flat keys that people type.
"""

import math
from dataclasses import dataclass, field
from typing import Literal

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError, check_number
from bec_ray.core.units import BOHR_RADIUS, HBAR, find_species


def _check(config: Config, names: str, **bounds: float) -> None:
    """Every value of these fields that is given, each of a pair too."""
    for name in names.split():
        value = getattr(config, name)
        for number in value if isinstance(value, tuple | list) else (value,):
            if number is not None:
                check_number(name, number, **bounds)


@dataclass(frozen=True)
class Trap(Config):
    """The potential in the plane, and the frequency ω_z/2π that makes the gas flat."""

    kind: Literal["harmonic", "box", "ring"] | None = None
    trap_hz: float | tuple[float, float] | None = None
    box_um: tuple[float, float] | None = None  # its two diameters
    ring_um: tuple[float, float] | None = None  # its inner and outer diameter
    axial_hz: float | None = None

    def __post_init__(self) -> None:
        _check(self, "trap_hz box_um ring_um axial_hz", above=0)
        if self.kind not in (None, "harmonic", "box", "ring"):
            raise InputError(f"trap must be harmonic, box or ring, got {self.kind!r}.")
        if self.ring_um is not None and self.ring_um[0] >= self.ring_um[1]:
            raise InputError("ring_um is the inner diameter, and then the larger outer one.")


@dataclass(frozen=True)
class Gas(Config):
    species: str = "Rb87"
    atoms: float | None = None
    scattering_length_a0: float | None = None  # by default, the species' own

    def __post_init__(self) -> None:
        find_species(self.species)
        _check(self, "atoms scattering_length_a0", above=0)

    @property
    def um2_per_ms(self) -> float:
        """ħ/m. A time in ms, times this, is one in the units ħ = m = µm = 1."""
        return 1e9 * HBAR / find_species(self.species).mass_kg


@dataclass(frozen=True)
class Flight(Config):
    """`slow` is the axial expansion of a gas with μ ≫ ħω_z."""

    tof_ms: float = 0.0
    slow: bool = False

    def __post_init__(self) -> None:
        _check(self, "tof_ms", at_least=0)


@dataclass(frozen=True)
class Optics(Config):
    """The probe, the lens and the pixels. Lengths are at the atoms."""

    pixel_um: float | None = None
    binned: bool = True  # a pixel is the mean over its area
    psf_um: float | None = None  # σ of a Gaussian blur of the light
    numerical_aperture: float | None = None  # of a pupil that passes the light's amplitude
    defocus_um: float = 0.0
    imaged_fraction: float | None = None
    alpha: float = 1.0  # by which the cross-section falls short of 3λ²/2π
    saturation: float = 0.0  # the probe's I/I_sat
    detuning_mhz: float = 0.0

    def __post_init__(self) -> None:
        _check(self, "pixel_um alpha", above=0)
        _check(self, "psf_um saturation", at_least=0)
        _check(self, "numerical_aperture imaged_fraction", above=0, at_most=1)
        _check(self, "defocus_um detuning_mhz")
        if self.defocus_um and self.numerical_aperture is None:
            raise InputError("defocus_um needs numerical_aperture.")


@dataclass(frozen=True)
class Noise(Config):
    """The defaults add none."""

    counted: bool = False  # whether the imaged atoms have their shot noise
    photons: float | None = None  # detected in one pixel of the probe frame
    read_noise: float = 0.0  # in photons, for each pixel of each frame
    fringes: float = 0.0  # RMS change of the probe between the two frames, as a share of it
    dust: float = 0.0  # the same, at the middle of a grain's rings
    dead_pixels: float = 0.0  # their share of all pixels

    def __post_init__(self) -> None:
        _check(self, "photons", above=0)
        _check(self, "read_noise", at_least=0)
        _check(self, "fringes dust dead_pixels", at_least=0, at_most=1)
        if self.read_noise and self.photons is None:
            raise InputError("read_noise needs photons, the probe's count in one pixel.")


@dataclass(frozen=True)
class Experiment(Config):
    """Everything between a trap and the image of its gas."""

    trap: Trap = field(default_factory=Trap)
    gas: Gas = field(default_factory=Gas)
    flight: Flight = field(default_factory=Flight)
    optics: Optics = field(default_factory=Optics)
    noise: Noise = field(default_factory=Noise)

    @property
    def coupling(self) -> float:
        """g̃ = √(8π) a/l_z, with l_z = √(ħ/mω_z). The interaction energy is (ħ²/m) g̃ n."""
        species = find_species(self.gas.species)
        length_a0 = self.gas.scattering_length_a0 or species.scattering_length_a0
        if self.trap.axial_hz is None:
            raise InputError("The interaction needs axial_hz, the trap's axial frequency.")
        if length_a0 is None:
            raise InputError(
                f"A magnetic field tunes {self.gas.species}: give scattering_length_a0."
            )
        axial_length = math.sqrt(HBAR / (species.mass_kg * 2 * math.pi * self.trap.axial_hz))
        return math.sqrt(8 * math.pi) * length_a0 * BOHR_RADIUS / axial_length

    @property
    def cross_section_um2(self) -> float:
        """σ₀ = 3λ²/2π."""
        return 3 * find_species(self.gas.species).wavelength_um ** 2 / (2 * math.pi)
