from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bec_ray.cli import options
from bec_ray.cli.commands import tune
from bec_ray.cli.flags import Given
from bec_ray.distributed.options import Compute
from bec_ray.evaluation.config import ThresholdSearch


def thresholds(
    model: Annotated[Path, Argument(help="Weights, or the folder of a finished run.")],
    dataset: Annotated[Path, Argument(help="The dataset that it was trained on.")],
    out: Annotated[Path, Option(help="The weights to write, with the best thresholds.")],
    compute: Annotated[Given, Compute.options("actors", "address", "wandb")],
    search: Annotated[Given, ThresholdSearch.options()],
    half: Annotated[bool, Option("--half", help="Store the weights in float16.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Choose the networks' vortex and border thresholds, on the rows that training held out."""
    from bec_ray.cli.progress import progress_bar
    from bec_ray.distributed.searches import tune_thresholds
    from bec_ray.distributed.sweeps import Placement

    with progress_bar("Trials") as progress:
        sweep = tune_thresholds(
            model, dataset, out, Placement(**compute),
            half=half, overwrite=overwrite, progress=progress, **search,
        )  # fmt: skip
    for trial in sweep.trials:
        print(*(f"{trial.name:12} {name}: {score:.3f}" for name, score in trial.result.items()))
    tune.conclude(sweep)
    print(f"Wrote {out}")
