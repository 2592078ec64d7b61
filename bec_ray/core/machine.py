"""What this process may use of the machine: under Slurm, the allocation and not the node."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


def cpu_count() -> int:
    """The cores that this process may run on. Not every Slurm pins a job to its own."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    granted = _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")
    return min(filter(None, (cores, granted)), default=1)


def granted_memory() -> int | None:
    """The bytes that Slurm allows on this node; None outside Slurm, or if it sets no limit."""
    mebibytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE")
    return mebibytes * 2**20 or None


def reuse_memory() -> None:
    """Have this process keep the image-sized blocks that it frees, up to 60 MB.

    glibc otherwise returns each to the system, and faults it in again for the next image. It
    raises its thresholds to the largest block that it has freed, so one is freed here.
    """
    bytes(30 * 2**20)


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the block, and for the processes that it starts."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0
