"""A batch of reconstructions: in this process, in a pool of processes, or on Ray."""

import gc
import math
import multiprocessing
import os
import pickle
import signal
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import partial
from unittest import mock

import pyarrow as pa

from bec_ray.core.errors import BecRayError, InputError, check_integer
from bec_ray.core.machine import cpu_count, reuse_memory
from bec_ray.distributed.fan_out import count_actors, fan_out
from bec_ray.distributed.start import ray_requested, ray_session
from bec_ray.files.folders import Source
from bec_ray.phase.batch import Batch, Outcome

POOL_THRESHOLD = 12  # fewer shots take less time than a pool takes to start
# Variables reach the libraries that a process has yet to load, as threadpoolctl cannot.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_batch: Batch  # of a process in the pool


def run_batch(
    batch: Batch,
    shots: Sequence[Source],
    *,
    ray: bool | None = None,
    actors: int | None = None,
    address: str | None = None,
) -> Generator[Outcome, None, None]:
    """Yield what became of each shot, in order.

    Ray is used only when asked for: on one machine a pool does the same, and starts sooner. On a
    cluster of several nodes, the shots and the output must be on storage that they share.
    """
    cores = cpu_count() if actors is None else check_integer("actors", actors, at_least=1)
    if ray is None:
        ray = ray_requested(actors, address)
    elif address and not ray:
        raise InputError("--address needs Ray. Remove it, or --no-ray.")
    if ray:
        yield from _on_ray(batch, shots, actors, address)
    elif len(shots) > POOL_THRESHOLD and cores > 1:
        yield from _in_a_pool(batch, shots, cores)
    else:
        yield from map(batch.run, shots)


def _on_ray(
    batch: Batch, shots: Sequence[Source], actors: int | None, address: str | None
) -> Iterator[Outcome]:
    with ray_session(address, cpus=actors):
        actors = count_actors(actors)
        # Every task costs the one driver some time, so more actors need longer tasks.
        # Each actor still gets several, so that all end together.
        size = min(max(8, actors), math.ceil(len(shots) / (4 * actors)))
        groups = [shots[first : first + size] for first in range(0, len(shots), size)]
        task = partial(_run_group, batch, groups)
        for row in fan_out(task, len(groups), actors=actors).iter_rows():
            yield from pickle.loads(row["outcomes"])


def _run_group(batch: Batch, groups: list[Sequence[Source]], number: int) -> pa.Table:
    # Scan variables differ from shot to shot, so outcomes fit no one schema.
    return pa.table({"outcomes": [pickle.dumps(list(map(batch.run, groups[number])))]})


def _in_a_pool(batch: Batch, shots: Sequence[Source], cores: int) -> Iterator[Outcome]:
    processes = min(cores, len(shots) // 4, 61 if os.name == "nt" else cores)  # Windows's limit
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _join, (batch,))
    try:
        with mock.patch.dict(os.environ, _ONE_THREAD):
            outcomes = pool.map(_run, shots)  # which starts the processes
        yield from outcomes
    except BrokenProcessPool:
        raise BecRayError(
            "A process died, as it does without enough memory. Finished shots are kept. Run it "
            f"again with fewer than {processes} processes: --no-ray --actors {processes // 2}."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _join(batch: Batch) -> None:
    global _batch
    _batch = batch
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    reuse_memory()
    gc.freeze()  # what was imported lives to the end, and need not be searched for garbage


def _run(shot: Source) -> Outcome:
    return _batch.run(shot)
