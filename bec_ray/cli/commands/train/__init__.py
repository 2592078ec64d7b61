"""Train a model on Ray Train. Repeat a command to resume its run."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bec_ray.cli.flags import Given
from bec_ray.cli.progress import progress_bar
from bec_ray.core.errors import InputError
from bec_ray.core.options import option
from bec_ray.distributed.options import RUNNING, Compute
from bec_ray.training.config import TrainingConfig

if TYPE_CHECKING:
    import pyarrow as pa

    from bec_ray.training.stream import Stream
    from bec_ray.training.task import Task

# What the commands of this group share.
Out = Annotated[Path, Option(help="The run's folder: new, or that of a run to resume.")]
StartFrom = Annotated[Path | None, Option(help="Weights to fine-tune.")]
Training = Annotated[Given, TrainingConfig.options()]


@dataclass(frozen=True)
class RunOptions(Compute):
    stop_at: int | None = option(None, "Pause at this step, with a checkpoint.")
    no_ray: bool = option(False, "Train in this process, without Ray or wandb.", group=RUNNING)


Run = Annotated[Given, RunOptions.options(without=("ray", "actors"))]


def needing_ray(run: Given) -> list[str]:
    plain = {"workers": 1, "cpus_per_worker": None, "address": None, "wandb": None}
    plain |= {"actors": None}
    return [name for name, value in plain.items() if run.get(name, value) != value]


def run_training(
    task: Task,
    rows: pa.Table | Stream,
    validation: pa.Table | None,
    out: Path,
    no_ray: bool = False,
    **run: Any,
) -> Path | None:
    """Train with a progress bar, and print how it ended. `run` holds keywords of `train_on_ray`."""
    from bec_ray.distributed.train import train_on_ray
    from bec_ray.training.run import read_history, train

    if no_ray and (given := needing_ray(run)):
        raise InputError(f"`{given[0]}` needs Ray. Remove it, or --no-ray.")
    with progress_bar("Training") as progress:
        if no_ray:
            device, stop_at = "cuda" if run.get("gpu") else "cpu", run.get("stop_at")
            weights = train(
                task, rows, validation, out, device=device, stop_at=stop_at, progress=progress
            )
        else:
            weights = train_on_ray(task, rows, validation, out, progress=progress, **run)
    last = read_history(out)[-1]
    losses = ", ".join(f"{name} {value:.4g}" for name, value in last.items() if name != "step")
    print(f"Step {last['step']}: {losses}")
    print(f"Wrote {weights}" if weights else "Paused. Repeat without --stop-at to finish.")
    return weights
