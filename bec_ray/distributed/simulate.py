"""Thermal trajectories of the projected GPE, fanned out over Ray actors."""

from functools import partial
from pathlib import Path

from bec_ray.core.progress import Progress
from bec_ray.distributed.fan_out import generate_dataset
from bec_ray.pgpe import SimulationConfig, simulate_task
from bec_ray.pgpe.snapshots import KIND


def simulate(
    config: SimulationConfig,
    out: str | Path,
    *,
    actors: int | None = None,
    address: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Write the dataset `out`. Its rows depend on `config` alone, not on the number of actors."""
    generate_dataset(
        partial(simulate_task, config),
        config.tasks,
        out,
        kind=KIND,
        config=config.to_dict(),
        rows=config.rows,
        actors=actors,
        gpu=config.device == "cuda",
        address=address,
        overwrite=overwrite,
        progress=progress,
    )
