"""Train a model on Ray Train. Repeat a command to resume its run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bec_ray.cli.progress import progress_bar
from bec_ray.core.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from bec_ray.training.task import Task

# What the commands of this group share.
Out = Annotated[Path, Option(help="The run's folder: new, or that of a run to resume.")]
Steps = Annotated[int | None, Option(help="The run's length, in place of the preset's epochs.")]
StopAt = Annotated[int | None, Option(help="Pause at this step, with a checkpoint.")]
Workers = Annotated[int, Option(help="Ray Train workers, which share each batch.")]
CpusPerWorker = Annotated[int | None, Option(help="[default: an equal share; 1 with --gpu]")]
Gpu = Annotated[bool, Option("--gpu", help="Give each worker a GPU.")]
NoRay = Annotated[bool, Option("--no-ray", help="Train in this process, without Ray or wandb.")]
Wandb = Annotated[str | None, Option(help="offline, online or disabled.  [default: offline]")]


def run_training(
    task: Task,
    rows: pa.Table,
    validation: pa.Table | None,
    out: Path,
    *,
    no_ray: bool,
    gpu: bool,
    stop_at: int | None,
    **on_ray: Any,
) -> Path | None:
    """Train with a progress bar, and print how it ended. `on_ray` goes to `train_on_ray`."""
    from bec_ray.distributed.train import train_on_ray
    from bec_ray.training.run import read_history, train

    given = [name for name, value in on_ray.items() if value not in (None, 1)]
    if no_ray and given:
        raise InputError(f"--{given[0].replace('_', '-')} needs Ray. Remove it, or --no-ray.")
    with progress_bar("Training") as progress:
        common: dict[str, Any] = {"stop_at": stop_at, "progress": progress}
        if no_ray:
            weights = train(task, rows, validation, out, device="cuda" if gpu else "cpu", **common)
        else:
            weights = train_on_ray(task, rows, validation, out, gpu=gpu, **common, **on_ray)
    last = read_history(out)[-1]
    losses = ", ".join(f"{name} {value:.4g}" for name, value in last.items() if name != "step")
    print(f"Step {last['step']}: {losses}")
    print(f"Wrote {weights}" if weights else "Paused. Repeat without --stop-at to finish.")
    return weights
