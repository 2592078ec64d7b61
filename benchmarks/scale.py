"""Generation on Ray: against the bare kernels, at ten times the paper's data, and task by task.

    python benchmarks/scale.py [memory] [share] [costs] [throughput]

`throughput` is timed by the clock, so it needs an idle machine.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
import pyarrow as pa

from bec_ray.core.datasets import dataset_files, read_dataset
from bec_ray.core.machine import cpu_count
from bec_ray.distributed.generate import generate_dataset, simulate
from bec_ray.distributed.start import ray_session
from bec_ray.pgpe import SimulationConfig, simulate_task

CORES = cpu_count()
# A task is one trajectory of the paper's test protocol: 200 trap periods and 100 snapshots.
PAPER = SimulationConfig(trajectories=6 * CORES, e_cut=38)
BRIEF = replace(PAPER, settle_periods=0, sample_periods=0.1)
PAPER_TASKS = 35  # of 100 snapshots, for its 1500 to train on and 2000 to test on
SPAWN = multiprocessing.get_context("spawn")


def bare(config: SimulationConfig, number: int) -> float:
    start = time.process_time()
    simulate_task(config, number)
    return time.process_time() - start


def throughput(folder: Path) -> None:
    with ProcessPoolExecutor(CORES, SPAWN) as pool:
        list(pool.map(partial(bare, BRIEF), range(2 * CORES)))  # imports and compiles
        start = time.perf_counter()
        each = sum(pool.map(partial(bare, PAPER), range(PAPER.tasks))) / PAPER.tasks
        alone = time.perf_counter() - start
    print(f"{PAPER.tasks} tasks of {each:.1f} s of CPU, on {CORES} cores")
    print(f"bare kernels, warm and writing nothing: {alone:.1f} s")
    start, flags = time.perf_counter(), f"--trajectories {PAPER.tasks} --e-cut {PAPER.e_cut}"
    command = [sys.executable, "-m", "bec_ray", "simulate", *flags.split()]
    subprocess.run([*command, "--out", folder / "pool"], check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    print(f"The whole command: {seconds:.1f} s, or {alone / seconds:.1%} of their throughput")
    start, ends = time.perf_counter(), []
    with ray_session():
        started = time.perf_counter()
        simulate(PAPER, folder / "data", progress=lambda *_: ends.append(time.perf_counter()))
        ended = time.perf_counter()
    rounds = PAPER.tasks / (PAPER.tasks - CORES)
    for name, seconds in {
        "once the actors are warm": (ends[-1] - ends[CORES - 1]) * rounds,
        "with the actors' start": ended - started,
        "with Ray's start and stop too": time.perf_counter() - start,
    }.items():
        print(f"Ray, {name}: {seconds:.1f} s, or {alone / seconds:.1%} of their throughput")


def memory(folder: Path) -> None:
    """The rows have the paper's size, but are taken close together so that the run is short."""
    for factor in (1, 10):
        simulate(replace(BRIEF, trajectories=factor * PAPER_TASKS), out := folder / f"x{factor}")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        size = sum(file.stat().st_size for file in dataset_files(out)) / 1e6
        print(f"{factor:2} × the paper's data, {size:.0f} MB: the driver's peak is {peak:.0f} MB")


def clocked(number: int) -> pa.Table:
    """A task, with its kernel's CPU time, and its actor's so far."""
    start, table = time.process_time(), simulate_task(PAPER, number)
    clocks = {"start": start, "end": time.process_time(), "pid": os.getpid()}
    for name, value in clocks.items():
        table = table.append_column(name, pa.array([value] * len(table)))
    return table


def share(folder: Path) -> None:
    """The kernels' share of the CPU time of all Ray's processes, which a busy machine also gives.

    It is taken on one actor, from the end of its first task to the end of its last.
    """
    others, config = [], replace(PAPER, trajectories=4)

    def tally(*_: int) -> None:
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        others.append({})
        for process in family:
            with suppress(psutil.Error):
                others[-1][process.pid] = sum(process.cpu_times()[:2])

    generate_dataset(
        clocked, config.tasks, folder / "share", kind="clocked", config={}, rows=config.rows,
        actors=1, progress=tally,
    )  # fmt: skip
    rows = read_dataset(folder / "share", columns=["start", "end", "pid"]).to_pylist()
    first, *later = rows[:: config.samples]
    kernel = sum(row["end"] - row["start"] for row in later)
    rest = sum(
        used - others[0].get(pid, 0) for pid, used in others[-1].items() if pid != first["pid"]
    )
    total = later[-1]["end"] - first["end"] + rest
    print(
        f"A task takes {kernel / len(later):.1f} s of CPU, an actor's start {first['start']:.1f} s."
    )
    print(f"The kernels' share of all CPU time is {kernel / total:.1%}.")


def empty(number: int) -> pa.Table:
    return pa.table({"row": [number]})


def costs(folder: Path) -> None:
    """What the driver spends on a task that does no work, from the difference of two runs."""
    used = {}
    for tasks in (20, 520):
        start = time.process_time()
        generate_dataset(empty, tasks, folder / str(tasks), kind="empty", config={}, rows=tasks)
        used[tasks] = time.process_time() - start
    each = (used[520] - used[20]) / 500
    print(f"The driver takes {1e3 * each:.1f} ms of CPU for a task: {1 / each:.0f} tasks a second.")


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["memory", "share", "costs", "throughput"]
    with tempfile.TemporaryDirectory() as scratch:
        if short := [each for each in (memory, share, costs) if each.__name__ in chosen]:
            with ray_session():
                for benchmark in short:
                    benchmark(Path(scratch))
        if "throughput" in chosen:
            throughput(Path(scratch))
