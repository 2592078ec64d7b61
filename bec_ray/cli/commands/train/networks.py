from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bec_ray.cli import options
from bec_ray.cli.commands import train

if TYPE_CHECKING:
    from bec_ray.phase.networks.config import NetworksConfig


def networks(
    dataset: Annotated[Path, Argument(help="A dataset from `bec-ray simulate`.")],
    out: train.Out,
    config: options.ConfigFile = None,
    preset: Annotated[
        str | None, Option(help="compact, paper or tiny.  [default: compact]")
    ] = None,
    start_from: Annotated[Path | None, Option(help="Weights to fine-tune.")] = None,
    steps: train.Steps = None,
    stop_at: train.StopAt = None,
    seed: options.Seed = None,
    workers: train.Workers = 1,
    cpus_per_worker: train.CpusPerWorker = None,
    gpu: train.Gpu = False,
    address: options.Address = None,
    no_ray: train.NoRay = False,
    wandb: train.Wandb = None,
) -> None:
    """Train the networks that find the flow and vortices in a density image."""
    from bec_ray.phase.networks.task import prepare_task

    train.run_training(
        *prepare_task(networks_config(config, preset, steps, seed), dataset, start_from),
        out,
        no_ray=no_ray,
        gpu=gpu,
        stop_at=stop_at,
        workers=workers,
        cpus_per_worker=cpus_per_worker,
        address=address,
        wandb=wandb,
    )


def networks_config(
    config: Path | None, preset: str | None, steps: int | None, seed: int | None
) -> NetworksConfig:
    from bec_ray.phase.networks.config import NetworksConfig

    return options.with_training(NetworksConfig.load(config, preset=preset), steps=steps, seed=seed)
