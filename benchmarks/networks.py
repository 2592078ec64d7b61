"""The networks' speed: a whole reconstruction beside the paper's forward passes, and the data.

    python benchmarks/networks.py [THREADS]

Everything runs in one process on THREADS cores (1 by default), taking turns. Times are CPU time.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import bec_ray
from bec_ray.pgpe import SimulationConfig, simulate_task
from bec_ray.pgpe.snapshots import from_table
from bec_ray.phase.networks.config import NetworksConfig
from bec_ray.phase.networks.model import load_model
from bec_ray.phase.networks.nets import PaperNets
from bec_ray.phase.networks.task import NetworksTask, make_windows, split_rows, unpack_rows
from bec_ray.scenes.thermal import PIXEL_X0, thermal_scenes
from bec_ray.training.step import Learner

IMAGES = 9


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


@torch.inference_mode()
def forward_passes(nets: PaperNets) -> None:
    inputs = torch.rand(1, 3, 256, 256)
    nets.magnitude(inputs), nets.vortex(inputs), nets.border(nets.log_magnitude(inputs))


def main(threads: int) -> None:
    torch.set_num_threads(threads)
    threadpool_limits(threads)
    gas = SimulationConfig(samples=IMAGES + 1, settle_periods=20, sample_periods=5, seed=3)
    table = simulate_task(gas, 0)
    nets = PaperNets(NetworksConfig.load(None, preset="paper").architecture.widths).eval()
    times: dict[str, list[float]] = {"paper": [], "products": [], "watershed": []}
    for case in thermal_scenes(list(from_table(table)), background=True):
        times["paper"].append(cpu_seconds(partial(forward_passes, nets)))
        run = partial(bec_ray.reconstruct, case.image, pixel_x0=PIXEL_X0, method="networks")
        for colouring in ("products", "watershed"):
            times[colouring].append(cpu_seconds(partial(run, colouring=colouring)))
    paper, *ours = (np.median(seconds[1:]) for seconds in times.values())  # the first warms up
    print(f"The paper's four forward passes, float32: {paper:.3f} s")
    for colouring, seconds in zip(("products", "watershed"), ours, strict=True):
        print(f"The whole method, by {colouring}: {seconds:.3f} s, {seconds / paper:.2f} of that")

    rows, seeds = unpack_rows(split_rows(table, 0.1)[0]), np.arange(IMAGES)
    for preset in ("compact", "paper"):
        config = NetworksConfig.load(None, preset=preset)
        make = partial(make_windows, rows, config=config, training=True)
        seconds = np.mean([cpu_seconds(partial(make, seeds + IMAGES * i)) for i in range(20)])
        print(f"A training window of the {preset} preset: {1e3 * seconds / IMAGES:.1f} ms")
    task = NetworksTask(NetworksConfig.load(None), load_model().header, None)
    size = task.training.batch_size
    batch = {name: array[:size] for name, array in task.make_batch(rows, seeds, True).items()}
    step = partial(Learner(task, 9, torch.device("cpu")).train_step, batch)
    seconds = np.median([cpu_seconds(step) for _ in range(9)])
    print(f"A step of the compact preset, per window: {1e3 * seconds / size:.1f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
