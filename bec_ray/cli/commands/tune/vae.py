from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from bec_ray.cli import options, phases
from bec_ray.cli.commands import train, tune
from bec_ray.cli.flags import Given
from bec_ray.distributed.options import Compute
from bec_ray.latent.config import Restarts, VaeConfig

_TRIALS = Compute.options(without=("ray", "cpus_per_worker")) | Compute.options(
    "workers", help="Ray Train workers in each trial. With 0 it trains by itself.", default=0
)


def vae(
    files: phases.Files,
    out: Annotated[Path, Option(help="The folder of restarts: new, or one to resume.")],
    restarts: Annotated[Given, Restarts.options()],
    keys: Annotated[Given, VaeConfig.options(without=("beta",))],
    training: train.Training,
    reading: phases.Reading,
    compute: Annotated[Given, _TRIALS],
    config: options.ConfigFile = None,
) -> None:
    """Restart the VAE's training at each β, and count its active neurons on held-out shots."""
    from bec_ray.cli.progress import progress_bar
    from bec_ray.distributed.searches import tune_vae
    from bec_ray.distributed.sweeps import Placement
    from bec_ray.latent.restarts import active_counts

    placement = Placement(**compute)
    task, rows, validation, status = phases.vae_task(files, config, keys, training, reading)
    with progress_bar("Restarts") as progress:
        sweep = tune_vae(task, rows, validation, out, placement, progress=progress, **restarts)
    for value, counts in active_counts([t.result for t in sweep.trials if t.result]).items():
        tally = (f"{n} in {times} of {len(counts)}" for n, times in Counter(counts).most_common())
        print(f"β = {value:g}: active neurons: {', '.join(tally)}")
    tune.conclude(sweep)
    if sweep.chosen and sweep.chosen[0].result["active"]:
        print(f"Use it with --model {out}")
    raise Exit(status)
