"""The training loop that each worker runs, with Ray or without.

The rows of each batch do not depend on the number of workers.
Row i belongs to lane i mod batch_size. A batch takes one row from every lane, and each lane is
shuffled on its own in each epoch. A worker holds whole lanes, so it needs no other worker's rows,
and any step can be replayed from its number alone.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from bec_ray.core.errors import DivergedError
from bec_ray.core.progress import Progress
from bec_ray.training.config import TrainingConfig
from bec_ray.training.step import Learner, Record
from bec_ray.training.task import Arrays


@dataclass(frozen=True)
class Shard:
    """A worker's rows (those of `shard_rows`), out of `total` rows on all workers."""

    table: pa.Table
    total: int


def fit(
    learner: Learner,
    rows: Shard | Iterator[Arrays],
    validation: Shard | None,
    *,
    stop_at: int | None = None,
    progress: Progress | None = None,
) -> Iterator[Record]:
    """Train until the run ends or reaches step `stop_at`, pausing whenever a checkpoint is due.

    Each pause yields the record just added to `learner.history`: the step, the mean of each loss
    since the last record, and its mean over the validation rows as "validation_<name>".
    `rows` may also yield this worker's batches, from the learner's step on.
    """
    task, config = learner.task, learner.task.training
    batches = _batches(learner, rows) if isinstance(rows, Shard) else rows
    held_out = task.unpack(validation.table) if validation else {}
    end = min(stop_at or learner.steps, learner.steps)
    while learner.step < end:
        count = min(
            config.checkpoint_every - learner.step % config.checkpoint_every, end - learner.step
        )
        sums: dict[str, Tensor] = {}
        learner.model.train()
        for _ in range(count):
            _accumulate(sums, learner.train_step(next(batches)), 1 / count)
            if progress:
                progress(learner.step, learner.steps)
        if validation:
            sums |= _validate(learner, held_out, validation.total)
        learner.add_up(list(sums.values()))
        record = {"step": learner.step} | {name: float(value) for name, value in sums.items()}
        if not math.isfinite(record["loss"]):
            raise DivergedError(
                f"The loss was no longer finite by step {learner.step}. Lower learning_rate, or "
                'set precision = "float32", and train into a new folder.'
            )
        learner.history.append(record)
        yield record


def _batches(learner: Learner, rows: Shard) -> Iterator[Arrays]:
    task, arrays = learner.task, learner.task.unpack(rows.table)
    order = batch_order(task.training, rows.total, learner.rank, learner.workers, learner.step)
    for positions, seeds in order:
        yield task.make_batch(_take(arrays, positions), seeds, training=True)


@torch.no_grad()
def _validate(learner: Learner, arrays: Arrays, total: int) -> dict[str, Tensor]:
    size = learner.task.training.batch_size
    numbers = shard_rows(total, size, learner.rank, learner.workers)
    sums: dict[str, Tensor] = {}
    learner.model.eval()
    learner.seed_torch()
    for positions in np.array_split(np.arange(len(numbers)), -(-len(numbers) // size)):
        batch = learner.task.make_batch(
            _take(arrays, positions), numbers[positions], training=False
        )
        _accumulate(sums, learner.losses(batch), len(positions) / total)
    return {f"validation_{name}": value for name, value in sums.items()}


def _take(arrays: Arrays, positions: np.ndarray) -> Arrays:
    return {name: array[positions] for name, array in arrays.items()}


def _accumulate(sums: dict[str, Tensor], losses: dict[str, Tensor], weight: float) -> None:
    for name, value in losses.items():
        sums[name] = sums.get(name, 0.0) + weight * value.float()


def shard_rows(rows: int, batch_size: int, rank: int, workers: int) -> np.ndarray:
    """The numbers of the rows that worker `rank` holds, in rising order."""
    return np.flatnonzero(np.arange(rows) % batch_size % workers == rank)


def batch_order(
    config: TrainingConfig, rows: int, rank: int, workers: int, start: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each step from `start` on: positions in the worker's shard, and a seed for each."""
    size = config.batch_size
    per_epoch, depth = rows // size, -(-rows // size)
    lanes = np.arange(rank, size, workers)
    epoch, skip = divmod(start, per_epoch)
    while True:
        rng = np.random.default_rng([config.seed, epoch])
        keys = rng.random(depth * size)
        keys[rows:] = np.inf  # lanes that are one row short
        turns = keys.reshape(depth, size)[:, lanes].argsort(axis=0)[:per_epoch]
        seeds = rng.integers(2**63, size=(per_epoch, size))[:, lanes]
        yield from zip(turns[skip:] * len(lanes) + np.arange(len(lanes)), seeds[skip:], strict=True)
        epoch, skip = epoch + 1, 0
