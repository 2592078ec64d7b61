"""What the commands that read phases share: their options, and their reports on the files."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from bec_ray.cli.flags import Given
from bec_ray.cli.options import with_training
from bec_ray.cli.progress import complain, say
from bec_ray.core.staging import check_output_folder, refuse_outputs
from bec_ray.inference.config import EncodingConfig
from bec_ray.latent.config import READING, VaeConfig

if TYPE_CHECKING:
    import pyarrow as pa

    from bec_ray.latent.inputs import Inputs
    from bec_ray.latent.task import VaeTask

Files = Annotated[
    list[Path], Argument(help="Phases: datasets from `sample` or `fringes`, files, or folders.")
]
Reading = Annotated[Given, READING]
Vae = Annotated[Given, EncodingConfig.options("model")]


def read(files: list[Path], reading: Given, channels: int = 1) -> Inputs:
    """The phases of a command's `files`. Says how they were read, and which could not be."""
    from bec_ray.latent.inputs import load_phases

    inputs = load_phases(files, channels=channels, **reading)
    say(inputs.notes)
    complain(inputs.failures)
    return inputs


def check_outputs(files: list[Path], out: Path, names: Iterable[str], overwrite: bool) -> None:
    """Refuse results that would replace an input or an earlier one, or be read as more shots."""
    from bec_ray.core.datasets import is_dataset

    # Of the folder that `fringes` wrote, only the dataset is read.
    check_output_folder([path for path in files if not is_dataset(path / "phases")], out)
    refuse_outputs(files, [out / name for name in names], overwrite)


def vae_task(
    files: list[Path], file: Path | None, given: Given, training: Given, reading: Given
) -> tuple[VaeTask, pa.Table, pa.Table, int]:
    """A command's task, its training and validation rows, and the status to exit with."""
    from bec_ray.latent.task import prepare_task

    load = VaeConfig.grouped if "group_by" in reading else VaeConfig.load
    config = with_training(load(file, **given), training)
    inputs = read(files, reading, config.channels)
    task, rows, validation = prepare_task(config, inputs)
    if task.data["left_out"]:
        print(f"{task.data['left_out']} shots were left out, for gaps where they are faint.")
    return task, rows, validation, 2 if inputs.failures else 0
