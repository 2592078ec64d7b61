"""An experiment, described once in laboratory units. Any part of it may be unknown.

`imaging.forward.ForwardModel.of` turns one into the model that forms its images, and
`Lab.experiment` makes one from the flat keys that people type: the parts' `option` fields.
"""

import math
from dataclasses import dataclass, field
from typing import Literal

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError
from bec_ray.core.options import option
from bec_ray.core.units import BOHR_RADIUS, HBAR, find_species, pupil_blur_um

TRAP, OPTICS, RAW = "The trap", "The optics", "Absorption imaging, from raw frames"
INTERACTION = "The interaction, which gives the charges after a flight"
SIMULATING = "Used only to simulate, as plan does"


@dataclass(frozen=True)
class Trap(Config):
    """The potential in the plane, and the frequency ω_z/2π that makes the gas flat."""

    kind: Literal["harmonic", "box", "ring"] | None = option(
        None, "Trap's shape.", group=TRAP, alias="trap", unset="from the other keys, or the image"
    )
    trap_hz: float | tuple[float, float] | None = option(
        None, "Radial trap frequency: ω/2π, or two for an elliptical trap.", above=0
    )
    box_um: tuple[float, float] | None = option(
        None, "Box's two diameters.", group=SIMULATING, above=0
    )
    ring_um: tuple[float, float] | None = option(
        None, "Ring's diameters: the inner, then the outer.", group=SIMULATING, above=0
    )
    axial_hz: float | None = option(None, "Axial trap frequency.", group=INTERACTION, above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ring_um is not None and self.ring_um[0] >= self.ring_um[1]:
            raise InputError("ring_um is the inner diameter, and then the larger outer one.")

    @property
    def round(self) -> bool:
        """Whether it is harmonic, and not stated to have two different frequencies."""
        elliptical = isinstance(self.trap_hz, tuple) and self.trap_hz[0] != self.trap_hz[1]
        return self.kind == "harmonic" and not elliptical


@dataclass(frozen=True)
class Gas(Config):
    species: str = option("Rb87", "Isotope.", group=TRAP)
    atoms: float | None = option(
        None, "Atoms in the cloud.", group=INTERACTION, above=0, unset="fitted"
    )
    scattering_length_a0: float | None = option(
        None, "Scattering length, in Bohr radii.", group=INTERACTION, above=0, unset="the species'"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        find_species(self.species)

    @property
    def um2_per_ms(self) -> float:
        """ħ/m. A time in ms, times this, is one in the units ħ = m = µm = 1."""
        return 1e9 * HBAR / find_species(self.species).mass_kg


@dataclass(frozen=True)
class Flight(Config):
    """`slow` is the axial expansion of a gas with μ ≫ ħω_z."""

    tof_ms: float = option(0.0, "Time of flight: 0 in the trap.", at_least=0, unset="not known")
    slow: bool = False


@dataclass(frozen=True)
class Optics(Config):
    """The probe, the lens and the pixels. Lengths are at the atoms."""

    pixel_um: float | None = option(None, "Pixel size at the atoms.", above=0)
    binned: bool = option(
        True,
        "Binned pixels: each is the mean over its area, and not the value at its centre.",
        group=OPTICS,
        unset="with lab units",
    )
    psf_um: float | None = option(None, "Gaussian blur: its σ at the atoms.", at_least=0)
    numerical_aperture: float | None = option(
        None, "Numerical aperture. Any Gaussian blur adds to it.", group=OPTICS, above=0, at_most=1
    )
    defocus_um: float = option(0.0, "Distance from the lens's focus.", group=OPTICS)
    imaged_fraction: float | None = option(
        None,
        "Share of the atoms imaged.",
        group=RAW,
        above=0,
        at_most=1,
        unset="1, or in a simulation a peak optical density of 1.5",
    )
    alpha: float = option(
        1.0,
        "Cross-section's correction: the factor by which it falls short of 3λ²/2π, ideally 1.",
        group=RAW,
        above=0,
        unset="no calibration",
    )
    saturation: float = option(0.0, at_least=0)  # the probe's I/I_sat
    detuning_mhz: float = option(0.0, "Probe's detuning.", group=RAW)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.defocus_um and self.numerical_aperture is None:
            raise InputError("defocus_um needs numerical_aperture.")


@dataclass(frozen=True)
class Noise(Config):
    """The defaults add none."""

    counted: bool = False  # whether the imaged atoms have their shot noise
    photons: float | None = option(
        None, "Photons detected in a pixel of the probe.", group=SIMULATING, above=0, unset="1000"
    )
    read_noise: float = option(0.0, at_least=0)  # in photons, for each pixel of each frame
    # The RMS change of the probe between the two frames, as a share of it; the same, at the middle
    # of a grain's rings; and the dead pixels' share of all.
    fringes: float = option(0.0, at_least=0, at_most=1)
    dust: float = option(0.0, at_least=0, at_most=1)
    dead_pixels: float = option(0.0, at_least=0, at_most=1)

    def __post_init__(self) -> None:
        super().__post_init__()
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
    def has_scale(self) -> bool:
        """Whether a pixel is known in oscillator lengths. One that is in µm needs `trap_hz`."""
        in_um = self.optics.pixel_um is not None
        return self.trap.kind == "harmonic" and (self.trap.trap_hz is not None or not in_um)

    @property
    def trapped(self) -> bool:
        """Whether the gas is imaged in a harmonic trap of known scale."""
        return self.has_scale and not self.flight.tof_ms

    @property
    def growth(self) -> float | None:
        """√(1 + ω²t²), by which the flight magnifies a harmonic trap's modes; if they are known."""
        if not self.flight.tof_ms:
            return 1.0 if self.has_scale else None
        if not (self.trap.round and (hz := self.trap.trap_hz)):
            return None
        return math.hypot(
            1, 2e-3 * math.pi * (hz[0] if isinstance(hz, tuple) else hz) * self.flight.tof_ms
        )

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
    def axial(self) -> float:
        """ω_z, in the units ħ = m = µm = 1."""
        return 2e-3 * math.pi * (self.trap.axial_hz or 1) / self.gas.um2_per_ms

    def absorption(self, optical_density: float, saturation: float) -> float:
        """f n σ₀ of the atoms that give this optical density, in a probe with this I/I_sat."""
        linear = self.optics.alpha * (1 + self.detuning**2)
        return linear * optical_density - saturation * math.expm1(-optical_density)

    @property
    def detuning(self) -> float:
        """δ = 2Δ/Γ."""
        return 2 * self.optics.detuning_mhz / find_species(self.gas.species).linewidth_mhz

    @property
    def cross_section_um2(self) -> float:
        """σ₀ = 3λ²/2π."""
        return 3 * find_species(self.gas.species).wavelength_um ** 2 / (2 * math.pi)

    @property
    def pupil_um(self) -> float:
        return pupil_blur_um(self.optics.numerical_aperture, self.gas.species)
