"""Where work runs. None of this changes a result."""

from dataclasses import dataclass

from bec_ray.core.config import Config
from bec_ray.core.options import option

RUNNING = "Where it runs"


@dataclass(frozen=True)
class Compute(Config):
    """The keywords that `map_tasks`, `generate_dataset`, `train_on_ray` and `Placement` share."""

    ray: bool | None = option(
        None,
        "Use Ray in place of a pool of processes.",
        group=RUNNING,
        unset="with --actors, --address or RAY_ADDRESS",
    )
    actors: int | None = option(
        None, "Tasks or trials at a time.", group=RUNNING, at_least=1, unset="as many as fit"
    )
    workers: int = option(1, "Ray Train workers, which share each batch.", group=RUNNING)
    cpus_per_worker: int | None = option(
        None, "Cores for each.", group=RUNNING, at_least=1, unset="an equal share; 1 with a GPU"
    )
    gpu: bool = option(False, "Give each worker a GPU.", group=RUNNING)
    address: str | None = option(
        None, "Join the Ray cluster at this address.", group=RUNNING, unset="an embedded Ray"
    )
    wandb: str | None = option(
        None, "wandb's mode: offline, online or disabled.", group=RUNNING, unset="offline"
    )
