"""What the commands that read phases share: their options, and their reports on the files."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bec_ray.cli.options import with_training
from bec_ray.cli.progress import complain, say
from bec_ray.core.staging import check_output_folder, refuse_outputs

if TYPE_CHECKING:
    import pyarrow as pa

    from bec_ray.latent.inputs import Inputs
    from bec_ray.latent.task import VaeTask

Files = Annotated[
    list[Path], Argument(help="Phases: datasets from `sample` or `fringes`, files, or folders.")
]
PixelUm = Annotated[float | None, Option(help="The pixel size, unless the files store it.")]
PsfUm = Annotated[float | None, Option(help="σ of the Gaussian blur, unless the files store it.")]
PsfErrorUm = Annotated[
    float | None, Option(help="The blur's standard error; 0 fixes it.  [default: 20% of it]")
]
TofMs = Annotated[
    float | None,
    Option(help="The time of flight; 0 for a simply blurred phase.  [default: fitted]"),
]
NumericalAperture = Annotated[
    float | None, Option(help="Of the lens. --psf-um is then the blur beside the pupil's.")
]
DefocusUm = Annotated[float | None, Option(help="The gas's distance from the lens's focus.")]
DensityDrop = Annotated[
    float | None,
    Option(help="The fraction by which the density is lower at the ends.  [default: fitted]"),
]
Origin = Annotated[
    str,
    Option(
        help="Where the phase is measured: the envelope's centre averaged over all pictures "
        "(ensemble), each picture's own (shot), or a column, counted from 0."
    ),
]
Transpose = Annotated[
    bool, Option("--transpose", help="Each column, not each row, crosses the fringes.")
]
Roi = Annotated[str | None, Option(help="Fit only x,y,width,height, in pixels.")]
GroupBy = Annotated[
    str | None,
    Option(help="The scan value that tells settings apart, or `file` for one setting a file."),
]
Model = Annotated[
    str | None, Option(help="single, grouped, a weights file, or a finished run's folder.")
]
Preset = Annotated[str | None, Option(help="light, paper or tiny.  [default: light]")]
GroupSize = Annotated[
    int | None,
    Option(help="Shots of one setting that share a latent.  [default: 1; 16 with --group-by]"),
]
Channels = Annotated[int | None, Option(help="For phases of (shots, channels, pixels).")]

INFERRING = (
    "psf_error_um", "tof_ms", "numerical_aperture", "defocus_um", "density_drop", "species", "seed",
)  # fmt: skip
_READING = ("pixel_um", "psf_um", "group_by", "array", "layout", "labels")


def read(flags: Mapping[str, Any], channels: int = 1) -> Inputs:
    """The phases of a command's `files`. Says how they were read, and which could not be."""
    from bec_ray.latent.inputs import load_phases

    inputs = load_phases(
        flags["files"],
        channels=channels,
        recursive=bool(flags.get("recursive")),
        **{key: flags[key] for key in _READING},
    )
    say(inputs.notes)
    complain(inputs.failures)
    return inputs


def check_outputs(files: list[Path], out: Path, names: Iterable[str], overwrite: bool) -> None:
    """Refuse results that would replace an input or an earlier one, or be read as more shots."""
    from bec_ray.core.datasets import is_dataset

    # Of the folder that `fringes` wrote, only the dataset is read.
    check_output_folder([path for path in files if not is_dataset(path / "phases")], out)
    refuse_outputs(files, [out / name for name in names], overwrite)


def vae_task(flags: Mapping[str, Any]) -> tuple[VaeTask, pa.Table, pa.Table, int]:
    """A command's task, its training and validation rows, and the status to exit with."""
    from bec_ray.latent.config import GROUP_SIZE, VaeConfig
    from bec_ray.latent.task import prepare_task

    given = {key: flags[key] for key in ("preset", "beta", "group_size", "channels")}
    config = VaeConfig.load(flags["config"], **given)
    if flags["group_by"] and flags["group_size"] is None and config.group_size == 1:
        config = VaeConfig.load(flags["config"], **given | {"group_size": GROUP_SIZE})
    config = with_training(config, steps=flags["steps"], seed=flags["seed"])
    inputs = read(flags, config.channels)
    task, rows, validation = prepare_task(config, inputs)
    if task.data["left_out"]:
        print(f"{task.data['left_out']} shots were left out, for gaps where they are faint.")
    return task, rows, validation, 2 if inputs.failures else 0
