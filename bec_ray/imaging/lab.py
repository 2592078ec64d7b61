"""What a lab states once: its camera, its trap, and how its files are laid out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from bec_ray.core.config import Config, check_keys
from bec_ray.core.errors import InputError, check_number
from bec_ray.core.units import find_species

CHANNELS = ("red", "green", "blue")
_CHOICES = {
    "channel": CHANNELS,
    "labels": ("none", "column", "row", "both"),
    "decimal": ("comma", "point"),
    "stack_axis": ("first", "last"),
}
# The ways to state the pixel size, and the blur. Overriding one way sets the others aside.
_ALTERNATIVES = (
    ({"pixel_x0"}, {"pixel_um"}, {"camera_pixel_um", "magnification"}),
    ({"psf_x0"}, {"psf_um"}),
)


@dataclass(frozen=True)
class Lab(Config):
    """The keys of a lab's TOML file. docs/images.md describes each."""

    # The trap and the optics
    species: str = "Rb87"
    trap_hz: float | None = None
    tof_ms: float | None = None
    pixel_x0: float | None = None
    pixel_um: float | None = None
    camera_pixel_um: float | None = None
    magnification: float | None = None
    psf_x0: float | None = None
    psf_um: float | None = None
    binned: bool | None = None
    rotation: int = 0
    roi: tuple[int, int, int, int] | None = None  # x, y, width, height, in pixels
    mask: str | None = None  # an image that is not 0 where vortices are to be sought
    core_um: float | None = None  # σ of a core in the image
    min_probability: float | None = None
    # Absorption imaging
    alpha: float | None = None
    saturation_counts: float | None = None  # what the saturation intensity gives one pixel
    detuning_mhz: float = 0.0
    imaged_fraction: float = 1.0
    max_counts: float | None = None  # where the camera clips
    correct_drift: bool = False
    references: str | None = None  # probe frames without atoms, to remove fringes with
    # The files
    array: str | None = None
    frames: str | None = None
    channel: str | None = None
    labels: str | None = None
    decimal: str | None = None
    stack: bool = False
    stack_axis: str | None = None
    triples: bool = False
    recursive: bool = False

    def __post_init__(self) -> None:
        find_species(self.species)
        for name, allowed in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *allowed):
                raise InputError(f"{name} must be one of {', '.join(allowed)}, got {value!r}.")
        if self.roi is not None:
            parse_roi(self.roi)
        for name in ("pixel_um", "camera_pixel_um", "magnification", "alpha", "max_counts"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), above=0)
        if self.saturation_counts not in (None, math.inf):
            check_number("saturation_counts", self.saturation_counts, above=0)
        check_number("detuning_mhz", self.detuning_mhz)
        check_number("imaged_fraction", self.imaged_fraction, above=0, at_most=1)
        if (self.camera_pixel_um is None) != (self.magnification is None):
            raise InputError("Give camera_pixel_um and magnification together.")
        if self.magnification is not None and self.pixel_um is not None:
            raise InputError("Give pixel_um, or camera_pixel_um with magnification, but not both.")
        wanted = self.alpha, self.saturation_counts, self.detuning_mhz, self.imaged_fraction < 1
        if any(wanted) and not self.calibrated:
            raise InputError(
                "Column density needs both alpha (ideally 1) and saturation_counts (inf for a "
                "weak probe)."
            )

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """`roi` may be text, as its flag is."""
        roi = {"roi": parse_roi(values["roi"])} if isinstance(values.get("roi"), str) else {}
        return super().from_dict({**values, **roi})

    @classmethod
    def of(cls, lab: Lab | str | Path | None = None, **overrides: Any) -> Self:
        """A lab, its TOML file or the defaults, under the overrides that are not None."""
        values = (lab if isinstance(lab, Lab) else cls.load(lab)).to_dict() if lab else {}
        given = {key: value for key, value in overrides.items() if value is not None}
        for ways in _ALTERNATIVES:
            if any(way & given.keys() for way in ways):
                values |= {key: None for way in ways if not way & given.keys() for key in way}
        for key in ("references", "mask"):
            if isinstance(lab, str | Path) and values.get(key):
                values[key] = str(Path(lab).absolute().parent / values[key])
            if isinstance(given.get(key), Path):
                given[key] = str(given[key].absolute())
        if "roi" in given:
            given["roi"] = parse_roi(given["roi"])
        return cls(**values | check_keys(cls, given))

    @property
    def calibrated(self) -> bool:
        return self.alpha is not None and self.saturation_counts is not None

    @property
    def object_pixel_um(self) -> float | None:
        """The size of a pixel at the atoms."""
        if self.camera_pixel_um is None or self.magnification is None:
            return self.pixel_um
        return self.camera_pixel_um / self.magnification


def parse_roi(roi: Any) -> tuple[int, int, int, int]:
    """Four whole numbers, or "x,y,width,height", as a checked tuple."""
    try:
        x, y, width, height = map(int, roi.split(",") if isinstance(roi, str) else roi)
        if min(x, y) >= 0 and min(width, height) > 0:
            return x, y, width, height
    except ValueError, TypeError:
        pass
    raise InputError(f"roi must be x,y,width,height in pixels, counted from 0, got {roi!r}.")


def window_of(roi: tuple[int, int, int, int] | None, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The rows and columns of a region of interest, or all of them."""
    x, y, width, height = roi or (0, 0, shape[1], shape[0])
    if x + width > shape[1] or y + height > shape[0]:
        raise InputError(
            f"roi {x},{y},{width},{height} (x,y,width,height) reaches beyond the image, which is "
            f"{shape[1]} wide and {shape[0]} high."
        )
    return slice(y, y + height), slice(x, x + width)
