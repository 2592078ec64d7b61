"""Which rows make up each batch, in an order that does not depend on the number of workers.

Row i belongs to lane i mod batch_size. A batch takes one row from every lane, and each lane is
shuffled on its own in each epoch. A worker holds whole lanes, so it needs no other worker's rows,
and any step can be replayed from its number alone.
"""

from collections.abc import Iterator

import numpy as np

from bec_ray.training.config import TrainingConfig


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
