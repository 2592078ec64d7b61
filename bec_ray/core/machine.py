"""What this process may use of the machine."""

import os


def cpu_count() -> int:
    """The cores that this process may run on, which under Slurm are fewer than the node's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
