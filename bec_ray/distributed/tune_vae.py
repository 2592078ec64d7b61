"""Restarts of the VAE at one or several β, as the trials of one Ray Tune run."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from bec_ray.core.errors import BecRayError, check_integer
from bec_ray.core.progress import Progress
from bec_ray.core.resuming import start_or_resume
from bec_ray.core.tables import write_csv
from bec_ray.distributed.sweeps import Placement, run_trials
from bec_ray.latent.restarts import (
    RESTARTS_FILE,
    Row,
    choose_restart,
    measure_restart,
    restart_folder,
    restart_of,
)
from bec_ray.latent.task import VaeTask
from bec_ray.training.run import settings_of
from bec_ray.training.sweep import SWEEP_FILE, Sweep, Values


def tune_vae(
    task: VaeTask,
    rows: pa.Table,
    validation: pa.Table,
    out: str | Path,
    placement: Placement,
    *,
    betas: Sequence[float] = (),
    restarts: int = 3,
    progress: Progress | None = None,
) -> Sweep:
    """Train `restarts` seeds at each β (by default the task's own), or those that `out` lacks.

    None is stopped early: losses at different β cannot be compared, and each restart is a vote.
    A finished trial's result is its row of `out`/restarts.csv.
    """
    out = Path(out).absolute()
    check_integer("restarts", restarts, at_least=1, at_most=1000)
    seeds = range(task.training.seed, task.training.seed + restarts)
    values = sorted(set(betas or [task.config.beta]))
    grid: list[Values] = [{"beta": beta, "seed": seed} for beta in values for seed in seeds]
    points = {restart_folder(restart_of(task, **params)): params for params in grid}
    start_or_resume(out / SWEEP_FILE, "sweep", "sweep", settings_of(task, rows))
    work = partial(_trial, task, rows, validation, out, placement)
    trials = run_trials(work, points, out, placement, progress=progress)
    if not (found := [trial.result for trial in trials if trial.result]):
        raise BecRayError("No restart finished with a finite loss. Lower the learning rate.")
    write_csv(pa.Table.from_pylist(found), out / RESTARTS_FILE, overwrite=True)
    conclusion = "The restarts agree at no β. Try other values, more shots or more --steps."
    if best := choose_restart(found):
        conclusion = f"Chosen: β = {best['beta']:g}, {best['active']} active, in {best['folder']}."
    chosen = [trial for trial in trials if trial.result == best]
    sweep = Sweep("The VAE's β and restarts", out, trials, ("active", "loss"), chosen, conclusion)
    sweep.keep_weights()
    return sweep


def _trial(
    task: VaeTask,
    rows: pa.Table,
    validation: pa.Table,
    out: Path,
    placement: Placement,
    name: str,
    params: Values,
) -> Row:
    own = restart_of(task, **params)
    placement.train(own, rows, validation, out / name)
    return measure_restart(own, validation, out)
