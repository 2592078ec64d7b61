"""Options that several commands share."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from bec_ray.imaging.lab import Lab


Actors = Annotated[int | None, Option(help="Ray actors to use.  [default: one per core]")]
Address = Annotated[
    str | None, Option(help="Join the Ray cluster at this address, in place of an embedded Ray.")
]
ConfigFile = Annotated[
    Path | None, Option("--config", help="A TOML file of settings. Flags override it.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same output.  [default: 0]")]
Array = Annotated[str | None, Option(help="Which array to read, where a file holds several.")]
Layout = Annotated[
    str | None, Option(help="The axes of the phases: shots-by-pixels or pixels-by-shots.")
]

# How a lab's image files are read. Each is also a key of its config file.
LabFile = Annotated[
    Path | None, Option("--config", help="The lab's camera and trap, as TOML. Flags override it.")
]
Frames = Annotated[
    str | None,
    Option(
        help="Raw frames: their order, or their names as atoms=A,probe=B,dark=C.  "
        "[default: atoms,probe,dark]"
    ),
]
Triples = Annotated[
    bool | None, Option("--triples", help="Consecutive files are the raw frames of one shot.")
]
Recursive = Annotated[
    bool | None, Option("--recursive", help="Also search the folders within those given.")
]
Stack = Annotated[bool | None, Option("--stack", help="A file holds many shots.")]
StackAxis = Annotated[
    str | None, Option(help="Which axis counts a stack's shots: first or last.  [default: found]")
]
Decimal = Annotated[
    str | None, Option(help="A text file's decimal mark: comma or point.  [default: found]")
]
Channel = Annotated[str | None, Option(help="Of a colour picture: red, green or blue.")]
Labels = Annotated[
    str | None,
    Option(help="A table's numeric index or header: none, column, row or both.  [default: found]"),
]
Alpha = Annotated[float | None, Option(help="The cross-section's correction; ideally 1.")]
SaturationCounts = Annotated[
    float | None, Option(help="One pixel's counts at the saturation intensity; inf for none.")
]
DetuningMhz = Annotated[float | None, Option(help="The probe's detuning.  [default: 0]")]
ImagedFraction = Annotated[float | None, Option(help="The share of atoms imaged.  [default: 1]")]
MaxCounts = Annotated[float | None, Option(help="Mask pixels with this many counts or more.")]
CorrectDrift = Annotated[
    bool | None, Option("--correct-drift", help="Match the probe's power outside the cloud.")
]
References = Annotated[
    Path | None, Option(help="A file or folder of probe frames, to remove the probe's fringes.")
]
CameraPixelUm = Annotated[float | None, Option(help="Pixel size at the camera.")]
Magnification = Annotated[float | None, Option(help="With --camera-pixel-um, for --pixel-um.")]
Species = Annotated[str | None, Option(help="The isotope.  [default: Rb87]")]
Watch = Annotated[
    bool, Option("--watch", help="Go on with each shot that the camera writes, until Ctrl-C.")
]


def lab_from(config: Path | None, flags: dict[str, Any]) -> Lab:
    """The lab of a config file, under those of a command's flags that are its keys."""
    from bec_ray.imaging.lab import Lab

    return Lab.of(config, **{key: flags.get(key) for key in Lab.__dataclass_fields__})


def with_training[Trained: Any](config: Trained, **flags: Any) -> Trained:
    """A model's config, with those of the flags that were given in its table `training`."""
    given = {key: value for key, value in flags.items() if value is not None}
    return replace(config, training=replace(config.training, **given))
