"""A batch of reconstructions: in this process, in a pool of processes, or on Ray, by its size."""

import multiprocessing
import signal
import sys
from collections.abc import Generator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

import pyarrow as pa

from bec_ray.core.machine import cpu_count
from bec_ray.distributed.fan_out import fan_out
from bec_ray.distributed.start import ray_session
from bec_ray.phase.batch import Batch

# Starting a pool, or Ray and its actors, is a small part of the time that so many shots take.
POOL_THRESHOLD, RAY_THRESHOLD = 12, 300


def run_batch(
    batch: Batch, *, ray: bool | None = None, actors: int | None = None, address: str | None = None
) -> Generator[dict[str, Any], None, None]:
    """Yield the row of `Batch.run` for each shot, in order.

    On a cluster of several nodes, the shots and the output must be on storage that they share.
    """
    count, cores = len(batch.shots), actors or cpu_count()
    if ray is None:
        large = count > RAY_THRESHOLD and cores > 1 and sys.platform != "win32"
        ray = large or address is not None or actors is not None
    if ray:
        with ray_session(address, cpus=actors):
            yield from fan_out(batch.run, count, actors=actors).iter_rows()
    elif count > POOL_THRESHOLD and cores > 1:
        yield from _in_a_pool(batch, cores)
    else:
        for index in range(count):
            yield from batch.run(index).to_pylist()


def _in_a_pool(batch: Batch, cores: int) -> Generator[dict[str, Any], None, None]:
    pool = ProcessPoolExecutor(
        min(cores, len(batch.shots) // 4, 61),  # Windows allows no more
        multiprocessing.get_context("spawn"),
        signal.signal,
        (signal.SIGINT, signal.SIG_IGN),  # Ctrl-C is this process's to handle
    )
    try:
        for table in pool.map(_run_only, (replace(batch, shots=[shot]) for shot in batch.shots)):
            yield from table.to_pylist()
    finally:
        pool.shutdown(cancel_futures=True)


def _run_only(batch: Batch) -> pa.Table:
    return batch.run(0)
