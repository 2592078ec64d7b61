"""python faulty_driver.py FAULT FOLDER: a simulation whose own tasks strike, each once."""

import os
import resource
import signal
import sys
import time
from functools import partial
from pathlib import Path

from bec_ray.core.errors import BecRayError
from bec_ray.distributed.generate import generate_dataset
from bec_ray.pgpe import SimulationConfig, simulate_task

CONFIG = SimulationConfig(
    energies=(6, 8), trajectories=4, samples=4, settle_periods=1, sample_periods=1,
    c_nl=100, atoms=2000, e_cut=14, seed=5,
)  # fmt: skip


def first_time(marker):
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def task(fault, folder, driver, number):
    import ray

    with (folder / "started").open("a") as log:
        print(number, file=log)
    if fault == "actor and node":
        own = ray.get_runtime_context().get_node_id()
        (node,) = (node for node in ray.nodes() if node["NodeID"] == own)
        if "node:__internal_head__" not in node["Resources"] and first_time(folder / "node"):
            os.kill(os.getppid(), signal.SIGKILL)  # its raylet
            os.kill(os.getpid(), signal.SIGKILL)
        while not (folder / "node").exists():  # so that the other node gets a task
            time.sleep(0.1)
        if number == 4 and first_time(folder / "actor"):
            os.kill(os.getpid(), signal.SIGKILL)
    if fault == "driver" and number == 3:
        os.kill(driver, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "disk" and number == 6:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    return simulate_task(CONFIG, number)


if __name__ == "__main__":
    fault, folder = sys.argv[1], Path(sys.argv[2])
    try:
        generate_dataset(
            partial(task, fault, folder, os.getpid()), CONFIG.tasks, folder / "out", kind="pgpe",
            config=CONFIG.to_dict(), rows=CONFIG.rows, overwrite=True,
            actors=2 if "node" in fault else 1,
        )  # fmt: skip
    except BecRayError as error:
        sys.exit(str(error))
