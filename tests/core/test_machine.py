import os
import subprocess
import sys

import pytest

from bec_ray.core import machine
from bec_ray.core.machine import cpu_count, granted_memory


@pytest.fixture(autouse=True)
def a_large_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(machine, "_ROOT", tmp_path)


def test_slurms_allocation_limits_the_cores_and_the_memory(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    assert (cpu_count(), granted_memory()) == (64, None)
    os.environ.update(SLURM_CPUS_ON_NODE="8", SLURM_MEM_PER_CPU="1024")
    assert (cpu_count(), granted_memory()) == (8, 2**33)
    os.environ.update(SLURM_CPUS_PER_TASK="4", SLURM_MEM_PER_NODE="512")
    assert (cpu_count(), granted_memory()) == (4, 2**29)


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/pod/a", {"pod/cpu.max": "50000 100000", "pod/a/cpu.max": "max 100000"}, 1),
        ("3:cpu:/host", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "environ", {})
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_count() == cores


@pytest.mark.parametrize(("features", "width"), [("", "32"), ("+avx2,+avx512f", "64")])
def test_the_vector_width_is_that_of_numbas_target_on_any_host(features, width):
    program = "from bec_ray.core.vectors import VECTOR_BYTES; print(VECTOR_BYTES)"
    target = {"NUMBA_CPU_NAME": "generic"} | ({"NUMBA_CPU_FEATURES": features} if features else {})
    found = subprocess.check_output([sys.executable, "-c", program], env=os.environ | target)
    assert found.decode().strip() == width
