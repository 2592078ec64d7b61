from pathlib import Path
from typing import Annotated

from typer import Option

from bec_ray.cli import adapting, options
from bec_ray.cli.commands import tune
from bec_ray.cli.flags import Given
from bec_ray.cli.progress import progress_bar, say
from bec_ray.distributed.options import Compute


def adapt(
    out: Annotated[Path, Option(help="The model's folder: new, or that of a sweep to resume.")],
    keys: adapting.Keys,
    compute: Annotated[Given, Compute.options(without=("ray", "cpus_per_worker"))],
    config: options.ConfigFile = None,
    shots: adapting.Shots = None,
    trials: Annotated[
        int, Option(min=1, max=9, help="Learning rates: the given one, then ×2.5, ÷2.5, and so on.")
    ] = 3,
) -> None:
    """Adapt a model at several learning rates, stop the poor ones early, and score the best."""
    from bec_ray.distributed.searches import tune_adaptation
    from bec_ray.distributed.sweeps import Placement

    placement = Placement(workers=compute.pop("workers", 1), **compute)
    job = adapting.begin(config, keys, out, shots)
    if not job.finished:
        with progress_bar("Trials") as progress:
            sweep = tune_adaptation(job.task, job.folder / "sweep", trials, placement, progress)
        tune.conclude(sweep)
        adapting.finish(job, sweep.folder / "model.safetensors", placement.address)
    say(job.lines())
