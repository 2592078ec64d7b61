from pathlib import Path
from typing import Annotated

from typer import Option

from bec_ray.cli import adapting, options
from bec_ray.cli.commands import train
from bec_ray.cli.flags import Given
from bec_ray.cli.progress import say

_WORKERS = train.RunOptions.options("workers", unset="one for each core or GPU")


def adapt(
    out: Annotated[Path, Option(help="The model's folder: new, or that of a run to resume.")],
    keys: adapting.Keys,
    run: Annotated[Given, train.RunOptions.options(without=("ray",)) | _WORKERS],
    config: options.ConfigFile = None,
    shots: adapting.Shots = None,
) -> None:
    """Train a model for your own experiment, on Ray. Repeat the command to resume it."""
    job = adapting.begin(config, keys, out, shots)
    if not job.finished:
        where = run if run.get("no_ray") else {"workers": None} | run
        weights = train.run_training(job.task, *job.task.rows(), job.folder / "run", **where)
        if not weights:
            return
        adapting.finish(job, weights, run.get("address"), ray=False if run.get("no_ray") else None)
    say(job.lines())
