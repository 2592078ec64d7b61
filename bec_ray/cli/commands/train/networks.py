from typing import Annotated

from bec_ray.cli import options
from bec_ray.cli.commands import train
from bec_ray.cli.flags import Given
from bec_ray.phase.networks.config import NetworksConfig


def networks(
    dataset: options.Dataset,
    out: train.Out,
    keys: Annotated[Given, NetworksConfig.options()],
    training: train.Training,
    run: train.Run,
    config: options.ConfigFile = None,
    start_from: train.StartFrom = None,
) -> None:
    """Train the networks that find the flow and vortices in a density image."""
    from bec_ray.phase.networks.task import prepare_task

    settings = options.with_training(NetworksConfig.load(config, **keys), training)
    train.run_training(*prepare_task(settings, dataset, start_from), out, **run)
