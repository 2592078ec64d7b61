from pathlib import Path
from typing import Annotated

from typer import Argument

from bec_ray.cli import options
from bec_ray.cli.commands import train
from bec_ray.cli.progress import progress_bar


def flow(
    config: Annotated[Path, Argument(help="A TOML file, as jobs/configs/phase/flow_*.toml.")],
    out: train.Out,
    steps: train.Steps = None,
    stop_at: train.StopAt = None,
    workers: train.Workers = 1,
    cpus_per_worker: train.CpusPerWorker = None,
    gpu: train.Gpu = False,
    address: options.Address = None,
    no_ray: train.NoRay = False,
    wandb: train.Wandb = None,
) -> None:
    """Train one of the flow fit's two networks, on clouds that are simulated for it."""
    from bec_ray.phase.flow.learning.prepare import load_config, prepare_task

    settings = options.with_training(load_config(config), steps=steps)
    with progress_bar("Simulating") as progress:
        prepared = prepare_task(settings, progress)
    train.run_training(
        *prepared,
        out,
        no_ray=no_ray,
        gpu=gpu,
        stop_at=stop_at,
        workers=workers,
        cpus_per_worker=cpus_per_worker,
        address=address,
        wandb=wandb,
    )
