"""What this process may use of the machine: under Slurm or in a container, its share."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

_ROOT = Path("/")


def cpu_count() -> int:
    """The cores that this process may run on. Not every Slurm pins a job to its own."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    granted = _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")
    return min(filter(None, (cores, granted, _quota())), default=1)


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
    """Set environment variables for the block, and then undo every change that it made to them."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _quota() -> int:
    """The whole cores of the tightest CPU quota on this process's control groups; 0 for none."""
    quotas = []
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            # A container sees its own group at the top, whatever the path says.
            for group in (Path(path), *Path(path).parents):
                folder = _ROOT / "sys/fs/cgroup" / controllers / str(group).lstrip("/")
                with suppress(OSError, ValueError):  # no such file, or "max"
                    words = " ".join((folder / name).read_text() for name in names).split()
                    quota, period = map(int, words)
                    quotas += [max(quota // period, 1)] * (quota > 0)
    return min(quotas, default=0)


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0
