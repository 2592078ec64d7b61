"""The settings of a reconstruction, in oscillator or laboratory units."""

from dataclasses import dataclass, fields
from typing import Any, Self

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError, check_integer, check_number
from bec_ray.core.units import oscillator_length_um
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.lab import Lab

METHODS = ("auto", "wave", "flow", "networks")


@dataclass(frozen=True)
class ReconstructionConfig(Config):
    """The keywords of `bec_ray.reconstruct`, which describes them."""

    pixel_x0: float | None = None
    pixel_um: float | None = None
    trap_hz: float | None = None
    tof_ms: float | None = None
    species: str = "Rb87"
    psf_x0: float | None = None
    psf_um: float | None = None
    binned: bool | None = None
    rotation: int = 0
    roi: tuple[int, int, int, int] | None = None
    mask: str | None = None
    core_um: float | None = None
    min_probability: float | None = None
    method: str = "auto"
    model: str | None = None
    colouring: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, got {self.method!r}.")
        if self.method != "networks" and (self.model or self.colouring):
            raise InputError('model and colouring are settings of method "networks". Choose it.')
        check_integer("seed", self.seed)
        if (self.pixel_x0 is None) == (self.pixel_um is None):
            raise InputError(
                "Give the pixel size once: as pixel_x0, or as pixel_um with tof_ms and trap_hz."
            )
        if self.psf_x0 is not None and self.psf_um is not None:
            raise InputError("Give the blur once: as psf_x0 or as psf_um.")
        if self.pixel_um is not None and self.tof_ms is None:
            raise InputError("pixel_um needs tof_ms, the time of flight: 0 in the trap.")
        if self.tof_ms is not None:
            check_number("tof_ms", self.tof_ms, at_least=0)
        check_integer("rotation", self.rotation, at_least=-1, at_most=1)
        if self.min_probability is not None:
            check_number("min_probability", self.min_probability, at_least=0, at_most=1)
        if self.core_um is not None:
            check_number("core_um", self.core_um, above=0)
            if self.pixel_um is None and self.trap_hz is None:
                raise InputError("core_um needs pixel_um, or trap_hz with pixel_x0.")
        if self.trap_hz is None and self.psf_um is not None and self.pixel_um is None:
            raise InputError("psf_um needs trap_hz, the trap's radial frequency, or pixel_um.")
        if not self.has_scale and self.psf_x0:
            raise InputError("psf_x0 needs trap_hz, the trap's radial frequency. Or give psf_um.")
        if not self.has_scale and self.method in ("wave", "networks"):
            raise InputError(f"method {self.method} needs trap_hz, the trap's radial frequency.")
        self.camera()

    @property
    def has_scale(self) -> bool:
        """Whether lengths are known in oscillator units. Otherwise the camera's are in µm."""
        return self.pixel_x0 is not None or self.trap_hz is not None

    @property
    def trapped(self) -> bool:
        return self.has_scale and not self.tof_ms

    @classmethod
    def for_lab(cls, lab: Lab, **settings: Any) -> Self:
        """The lab's trap and optics, with those of the method's `settings` that are not None."""
        shared = {f.name: getattr(lab, f.name) for f in fields(cls) if hasattr(lab, f.name)}
        given = {key: value for key, value in settings.items() if value is not None}
        shared["pixel_um"] = lab.object_pixel_um
        return cls(**shared | given)

    def camera(self) -> Camera:
        pixel_x0 = self._in_x0("pixel_um") if self.pixel_x0 is None else self.pixel_x0
        psf_x0 = (self.psf_x0 or 0.0) if self.psf_um is None else self._in_x0("psf_um")
        binned = self.pixel_um is not None if self.binned is None else self.binned
        return Camera(pixel_x0, psf_x0, binned)

    @property
    def core_pixels(self) -> float | None:
        return self.core_um and self._in_x0("core_um") / self.camera().pixel_x0

    def check_model(self) -> None:
        """Refuse weights that cannot be used now, before a batch fails on them shot by shot."""
        if self.method == "networks":
            from bec_ray.phase.networks.method import choose_colouring
            from bec_ray.phase.networks.model import load_model

            choose_colouring(load_model(self.model), self.colouring)

    def _in_x0(self, name: str) -> float:
        value = getattr(self, name)
        length = check_number(name, value, at_least=0, above=0 if name == "pixel_um" else None)
        if self.trap_hz is None:
            return length
        return length / oscillator_length_um(self.trap_hz, self.species)
