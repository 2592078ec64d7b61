import os

from bec_ray.core.machine import cpu_count, granted_memory


def test_slurms_allocation_limits_the_cores_and_the_memory(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "environ", {})
    assert (cpu_count(), granted_memory()) == (64, None)
    os.environ.update(SLURM_CPUS_ON_NODE="8", SLURM_MEM_PER_CPU="1024")
    assert (cpu_count(), granted_memory()) == (8, 2**33)
    os.environ.update(SLURM_CPUS_PER_TASK="4", SLURM_MEM_PER_NODE="512")
    assert (cpu_count(), granted_memory()) == (4, 2**29)
