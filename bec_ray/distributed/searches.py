"""The sweeps: the networks' hyperparameters and thresholds, an adaptation, and the VAE."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from bec_ray.adaptation.tasks import LabTask
from bec_ray.core.datasets import read_manifest
from bec_ray.core.errors import BecRayError, InputError, check_integer
from bec_ray.core.progress import Progress
from bec_ray.core.resuming import changed_setting, start_or_resume, write_record
from bec_ray.core.staging import refuse_existing
from bec_ray.core.tables import write_csv
from bec_ray.distributed.sweeps import Halving, Placement, run_trials
from bec_ray.evaluation.thresholds import CANDIDATES, score_threshold, validation_examples
from bec_ray.latent.restarts import (
    RESTARTS_FILE,
    choose_restart,
    measure_restart,
    restart_folder,
    restart_of,
)
from bec_ray.latent.task import VaeTask
from bec_ray.phase.networks.config import Thresholds
from bec_ray.phase.networks.model import load_model
from bec_ray.phase.networks.search import Search, varied
from bec_ray.phase.networks.task import NetworksTask
from bec_ray.training.run import read_history, settings_of
from bec_ray.training.sweep import SWEEP_FILE, Sweep, Trial, Values, ended_trials, forget_trials
from bec_ray.training.weights import weights_digest

_METRIC = "validation_loss"
_MEASURES = {"vortex": "F₁ of the positions", "border": "watershed's colouring"}
_THRESHOLDS = "thresholds_sweep"  # the kind of its record


def tune_networks(
    task: NetworksTask,
    rows: pa.Table,
    validation: pa.Table,
    out: str | Path,
    search: Search,
    placement: Placement,
    progress: Progress | None = None,
) -> Sweep:
    """Run or resume a sweep under ASHA. `out` then loads as the best finished trial's model."""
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
    length: Values = {"steps": steps, "checkpoint_every": first}  # each rung is at a checkpoint

    def work(name: str, params: Values) -> Values:
        own = NetworksTask(varied(task.config, **params, **length), task.details, task.start)
        placement.train(own, rows, validation, out / name)
        return read_history(out / name)[-1]

    halving = Halving(first, search.reduction, steps)
    trials = run_trials(work, points, out, placement, halving=halving, progress=progress)
    return _least_loss("The networks' hyperparameters", out, trials, steps)


def tune_adaptation(
    task: LabTask, out: Path, trials: int, placement: Placement, progress: Progress | None = None
) -> Sweep:
    """Under ASHA, at the task's learning rate and then at ever farther ones, above and below."""
    (rows, validation), steps = task.rows(), task.training.steps or 0
    rates = (
        task.training.learning_rate * 2.5 ** ((n + 1) // 2 * (-1) ** (n + 1)) for n in range(trials)
    )
    points = {f"rate-{rate:.3g}": {"learning_rate": rate} for rate in rates}
    start_or_resume(out / SWEEP_FILE, "sweep", "sweep", settings_of(task, rows))

    def work(name: str, params: Values) -> Values:
        own = copy(task)
        own.training = replace(task.training, **params)
        placement.train(own, rows, validation, out / name)
        return read_history(out / name)[-1]

    # A high rate pays only once it has begun to fall, so none is judged before halfway.
    halving = Halving(-(-steps // 2), 2, steps) if steps > 2 else None
    ended = run_trials(work, points, out, placement, halving=halving, progress=progress)
    return _least_loss("The adaptation's learning rate", out, ended, steps)


def _least_loss(title: str, out: Path, trials: list[Trial], steps: int) -> Sweep:
    if not (finished := [trial for trial in trials if trial.status == "finished"]):
        raise BecRayError("No trial finished with a finite loss. Lower the learning rates.")
    best = min(finished, key=lambda trial: trial.result[_METRIC])
    conclusion = (
        f"{len(finished)} of {len(trials)} trials ran all {steps} steps. Of those, {best.name} has "
        f"the lowest validation loss, {best.result[_METRIC]:.4g}."
    )
    sweep = Sweep(title, out, trials, (_METRIC,), [best], conclusion)
    sweep.keep_weights()
    return sweep


def tune_thresholds(
    model: str | Path,
    dataset: str | Path,
    out: str | Path,
    placement: Placement,
    *,
    images: int = 100,
    half: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Sweep:
    """Write `model` to `out` with its best thresholds. The sweep's folder is beside it."""
    out = Path(out).absolute()
    refuse_existing(out, overwrite)
    networks = load_model(model)
    examples = validation_examples(networks, dataset, images)
    points = {f"{name}-{v:g}": {name: v} for name, values in CANDIDATES.items() for v in values}
    settings = {"weights": weights_digest(model), "images": len(examples)}
    settings |= {"dataset": read_manifest(dataset)["config"]}
    folder = out.with_name(f"{out.stem}-sweep")
    _claim(folder, settings, points)

    def work(_: str, params: Values) -> Values:
        return {_MEASURES[name]: score_threshold(examples, name, v) for name, v in params.items()}

    trials = run_trials(work, points, folder, placement, progress=progress)
    chosen = [
        max((t for t in trials if name in t.params), key=lambda trial: trial.result[measure])
        for name, measure in _MEASURES.items()
    ]
    best = Thresholds(**{name: value for trial in chosen for name, value in trial.params.items()})
    replace(networks, thresholds=best).save(out, half=half, overwrite=overwrite)
    conclusion = (
        f"vortex = {best.vortex:g} and border = {best.border:g} score best, on {len(examples)} "
        "simulated validation images."
    )
    metrics = tuple(_MEASURES.values())
    return Sweep("The networks' thresholds", folder, trials, metrics, chosen, conclusion)


def _claim(folder: Path, settings: Values, points: dict[str, Values]) -> None:
    """Trials take seconds, so only those of this very sweep, interrupted, are worth keeping."""
    file = folder / SWEEP_FILE
    if file.exists() and (
        changed_setting(file, _THRESHOLDS, settings)
        or len(ended_trials(folder, points)) == len(points)
    ):
        forget_trials(folder, points)
        write_record(file, _THRESHOLDS, settings=settings)
    start_or_resume(file, _THRESHOLDS, "sweep", settings)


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

    def work(name: str, params: Values) -> Values:
        own = restart_of(task, **params)
        placement.train(own, rows, validation, out / name)
        return measure_restart(own, validation, out)

    trials = run_trials(work, points, out, placement, progress=progress)
    if not (found := [trial.result for trial in trials if trial.result]):
        raise BecRayError("No restart finished with a finite loss. Lower the learning rate.")
    write_csv(pa.Table.from_pylist(found), out / RESTARTS_FILE, overwrite=True)
    conclusion = "The restarts agree at no β. Try other values, more shots or more `steps`."
    if best := choose_restart(found):
        conclusion = f"Chosen: β = {best['beta']:g}, {best['active']} active, in {best['folder']}."
    chosen = [trial for trial in trials if trial.result == best]
    sweep = Sweep("The VAE's β and restarts", out, trials, ("active", "loss"), chosen, conclusion)
    sweep.keep_weights()
    return sweep
