from pathlib import Path
from typing import Annotated

from typer import Argument

from bec_ray.cli import options
from bec_ray.cli.commands import train
from bec_ray.cli.flags import Given
from bec_ray.cli.progress import progress_bar
from bec_ray.training.config import TrainingConfig


def flow(
    config: Annotated[Path, Argument(help="A TOML file, as jobs/configs/phase/flow_*.toml.")],
    out: train.Out,
    training: Annotated[Given, TrainingConfig.options("steps")],
    run: train.Run,
) -> None:
    """Train one of the flow fit's networks, on clouds that are simulated for it."""
    from bec_ray.phase.flow.learning.prepare import load_config, prepare_task

    settings = options.with_training(load_config(config), training)
    with progress_bar("Simulating") as progress:
        prepared = prepare_task(settings, progress)
    train.run_training(*prepared, out, **run)
