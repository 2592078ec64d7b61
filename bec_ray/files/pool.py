"""The tasks of a batch, in a pool of processes on this machine."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any

from bec_ray.core.errors import BecRayError
from bec_ray.core.machine import cpu_count, environment, reuse_memory

Work = Callable[[Any], Any]
POOL_THRESHOLD = 12  # fewer shots take less time than a pool takes to start
# Variables reach the libraries that a process has yet to load, as threadpoolctl cannot.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_work: Work  # of a process in the pool


def in_processes(
    work: Work, tasks: Sequence[Any], most: int | None = 1, *, long: bool = False
) -> Generator[Any]:
    """Yield what `work` gives for each task, in order, from `most` processes or one per core.

    A `long` task is worth a process of its own, and is not waited for after an error or Ctrl-C.
    """
    processes = min(most or cpu_count(), len(tasks) // (1 if long else 4))
    if processes < 2 or (len(tasks) <= POOL_THRESHOLD and not long):
        yield from map(work, tasks)
        return
    processes = min(processes, 61) if os.name == "nt" else processes  # Windows's limit
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _join, (work,))
    try:
        with environment(ONE_THREAD):
            outcomes = pool.map(_run, tasks)  # which starts the processes
        yield from outcomes
    except BrokenProcessPool:
        raise BecRayError(
            "A process died, as it does without enough memory. Finished work is kept. Run it "
            f"again with fewer than {processes} processes: --no-ray --actors {processes // 2}."
        ) from None
    finally:
        if long:
            pool.kill_workers()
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
