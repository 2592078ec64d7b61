from pathlib import Path
from typing import Annotated

from typer import Option

from bec_ray.cli import options
from bec_ray.cli.commands import train, tune
from bec_ray.cli.flags import Given
from bec_ray.distributed.options import Compute
from bec_ray.phase.networks.config import NetworksConfig
from bec_ray.phase.networks.search import Search


def networks(
    dataset: options.Dataset,
    out: Annotated[Path, Option(help="The sweep's folder: new, or one to resume or extend.")],
    keys: Annotated[Given, NetworksConfig.options()],
    training: train.Training,
    trials: Annotated[Given, Search.options()],
    compute: Annotated[Given, Compute.options(without=("ray", "cpus_per_worker"))],
    config: Annotated[Path | None, Option(help="The first trial, as for `train networks`.")] = None,
    search: Annotated[Path | None, Option(help="A TOML file of what to vary.")] = None,
    start_from: train.StartFrom = None,
) -> None:
    """Search the networks' hyperparameters, and stop poor trials early with ASHA."""
    from bec_ray.cli.progress import progress_bar
    from bec_ray.distributed.searches import tune_networks
    from bec_ray.distributed.sweeps import Placement
    from bec_ray.phase.networks.task import prepare_task

    space = Search.load(search, **trials, seed=training.get("seed"))
    placement = Placement(workers=compute.pop("workers", 1), **compute)
    settings = options.with_training(NetworksConfig.load(config, **keys), training)
    prepared = prepare_task(settings, dataset, start_from)
    with progress_bar("Trials") as progress:
        sweep = tune_networks(*prepared, out, space, placement, progress)
    tune.conclude(sweep)
    print(f"Use the best with --model {out}")
