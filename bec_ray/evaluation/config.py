"""The options of the planner, of scoring, and of the search for the networks' thresholds."""

import math
from dataclasses import dataclass

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError
from bec_ray.core.options import option
from bec_ray.imaging.lab import Lab

_MU = 4.0, 60.0  # the chemical potentials that are quick to simulate, in ħω


@dataclass(frozen=True, kw_only=True)
class PlanConfig(Lab):
    """A lab whose 2D gas is imaged in a round harmonic trap, by a probe far below saturation."""

    shots: int = option(2, "Images for each line.", at_least=1)
    seed: int = option(0, "The same seed gives the same output.")

    def __post_init__(self) -> None:
        super().__post_init__()
        pixel = self.object_pixel_um or self.pixel_x0
        needed = {"trap_hz": self.trap_hz, "axial_hz": self.axial_hz, "`atoms`": self.atoms}
        if (trap := self.experiment.trap).kind and not trap.round:
            raise InputError("The planner covers round harmonic traps, which have one trap_hz.")
        if missing := [name for name, value in (needed | {"pixel_um": pixel}).items() if not value]:
            raise InputError(f"The planner also needs {', '.join(missing)}.")
        if self.tof_ms:
            raise InputError("The planner covers imaging in the trap. Set tof_ms to 0 to see that.")
        if (self.psf_um, self.psf_x0, self.numerical_aperture) == (None, None, None):
            raise InputError("Give the resolution, as psf_um or numerical_aperture.")
        if not _MU[0] <= self.mu <= _MU[1]:
            raise InputError(
                f"This gas has μ = {self.mu:.3g} ħω, and the planner covers {_MU[0]:g} to "
                f"{_MU[1]:g}. Check `atoms` and axial_hz."
            )

    @property
    def c_nl(self) -> float:
        return self.experiment.coupling * (self.atoms or 0)

    @property
    def mu(self) -> float:
        """The Thomas–Fermi chemical potential, in ħω."""
        return math.sqrt(self.c_nl / math.pi)


@dataclass(frozen=True)
class Scoring(Config):
    background: bool = option(True, "Add a uniform background to each image.")
    energies: tuple[float, ...] | None = option(
        None, "Energies to score.", alias="energy", unset="all"
    )
    per_energy: int | None = option(None, "Images to score of each.", at_least=1, unset="all")


@dataclass(frozen=True)
class ThresholdSearch(Config):
    images: int = option(100, "Validation images behind each score.", at_least=1)
