"""What the commands that read phases share: their options, and their reports on the files."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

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
    Option(help="The column whose values are the settings, or `file` for one setting a file."),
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

    inputs = load_phases(flags["files"], channels=channels, **{key: flags[key] for key in _READING})
    for line in inputs.notes:
        print(line)
    complain(inputs.failures)
    return inputs


def complain(lines: list[str]) -> None:
    for line in lines:
        print(f"bec-ray: {line}", file=sys.stderr)


def vae_task(flags: Mapping[str, Any]) -> tuple["VaeTask", "pa.Table", "pa.Table", int]:
    """A command's task, its training and validation rows, and the status to exit with."""
    from dataclasses import replace

    from bec_ray.latent.config import GROUP_SIZE, VaeConfig
    from bec_ray.latent.task import prepare_task

    given = {key: flags[key] for key in ("preset", "beta", "group_size", "channels")}
    config = VaeConfig.load(flags["config"], **given)
    if flags["group_by"] and flags["group_size"] is None and config.group_size == 1:
        config = VaeConfig.load(flags["config"], **given | {"group_size": GROUP_SIZE})
    changes = {key: flags[key] for key in ("steps", "seed") if flags[key] is not None}
    config = replace(config, training=replace(config.training, **changes))
    inputs = read(flags, config.channels)
    task, rows, validation = prepare_task(config, inputs)
    if task.data["left_out"]:
        print(f"{task.data['left_out']} shots were left out, for gaps where they are faint.")
    return task, rows, validation, 2 if inputs.failures else 0
