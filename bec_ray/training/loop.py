"""The training loop that each worker runs, with Ray or without."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from bec_ray.core.errors import DivergedError
from bec_ray.core.progress import Progress
from bec_ray.training.shards import batch_order, shard_rows
from bec_ray.training.step import Learner, Record
from bec_ray.training.task import Arrays


@dataclass(frozen=True)
class Shard:
    """A worker's rows (those of `shards.shard_rows`), out of `total` rows on all workers."""

    table: pa.Table
    total: int


def fit(
    learner: Learner,
    rows: Shard,
    validation: Shard | None,
    *,
    stop_at: int | None = None,
    progress: Progress | None = None,
) -> Iterator[Record]:
    """Train until the run ends or reaches step `stop_at`, pausing whenever a checkpoint is due.

    Each pause yields the record just added to `learner.history`: the step, the mean of each loss
    since the last record, and its mean over the validation rows as "validation_<name>".
    """
    task, config = learner.task, learner.task.training
    arrays = task.unpack(rows.table)
    held_out = task.unpack(validation.table) if validation else {}
    order = batch_order(config, rows.total, learner.rank, learner.workers, learner.step)
    end = min(stop_at or learner.steps, learner.steps)
    while learner.step < end:
        count = min(
            config.checkpoint_every - learner.step % config.checkpoint_every, end - learner.step
        )
        sums: dict[str, Tensor] = {}
        learner.model.train()
        for _ in range(count):
            positions, seeds = next(order)
            batch = task.make_batch(_take(arrays, positions), seeds, training=True)
            _accumulate(sums, learner.train_step(batch), 1 / count)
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
