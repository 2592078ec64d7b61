from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bec_ray.cli import options
from bec_ray.cli.commands import train, tune


def networks(
    dataset: Annotated[Path, Argument(help="A dataset from `bec-ray simulate`.")],
    out: Annotated[Path, Option(help="The sweep's folder: new, or one to resume or extend.")],
    config: Annotated[
        Path | None, Option(help="The run to start from: a config of `train networks`.")
    ] = None,
    search: Annotated[Path | None, Option(help="A TOML file of what to vary.")] = None,
    trials: Annotated[int | None, Option(help="[default: 12]")] = None,
    preset: Annotated[
        str | None, Option(help="compact, paper or tiny.  [default: compact]")
    ] = None,
    start_from: Annotated[Path | None, Option(help="Weights to fine-tune.")] = None,
    steps: train.Steps = None,
    seed: options.Seed = None,
    workers: Annotated[int, Option(help="Ray Train workers in each trial, with a core each.")] = 1,
    gpu: train.Gpu = False,
    actors: tune.Actors = None,
    address: options.Address = None,
    wandb: train.Wandb = None,
) -> None:
    """Search the networks' hyperparameters, and stop poor trials early with ASHA."""
    from bec_ray.cli.commands.train.networks import networks_config
    from bec_ray.cli.progress import progress_bar
    from bec_ray.distributed.sweeps import Placement
    from bec_ray.distributed.tune_networks import tune_networks
    from bec_ray.phase.networks.search import Search
    from bec_ray.phase.networks.task import prepare_task

    space = Search.load(search, trials=trials, seed=seed)
    placement = Placement(actors, workers, gpu, address, wandb)
    prepared = prepare_task(networks_config(config, preset, steps, seed), dataset, start_from)
    with progress_bar("Trials") as progress:
        sweep = tune_networks(*prepared, out, space, placement, progress)
    tune.conclude(sweep)
    print(f"Use the best with --model {out}")
