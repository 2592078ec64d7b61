"""Restarts of the VAE at one or several β, as the trials of one Ray Tune run."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import pyarrow as pa
import torch

from bec_ray.core.errors import BecRayError, InputError, check_integer
from bec_ray.core.tables import write_csv
from bec_ray.distributed.start import ray_session
from bec_ray.latent.restarts import RESTARTS_FILE, Row, restart_folder, restart_of, run_restart
from bec_ray.latent.task import VaeTask
from bec_ray.training.loop import Progress
from bec_ray.training.run import open_run


def tune_vae(
    task: VaeTask,
    rows: pa.Table,
    validation: pa.Table,
    out: str | Path,
    *,
    betas: Sequence[float] = (),
    restarts: int = 3,
    actors: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> list[Row]:
    """Train `restarts` seeds at each β (by default the task's own), one core to a trial.

    Each is an ordinary run in a folder under `out`, which a cluster's nodes must share, so a
    repeated call resumes. Returns the rows of `out`/restarts.csv.
    """
    out = Path(out).absolute()
    check_integer("restarts", restarts, at_least=1, at_most=1000)
    if actors is not None:
        check_integer("actors", actors, at_least=1)
    if (
        out.exists()
        and not any(out.glob("beta-*-seed-*"))
        and (out.is_file() or any(out.iterdir()))
    ):
        raise InputError(f"{out} exists and does not hold restarts. Choose a new folder.")
    seeds = range(task.training.seed, task.training.seed + restarts)
    trials = [(beta, seed) for beta in sorted(set(betas or [task.config.beta])) for seed in seeds]
    # A bad β, or a folder of other runs, is refused before Ray starts.
    for each, trial in [(restart_of(task, *trial), trial) for trial in trials]:
        open_run(each, rows, out / restart_folder(*trial), None)
    with (
        ray_session(address, cpus=actors),
        tempfile.TemporaryDirectory(prefix=".tune-", dir=out) as store,
        mock.patch.dict(os.environ, TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1"),
    ):
        from ray import tune

        class Count(tune.Callback):
            done = 0

            def on_trial_complete(self, *_: Any, **__: Any) -> None:
                self.done += 1
                if progress:
                    progress(self.done, len(trials))

        results = tune.Tuner(
            tune.with_parameters(_trial, task=task, rows=rows, validation=validation, out=out),
            param_space={"restart": tune.grid_search(trials)},
            # A restart takes less time than a new process takes to import torch.
            tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=actors),
            run_config=tune.RunConfig(
                name="restarts", storage_path=store, verbose=0, callbacks=[Count()]
            ),
        ).fit()
        if results.errors:
            raise BecRayError(f"A trial failed: {str(results.errors[0]).splitlines()[-1]}")
        found = [result.metrics["row"] for result in results]
    found.sort(key=lambda row: (row["beta"], row["seed"]))
    write_csv(pa.Table.from_pylist(found), out / RESTARTS_FILE, overwrite=True)
    return found


def _trial(
    config: dict[str, Any], task: VaeTask, rows: pa.Table, validation: pa.Table, out: Path
) -> dict[str, Row]:
    torch.set_num_threads(1)
    return {"row": run_restart(restart_of(task, *config["restart"]), rows, validation, out)}
