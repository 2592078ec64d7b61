from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from bec_ray.cli import options, phases
from bec_ray.cli.commands import train, tune
from bec_ray.cli.commands.sample import parse_numbers


def vae(
    files: phases.Files,
    out: Annotated[Path, Option(help="The folder of restarts: new, or one to resume.")],
    beta: Annotated[
        list[str] | None,
        Option(metavar="X[,X…]", help="The KL weights to try.  [default: that of `train vae`]"),
    ] = None,
    restarts: Annotated[int, Option(help="Seeds at each β.")] = 3,
    config: options.ConfigFile = None,
    preset: phases.Preset = None,
    group_by: phases.GroupBy = None,
    group_size: phases.GroupSize = None,
    channels: phases.Channels = None,
    pixel_um: phases.PixelUm = None,
    psf_um: phases.PsfUm = None,
    array: options.Array = None,
    layout: options.Layout = None,
    labels: options.Labels = None,
    steps: train.Steps = None,
    seed: options.Seed = None,
    workers: Annotated[
        int, Option(help="Ray Train workers in each trial. With 0 it trains in its own process.")
    ] = 0,
    gpu: train.Gpu = False,
    actors: tune.Actors = None,
    address: options.Address = None,
    wandb: train.Wandb = None,
) -> None:
    """Restart the VAE's training at each β, and count its active neurons on held-out shots."""
    flags = dict(locals(), beta=None)
    from bec_ray.cli.progress import progress_bar
    from bec_ray.distributed.sweeps import Placement
    from bec_ray.distributed.tune_vae import tune_vae
    from bec_ray.latent.restarts import active_counts

    betas = parse_numbers("beta", beta or [])
    placement = Placement(actors, workers, gpu, address, wandb)
    task, rows, validation, status = phases.vae_task(flags)
    with progress_bar("Restarts") as progress:
        sweep = tune_vae(
            task, rows, validation, out, placement,
            betas=betas, restarts=restarts, progress=progress,
        )  # fmt: skip
    for value, counts in active_counts([t.result for t in sweep.trials if t.result]).items():
        tally = (f"{n} in {times} of {len(counts)}" for n, times in Counter(counts).most_common())
        print(f"β = {value:g}: active neurons: {', '.join(tally)}")
    tune.conclude(sweep)
    if sweep.chosen and sweep.chosen[0].result["active"]:
        print(f"Use it with --model {out}")
    raise Exit(status)
