"""The networks' hyperparameters, searched with Ray Tune and stopped early by ASHA."""

from functools import partial
from pathlib import Path

import pyarrow as pa

from bec_ray.core.errors import BecRayError, InputError
from bec_ray.core.progress import Progress
from bec_ray.core.resuming import start_or_resume
from bec_ray.distributed.sweeps import Halving, Placement, run_trials
from bec_ray.phase.networks.search import Search, varied
from bec_ray.phase.networks.task import NetworksTask
from bec_ray.training.run import read_history, settings_of
from bec_ray.training.sweep import SWEEP_FILE, Sweep, Values

_METRIC = "validation_loss"


def tune_networks(
    task: NetworksTask,
    rows: pa.Table,
    validation: pa.Table,
    out: str | Path,
    search: Search,
    placement: Placement,
    progress: Progress | None = None,
) -> Sweep:
    """Run or resume the sweep in `out`, which then loads as the best finished trial's model."""
    out, points = Path(out).absolute(), search.points(task.config)
    steps = task.training.total_steps(len(rows))
    if not (first := steps // search.reduction**search.rungs):
        raise InputError(f"{steps} steps are too few for {search.rungs} rungs. Raise the steps.")
    if task.start is not None and search.width:
        raise InputError("Weights that are fine-tuned keep their width. Remove it from the search.")
    if not placement.workers:
        raise InputError("A trial of the networks needs 1 worker or more.")
    for params in points.values():  # a batch that the data cannot fill
        varied(task.config, **params).training.total_steps(len(rows))
    shared = {key: value for key, value in search.to_dict().items() if key != "trials"}
    start_or_resume(
        out / SWEEP_FILE, "sweep", "sweep", settings_of(task, rows) | {"search": shared}
    )
    length = {"steps": steps, "checkpoint_every": first}  # every rung is then at a checkpoint
    work = partial(_trial, task, rows, validation, out, placement, length)
    halving = Halving(first, search.reduction, steps)
    trials = run_trials(work, points, out, placement, halving=halving, progress=progress)
    if not (finished := [trial for trial in trials if trial.status == "finished"]):
        raise BecRayError("No trial finished with a finite loss. Lower the learning rates.")
    best = min(finished, key=lambda trial: trial.result[_METRIC])
    conclusion = (
        f"{len(finished)} of {len(trials)} trials ran all {steps} steps. Of those, {best.name} has "
        f"the lowest validation loss, {best.result[_METRIC]:.4g}."
    )
    sweep = Sweep("The networks' hyperparameters", out, trials, (_METRIC,), [best], conclusion)
    sweep.keep_weights()
    return sweep


def _trial(
    task: NetworksTask,
    rows: pa.Table,
    validation: pa.Table,
    out: Path,
    placement: Placement,
    length: Values,
    name: str,
    params: Values,
) -> Values:
    own = NetworksTask(varied(task.config, **params, **length), task.details, task.start)
    placement.train(own, rows, validation, out / name)
    return read_history(out / name)[-1]
