"""The tasks of a batch: in this process, in a pool of processes, or on Ray."""

import gc
import math
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import partial
from typing import Any

import pyarrow as pa

from bec_ray.core.errors import BecRayError, InputError, check_integer
from bec_ray.core.machine import cpu_count, environment, reuse_memory
from bec_ray.distributed.fan_out import count_actors, fan_out
from bec_ray.distributed.start import ray_requested, ray_session

Work = Callable[[Any], Any]
POOL_THRESHOLD = 12  # fewer shots take less time than a pool takes to start
# Variables reach the libraries that a process has yet to load, as threadpoolctl cannot.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_work: Work  # of a process in the pool


def map_tasks(
    work: Work,
    tasks: Sequence[Any],
    *,
    ray: bool | None = None,
    actors: int | None = None,
    address: str | None = None,
) -> Generator[Any]:
    """Yield what `work` gives for each task, in order.

    Ray is used only when asked for: on one machine a pool does the same, and starts sooner. On a
    cluster of several nodes, the shots and the output must be on storage that they share.
    """
    cores = cpu_count() if actors is None else check_integer("actors", actors, at_least=1)
    if ray is None:
        ray = ray_requested(actors, address)
    elif address and not ray:
        raise InputError("--address needs Ray. Remove it, or --no-ray.")
    if ray:
        yield from _on_ray(work, tasks, actors, address)
    elif len(tasks) > POOL_THRESHOLD and cores > 1:
        yield from _in_a_pool(work, tasks, cores)
    else:
        yield from map(work, tasks)


def _on_ray(
    work: Work, tasks: Sequence[Any], actors: int | None, address: str | None
) -> Iterator[Any]:
    with ray_session(address, cpus=actors):
        actors = count_actors(actors)
        # Every task costs the one driver some time, so more actors need longer tasks.
        # Each actor still gets several, so that all end together.
        size = min(max(8, actors), math.ceil(len(tasks) / (4 * actors)))
        groups = [tasks[first : first + size] for first in range(0, len(tasks), size)]
        task = partial(_run_group, work, groups)
        for row in fan_out(task, len(groups), actors=actors).iter_rows():
            yield from pickle.loads(row["outcomes"])


def _run_group(work: Work, groups: list[Sequence[Any]], number: int) -> pa.Table:
    # Scan variables differ from shot to shot, so outcomes fit no one schema.
    return pa.table({"outcomes": [pickle.dumps(list(map(work, groups[number])))]})


def _in_a_pool(work: Work, tasks: Sequence[Any], cores: int) -> Iterator[Any]:
    processes = min(cores, len(tasks) // 4, 61 if os.name == "nt" else cores)  # Windows's limit
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _join, (work,))
    try:
        with environment(_ONE_THREAD):
            outcomes = pool.map(_run, tasks)  # which starts the processes
        yield from outcomes
    except BrokenProcessPool:
        raise BecRayError(
            "A process died, as it does without enough memory. Finished shots are kept. Run it "
            f"again with fewer than {processes} processes: --no-ray --actors {processes // 2}."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _join(work: Work) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    reuse_memory()
    gc.freeze()  # what was imported lives to the end, and need not be searched for garbage


def _end_with_parent() -> None:
    """A parent that is killed cannot stop its pool, which would wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(task: Any) -> Any:
    return _work(task)
