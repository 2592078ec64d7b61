"""Named trials on Ray Tune, with early stopping, wandb and resumption.

Each trial is recorded as it ends, and trains in a folder that resumes by itself. So a rerun needs
no `Tuner.restore`, which would unpickle the folder, and could not add trials to it.
"""

import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
import torch

from bec_ray.core.errors import BecRayError, DivergedError, InputError, check_integer
from bec_ray.core.machine import environment
from bec_ray.core.progress import Progress
from bec_ray.distributed.fan_out import count_actors
from bec_ray.distributed.start import own_cause, ray_session
from bec_ray.distributed.tracking import open_wandb, wandb_mode
from bec_ray.distributed.train import PLACEMENT_KEY, scaling_config, train_on_ray
from bec_ray.training.run import read_history, train
from bec_ray.training.stream import Stream
from bec_ray.training.sweep import Trial, Values, ended_trials
from bec_ray.training.task import Task

Work = Callable[[str, Values], Values]  # a trial's result, from its name and parameters
_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # or Ctrl-C would pass for the sweep's end
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a trial's last report holds no loss
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}


@dataclass(frozen=True)
class Placement:
    """Where a sweep's trials run.

    Attributes:
        actors: how many run at once; by default, as many as fit.
        workers: the Ray Train workers inside each, with a core each, and a GPU if `gpu`. With 0
            a trial works in its own process, which suits those that take less than a minute.
    """

    actors: int | None = None
    workers: int = 0
    gpu: bool = False
    address: str | None = None
    wandb: str | None = None

    def __post_init__(self) -> None:
        wandb_mode(self.wandb)
        check_integer("actors", 1 if self.actors is None else self.actors, at_least=1)
        if not check_integer("workers", self.workers) and self.gpu:
            raise InputError("Only Ray Train's workers take a GPU. Set workers to 1 or more.")

    def train(
        self, task: Task, rows: pa.Table | Stream, validation: pa.Table, folder: Path
    ) -> None:
        """Train or resume a run inside a trial, whose scheduler hears of each checkpoint."""
        from ray import tune
        from ray.tune.integration.ray_train import TuneReportCallback

        for record in read_history(folder):
            tune.report(record)
        if not self.workers:
            train(task, rows, validation, folder)
            return
        train_on_ray(
            task, rows, validation, folder, workers=self.workers, cpus_per_worker=1, gpu=self.gpu,
            actors=self.workers, wandb="disabled", max_failures=0, callbacks=[TuneReportCallback()],
        )  # fmt: skip

    def at_once(self) -> int:
        """The number of trials whose workers can all be placed. Needs a `ray_session`."""
        if not self.workers:
            return count_actors(self.actors)
        scaling_config((self.actors or 1) * self.workers, 1, self.gpu)
        room = min(count_actors(None, resource) for resource in ("CPU", "GPU")[: 1 + self.gpu])
        return self.actors or room // self.workers


@dataclass(frozen=True)
class Halving:
    """ASHA: at step `first`, `first` × `factor`, …, only the best 1/`factor` so far go on."""

    first: int
    factor: int
    steps: int

    def scheduler(self, ended: list[Trial]) -> Any:
        """Tune's scheduler, which has seen the trials of earlier runs."""
        from ray.tune.schedulers import ASHAScheduler

        # A trial that reaches its last step is left to write its weights.
        asha = ASHAScheduler(
            "step", "validation_loss", "min", max_t=self.steps - 1, grace_period=self.first,
            reduction_factor=self.factor, stop_last_trials=False,
        )  # fmt: skip
        for trial in ended:
            earlier = SimpleNamespace(trial_id=trial.name)
            asha.on_trial_add(None, earlier)
            for record in trial.history:
                asha.on_trial_result(None, earlier, record)
        return asha


def run_trials(
    work: Work,
    points: Mapping[str, Values],
    folder: Path,
    placement: Placement,
    *,
    halving: Halving | None = None,
    progress: Progress | None = None,
) -> list[Trial]:
    """A trial of `work` for each of the parameters in `points`, unless `folder` has it already.

    A cluster's nodes must share `folder`.
    """
    ended = ended_trials(folder, points)
    if not (names := [name for name in points if name not in ended]):
        return [ended[name] for name in points]
    cpus = placement.actors and placement.actors * max(placement.workers, 1)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder / ".tune", ignore_errors=True)
        stack.enter_context(ray_session(placement.address, cpus=cpus))
        stack.enter_context(environment(_SETTINGS))
        from ray import tune

        recorder = type("Recorder", (_Recorder, tune.Callback), {})(
            folder, points, ended, wandb_mode(placement.wandb), stack, progress
        )
        # A trial that only waits for its workers takes no core, which leaves them every one.
        needs = {"memory": 2**20} if placement.workers else {"CPU": 1}
        trainable = tune.with_parameters(_trial, work=work, points=points, folder=folder)
        results = tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([needs])),
            param_space={"trial": tune.grid_search(names)},
            tune_config=tune.TuneConfig(
                scheduler=halving and halving.scheduler(list(ended.values())),
                max_concurrent_trials=placement.at_once(),
                # A trial may take less time than a new process takes to import torch.
                reuse_actors=not placement.workers,
            ),
            run_config=tune.RunConfig(
                name=".tune",
                storage_path=str(folder),
                verbose=0,
                callbacks=[recorder],
                failure_config=tune.FailureConfig(max_failures=2),
            ),
        ).fit()
        if missing := [name for name in points if name not in ended]:
            cause = own_cause(results.errors[0]) if results.errors else "it was interrupted"
            raise BecRayError(
                f"{missing[0]} failed: {str(cause).strip().splitlines()[-1].rstrip('.')}. Trials "
                "that ended are kept; run the sweep again to resume it."
            )
    return [ended[name] for name in points]


def _trial(config: Values, work: Work, points: Mapping[str, Values], folder: Path) -> Values:
    torch.set_num_threads(1)
    name = config["trial"]
    try:
        outcome = {"status": "finished", "result": work(name, points[name])}
    except DivergedError:
        outcome = {"status": "diverged", "result": {}}
    return {"outcome": outcome | {"history": read_history(folder / name)}}


@dataclass(eq=False)
class _Recorder:
    """The Tune callback that logs each trial to wandb, and stores it when it ends."""

    folder: Path
    points: Mapping[str, Values]
    ended: dict[str, Trial]
    wandb: str
    stack: ExitStack
    progress: Progress | None

    def __post_init__(self) -> None:
        self._runs: dict[str, Any] = {}
        self._histories: defaultdict[str, list[Values]] = defaultdict(list)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ()  # Tune pickles its settings for a restore that is never made

    def on_trial_result(self, *, trial: Any, result: Values, **_: Any) -> None:
        if "outcome" not in result:
            losses = {key: value for key, value in result.items() if key.endswith("loss")}
            self._log(trial.config["trial"], [{"step": result["step"]} | losses])

    def on_trial_complete(self, *, trial: Any, **_: Any) -> None:
        import ray
        from ray.util.placement_group import PlacementGroup

        if held := trial.last_result.get(PLACEMENT_KEY):  # else taken until the job ends
            group = PlacementGroup(ray.PlacementGroupID.from_hex(held))
            ray.util.remove_placement_group(group)
        name = trial.config["trial"]
        last = self._histories[name][-1] if self._histories[name] else {}
        stopped = {"status": "stopped early", "result": last, "history": self._histories[name]}
        done = Trial(name, self.points[name], **trial.last_result.get("outcome", stopped))
        done.save(self.folder)
        self.ended[name] = done
        run = self._log(name, done.history)
        run.summary.update(done.result | {"status": done.status})
        run.finish()
        if self.progress:
            self.progress(len(self.ended), len(self.points))

    def _log(self, name: str, records: list[Values]) -> Any:
        if name not in self._runs:
            run = open_wandb(self.wandb, self.folder, name, "trial", self.points[name])
            self._runs[name] = self.stack.enter_context(run)
        history = self._histories[name]
        for record in records:
            if not history or record["step"] > history[-1]["step"]:
                history.append(record)
                self._runs[name].log(record, step=record["step"])
        return self._runs[name]
