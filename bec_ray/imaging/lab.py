"""What a lab states once: its camera, its trap, and how its files are laid out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args, get_type_hints

from bec_ray.core import experiment as parts
from bec_ray.core.config import Config, config_of
from bec_ray.core.errors import InputError
from bec_ray.core.experiment import OPTICS, RAW, TRAP, Experiment
from bec_ray.core.options import option
from bec_ray.core.units import oscillator_length_um

Channel = Literal["red", "green", "blue"]
CHANNELS = get_args(Channel)
FILES, SEARCH = "The files", "Where to look, and for what"
# The ways to state the pixel size, and the blur. Overriding one way sets the others aside.
_ALTERNATIVES = (
    ({"pixel_x0"}, {"pixel_um"}, {"camera_pixel_um", "magnification"}),
    ({"psf_x0"}, {"psf_um"}),
)
_SHAPES = {"pixel_x0": "harmonic", "trap_hz": "harmonic", "box_um": "box", "ring_um": "ring"}
_PARTS: dict[str, type[Config]] = get_type_hints(Experiment)

if TYPE_CHECKING:

    @dataclass(frozen=True, kw_only=True)
    class _Flat(parts.Trap, parts.Gas, parts.Flight, parts.Optics, parts.Noise):
        trap: str | None = None

else:
    _Flat = config_of("_Flat", {k: o for p in _PARTS.values() for k, o in p.options().items()})


@dataclass(frozen=True, kw_only=True)
class Setup(_Flat):
    """The options of an `Experiment`'s parts, side by side, and those that only an image has."""

    pixel_x0: float | None = option(
        None, "Pixel size in oscillator lengths: √(ħ/mω). It needs no trap frequency.", above=0
    )
    psf_x0: float | None = option(
        None, "Gaussian blur: its σ in oscillator lengths.", group=OPTICS, at_least=0
    )
    rotation: int = option(
        0,
        "Sense of rotation: +1 or -1, if a cold cloud's is known. It fixes the overall sign.",
        group=TRAP,
        at_least=-1,
        at_most=1,
    )
    roi: tuple[int, int, int, int] | None = option(
        None,
        "Region of interest, in pixels counted from 0.",
        group=SEARCH,
        form="x,y,width,height",
        unset="found",
    )
    mask: str | None = option(
        None, "Mask: an image of the shot's shape, not 0 where to look.", group=SEARCH, path=True
    )
    core_um: float | None = option(
        None, "Core's σ in the image. It helps in noise.", group=SEARCH, above=0, unset="found"
    )
    min_probability: float | None = option(
        None,
        "Least probability listed.",
        group=SEARCH,
        at_least=0,
        at_most=1,
        unset="0.5 for a cold cloud's cores, and every zero of a thermal field",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.roi and 0 in self.roi[2:]:
            raise InputError(f"roi needs a width and a height above 0, got {self.roi}.")
        if self.psf_x0 is not None and self.psf_um is not None:
            raise InputError("Give the blur once: as psf_x0 or as psf_um.")
        self.experiment  # noqa: B018 (its parts check the rules between their keys)

    @classmethod
    def overridden(cls, values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
        given = {key for key, value in overrides.items() if value is not None}
        for ways in _ALTERNATIVES:
            if any(way & given for way in ways):
                aside = {key for way in ways if not way & given for key in way}
                values = {key: value for key, value in values.items() if key not in aside}
        return super().overridden(values, overrides)

    @property
    def object_pixel_um(self) -> float | None:
        """The size of a pixel at the atoms."""
        return self.pixel_um

    @property
    def x0_um(self) -> float:
        """The oscillator length, of ω = √(ω_x ω_y). Without `trap_hz`, 1 µm stands in for it."""
        hz = math.sqrt(math.prod(self.trap_hz)) if isinstance(self.trap_hz, tuple) else self.trap_hz
        return oscillator_length_um(hz, self.species) if hz else 1.0

    @property
    def experiment(self) -> Experiment:
        """In laboratory units, so `pixel_x0` and `psf_x0` enter only with `trap_hz`."""
        keys = dict[str, Any](vars(self), trap=self._shape(), pixel_um=self.object_pixel_um)
        if self.binned is None:
            keys["binned"] = self.pixel_x0 is None
        for name in ("pixel", "psf"):
            if keys[f"{name}_x0"] is not None and self.trap_hz:
                keys[f"{name}_um"] = keys[f"{name}_x0"] * self.x0_um
        made: dict[str, Any] = {}
        for name, part in _PARTS.items():
            own = {key: keys[each.alias or key] for key, each in part.options().items()}
            made[name] = part(**part.overridden({}, own))
        return Experiment(**made)

    def _shape(self) -> str | None:
        shape, source = self.trap, "trap"
        for key, implied in _SHAPES.items():
            if getattr(self, key) is not None:
                if shape not in (None, implied):
                    raise InputError(
                        f"{key} is for a {implied} trap, but `{source}` states a {shape} one. "
                        "Leave one of them out."
                    )
                shape, source = implied, key
        return shape


@dataclass(frozen=True, kw_only=True)
class FileLayout(Config):
    """How a lab's files hold its shots."""

    array: str | None = option(None, "Array to read, where a file holds several.", group=FILES)
    frames: str | None = option(
        None,
        "Raw frames: their order, or their names as atoms=A,probe=B,dark=C.",
        group=FILES,
        unset="atoms,probe,dark",
    )
    channel: Channel | None = option(None, "Colour channel.", group=FILES)
    labels: Literal["none", "column", "row", "both"] | None = option(
        None, "Table's labels: a numeric index or header.", group=FILES, unset="found"
    )
    decimal: Literal["comma", "point"] | None = option(
        None, "Decimal mark, in a text file.", group=FILES, unset="found"
    )
    stack: bool = option(False, "Stack: a file holds many shots.", group=FILES)
    stack_axis: Literal["first", "last"] | None = option(
        None, "Axis that counts a stack's shots.", group=FILES, unset="found"
    )
    triples: bool = option(False, "Consecutive files are the raw frames of one shot.", group=FILES)
    recursive: bool = option(False, "Also search the folders within those given.", group=FILES)


@dataclass(frozen=True, kw_only=True)
class Lab(FileLayout, Setup):
    """The keys of a lab's TOML file, each a flag too. `experiment` holds them in their parts."""

    camera_pixel_um: float | None = option(
        None, "Pixel size at the camera, with the magnification.", group=OPTICS, above=0
    )
    magnification: float | None = option(None, "Magnification.", group=OPTICS, above=0)
    saturation_counts: float | None = option(
        None,
        "Saturation counts: one pixel's at the saturation intensity, or inf for a weak probe.",
        group=RAW,
        above=0,
        at_most=math.inf,
    )
    max_counts: float | None = option(
        None, "Counts at which the camera clips.", group=RAW, above=0, unset="found"
    )
    correct_drift: bool = option(
        False, "Correct drift: match the probe's power outside the cloud.", group=RAW
    )
    references: str | None = option(
        None, "A file or folder of probe frames, to remove fringes with.", group=RAW, path=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.camera_pixel_um is None) != (self.magnification is None):
            raise InputError("Give camera_pixel_um and `magnification` together.")
        if self.magnification is not None and self.pixel_um is not None:
            raise InputError("Give pixel_um, or camera_pixel_um and `magnification`, but not both.")
        if (self.alpha or self.saturation_counts or self.detuning_mhz) and not self.calibrated:
            raise InputError(
                "Column density needs both `alpha` (ideally 1) and saturation_counts (inf for a "
                "weak probe)."
            )

    @classmethod
    def of(cls, lab: Lab | str | Path | None = None, **overrides: Any) -> Self:
        """A lab, its TOML file or the defaults, under the overrides that are not None."""
        if lab and not isinstance(lab, Lab):
            return cls.load(lab, **overrides)
        return cls(**cls.overridden(vars(lab) if lab else {}, overrides))

    @property
    def calibrated(self) -> bool:
        return self.alpha is not None and self.saturation_counts is not None

    @property
    def object_pixel_um(self) -> float | None:
        if self.camera_pixel_um is None or self.magnification is None:
            return self.pixel_um
        return self.camera_pixel_um / self.magnification


def window_of(roi: tuple[int, int, int, int] | None, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The rows and columns of a region of interest, or all of them."""
    x, y, width, height = roi or (0, 0, shape[1], shape[0])
    if x + width > shape[1] or y + height > shape[0]:
        raise InputError(
            f"roi {x},{y},{width},{height} (x,y,width,height) reaches beyond the image, which is "
            f"{shape[1]} wide and {shape[0]} high."
        )
    return slice(y, y + height), slice(x, x + width)
