"""The settings of a reconstruction, in oscillator or laboratory units."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

from bec_ray.core.errors import InputError
from bec_ray.core.experiment import INTERACTION, RAW, SIMULATING
from bec_ray.core.options import option
from bec_ray.imaging.lab import Lab, Setup

if TYPE_CHECKING:
    from bec_ray.imaging.camera import Camera

METHOD = "The method"


@dataclass(frozen=True, kw_only=True)
class ReconstructionConfig(Setup):
    """The keywords of `bec_ray.reconstruct`: a lab's trap and optics, and the method."""

    method: Literal["auto", "wave", "flow", "flight", "networks"] = option(
        "auto",
        "Method: wave fits a thermal gas's whole field, networks predicts it, flow finds a cold "
        "condensate's cores and their charges, flight fits the field that a cold one had at "
        "release, and auto chooses by the evidence.",
        group=METHOD,
    )
    model: str | None = option(
        None,
        "A folder from bec-ray adapt, or weights for the networks.",
        group=METHOD,
        path=True,
        unset="the package's",
    )
    colouring: Literal["products", "watershed"] | None = option(
        None, "Colouring: how the networks' signs are found.", group=METHOD, unset="products"
    )
    seed: int = option(0, "Seed of the search, which makes a result repeatable.", group=METHOD)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method != "networks" and self.colouring:
            raise InputError("`colouring` is for `method` networks. Choose it.")
        if (self.pixel_x0 is None) == (self.pixel_um is None):
            raise InputError(
                "Give the pixel size once: as pixel_x0, or as pixel_um with tof_ms and trap_hz."
            )
        if self.pixel_um is not None and self.tof_ms is None:
            raise InputError("pixel_um needs tof_ms, the time of flight: 0 in the trap.")
        for name in ("psf_um", "core_um", "numerical_aperture"):
            if getattr(self, name) is not None and not (self.trap_hz or self.pixel_um):
                raise InputError(f"{name} needs trap_hz, the radial frequency, or pixel_um.")
        experiment = self.experiment
        if not experiment.has_scale and self.psf_x0:
            raise InputError("psf_x0 needs trap_hz, the trap's radial frequency. Or give psf_um.")
        if self.method == "networks" and not (experiment.has_scale and experiment.trap.round):
            raise InputError("`method` networks needs trap_hz, of a round harmonic trap.")
        if self.method == "flight":
            if not (self.tof_ms and self.axial_hz):
                raise InputError("`method` flight needs tof_ms above 0, and axial_hz.")
            if experiment.optics.pixel_um is None:
                raise InputError("`method` flight needs pixel_um, or trap_hz with pixel_x0.")
        if self.method in ("auto", "flight") and self.tof_ms and self.axial_hz and self.atoms:
            experiment.coupling  # noqa: B018 (it refuses now, before a batch fails shot by shot)

    @classmethod
    def for_lab(cls, lab: Lab, **settings: Any) -> Self:
        """The lab's trap and optics, under those of the `settings` that are not None."""
        shared = {name: getattr(lab, name) for name in Setup.options()}
        return cls(**cls.overridden(shared | {"pixel_um": lab.object_pixel_um}, settings))

    def repeats(self, settings: Mapping[str, Any]) -> bool:
        """Whether a result's stored `settings` are these, in all that a method depends on."""
        unused = (RAW, SIMULATING) if self.tof_ms else (RAW, SIMULATING, INTERACTION)
        earlier, used = self.from_dict(settings), self.options(without=unused)
        return all(getattr(earlier, name) == getattr(self, name) for name in used)

    def camera(self) -> Camera:
        from bec_ray.imaging.camera import Camera  # which loads numpy, as --help must not

        experiment, unit = self.experiment, self.x0_um
        pixel_x0 = self.pixel_x0 or self.pixel_um / unit  # type: ignore[operator]
        psf_x0 = math.hypot(self.psf_x0 or (self.psf_um or 0) / unit, experiment.pupil_um / unit)
        return Camera(pixel_x0, psf_x0, experiment.optics.binned)

    @property
    def core_pixels(self) -> float | None:
        return self.core_um and self.core_um / self.x0_um / self.camera().pixel_x0

    @property
    def note(self) -> str:
        """How these settings were understood, where a user could mean something else."""
        notes = []
        if isinstance(self.trap_hz, tuple):  # which a decimal comma also makes
            notes.append("The trap's frequencies are {:g} and {:g} Hz.".format(*self.trap_hz))
        if blur_um := self.experiment.pupil_um:
            end = ", in focus. Defocus can make or hide cores." if self.defocus_um else "."
            notes.append(f"The pupil was taken for a blur of {blur_um:.2g} µm{end}")
        return " ".join(notes)

    def check_model(self) -> None:
        """Refuse weights that cannot be used now, before a batch fails on them shot by shot."""
        if self.model and self.method != "networks":
            from bec_ray.phase.adapted import record_of

            record_of(self.model)
        if self.method == "networks":
            from bec_ray.phase.networks.method import choose_colouring
            from bec_ray.phase.networks.model import load_model

            choose_colouring(load_model(self.model), self.colouring)


# What a command or a request may set, in the order of the help
KEYS = ReconstructionConfig.options(METHOD) | Lab.options(without=(SIMULATING,)) | Lab.options()
