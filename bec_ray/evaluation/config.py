"""The options of the planner, of scoring, and of the search for the networks' thresholds."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError
from bec_ray.core.experiment import Noise
from bec_ray.core.options import option
from bec_ray.imaging.lab import Lab

if TYPE_CHECKING:
    from bec_ray.scenes.lab import SimulatedLab

PHOTONS = 1000.0  # in a pixel, unless the lab states them
_MU = 4.0, 60.0  # the chemical potentials that are quick to simulate, in ħω


@dataclass(frozen=True, kw_only=True)
class SimulatedConfig(Lab):
    """A lab that has said enough for its gas and its camera to be simulated."""

    vortices: float | None = option(
        None, "Mean number of vortices in a shot.", at_least=1, at_most=40, unset="one to 200 ξ²"
    )
    seed: int = option(0, "The same seed gives the same output.")

    def __post_init__(self) -> None:
        super().__post_init__()
        pixel = self.experiment.optics.pixel_um
        needed: dict[str, object] = {
            "axial_hz": self.axial_hz,
            "`atoms`": self.atoms,
            "pixel_um": pixel,
        }
        if self.experiment.trap.kind == "harmonic":
            needed = {"trap_hz": self.trap_hz} | needed | {"pixel_um": pixel or self.pixel_x0}
        if missing := [name for name, value in needed.items() if not value]:
            raise InputError(f"A simulation also needs {', '.join(missing)}.")
        if (self.psf_um, self.psf_x0, self.numerical_aperture) == (None, None, None):
            raise InputError("Give the resolution, as psf_um or numerical_aperture.")

    def simulated(self, **measured: Any) -> SimulatedLab:
        """`measured` holds attributes of the result that were taken from real shots."""
        from bec_ray.phase.flight.method import SLOW
        from bec_ray.scenes.lab import Outline, SimulatedLab

        noise = Noise(True, self.photons or PHOTONS)
        lab = SimulatedLab(
            replace(self.experiment, noise=noise), vortices=self.vortices, **measured
        )
        if self.saturation_counts == math.inf or (self.saturation_counts and self.photons):
            lab = replace(lab, saturation=(self.photons or 0) / self.saturation_counts)
        if not (self.trap_hz or lab.outline):
            if not (self.box_um or self.ring_um):
                raise InputError("A simulation needs the trap's size: trap_hz, box_um or ring_um.")
            lab = replace(lab, outline=Outline.stated(self.experiment.trap))
        lab.check()
        return lab.having(flight={"slow": lab.mu > SLOW * lab.experiment.axial})


@dataclass(frozen=True, kw_only=True)
class PlanConfig(SimulatedConfig):
    shots: int | None = option(
        None, "Images for each line.", at_least=1, unset="what a minute allows; 2 with --gas"
    )

    def check_round(self) -> None:
        """For `evaluation.plan`, which images the gas in a round harmonic trap."""
        if not self.experiment.trap.round:
            raise InputError("`gas` is for round harmonic traps, which have one trap_hz.")
        if self.tof_ms:
            raise InputError("`gas` is for imaging in the trap. Set tof_ms to 0 to see that.")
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
