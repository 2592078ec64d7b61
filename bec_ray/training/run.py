"""A run's folder, and training in this process.

run.json                 the settings and a digest of the data; a rerun must match them
checkpoint.safetensors   the latest checkpoint (Ray Train keeps a copy under ray/)
history.csv              the losses at each checkpoint
model.safetensors        the weights, once the last step is taken
"""

import hashlib
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import torch

from bec_ray.core.errors import InputError, check_integer
from bec_ray.core.progress import Progress
from bec_ray.core.resuming import start_or_resume
from bec_ray.core.tables import write_csv
from bec_ray.training.loop import Shard, fit
from bec_ray.training.step import Learner
from bec_ray.training.stream import Stream
from bec_ray.training.task import Task
from bec_ray.training.weights import MODEL_FILE, save_weights

CHECKPOINT_FILE = "checkpoint.safetensors"
HISTORY_FILE = "history.csv"
RUN_FILE = "run.json"


def train(
    task: Task,
    rows: pa.Table | Stream,
    validation: pa.Table | None,
    folder: str | Path,
    *,
    device: str = "cpu",
    stop_at: int | None = None,
    progress: Progress | None = None,
) -> Path | None:
    """Train without Ray, or resume the run in `folder`.

    Returns the path of the weights, or None if the run paused at step `stop_at` before its end.
    """
    folder = Path(folder)
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise InputError("torch finds no GPU here. Install its CUDA build, or train on the CPU.")
    steps = open_run(task, rows, folder, stop_at)
    if finished(folder):
        return finished(folder)
    with torch.random.fork_rng(devices=[]):
        learner = Learner(task, steps, torch.device(device))
        if (folder / CHECKPOINT_FILE).exists():
            learner.load(folder / CHECKPOINT_FILE)
        held_out = Shard(validation, len(validation)) if validation else None
        source = rows.batches(learner) if isinstance(rows, Stream) else Shard(rows, len(rows))
        for _ in fit(learner, source, held_out, stop_at=stop_at, progress=progress):
            learner.save(folder / CHECKPOINT_FILE)
            publish(learner, folder)
        publish(learner, folder)  # for a run that was killed just after its last checkpoint
    return finished(folder)


def open_run(task: Task, rows: pa.Table | Stream, folder: Path, stop_at: int | None) -> int:
    """Take `folder` for this run, or check that it holds the same one. Returns its steps."""
    if stop_at is not None:
        check_integer("stop_at", stop_at, at_least=1)
    steps = task.training.total_steps(len(rows))
    start_or_resume(folder / RUN_FILE, "run", "training run", settings_of(task, rows))
    return steps


def settings_of(task: Task, rows: pa.Table | Stream) -> dict[str, Any]:
    """Everything that the weights depend on."""
    training = task.training.to_dict()
    del training["checkpoint_every"]  # which changes no result
    data = f"a stream, in parts of {rows.depth}" if isinstance(rows, Stream) else _digest(rows)
    return task.describe() | {"training": training, "data": data}


def read_history(folder: Path) -> list[dict[str, Any]]:
    """The losses at each of the run's checkpoints so far."""
    file = folder / HISTORY_FILE
    return pyarrow.csv.read_csv(file).to_pylist() if file.exists() else []


def finished(folder: Path) -> Path | None:
    """The weights of the run in `folder`, if it has ended."""
    return folder / MODEL_FILE if (folder / MODEL_FILE).exists() else None


def publish(learner: Learner, folder: Path) -> None:
    """Write the history so far, and after the last step the weights."""
    write_csv(pa.Table.from_pylist(learner.history), folder / HISTORY_FILE, overwrite=True)
    if learner.step == learner.steps and not finished(folder):
        task = learner.task
        details = {"training": task.training.to_dict(), "losses": learner.history[-1]}
        save_weights(
            folder / MODEL_FILE, learner.model.state_dict(), task.kind, task.describe() | details
        )


def _digest(table: pa.Table) -> str:
    digest = hashlib.sha256()
    for batch in table.combine_chunks().to_batches(max_chunksize=1024):
        digest.update(batch.serialize())
    return f"{len(table)} rows, {digest.hexdigest()[:12]}"
