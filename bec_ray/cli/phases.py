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

_READING = ("pixel_um", "psf_um", "group_by", "array", "layout", "labels")


def read(flags: Mapping[str, Any], channels: int = 1) -> "Inputs":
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


def vae_task(flags: Mapping[str, Any]) -> tuple["VaeTask", "pa.Table", "pa.Table", int]:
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
