"""The wave fit of a clean image at E = 23 on one core, beside the paper's four U-Nets on two.

    python benchmarks/wave_speed.py

Times are wall-clock medians, taken in turns in one process. Memory is that of a command.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import torch
from networks import forward_passes

import bec_ray
from bec_ray.pgpe import SimulationConfig, simulate_task
from bec_ray.pgpe.snapshots import from_table
from bec_ray.phase.benchmark import PIXEL_X0, make_cases
from bec_ray.phase.networks.config import NetworksConfig
from bec_ray.phase.networks.paper_nets import PaperNets


def main() -> None:
    gas = SimulationConfig(samples=31, settle_periods=20, sample_periods=15, e_cut=38, seed=3)
    cases = make_cases(list(from_table(simulate_task(gas, 0))), background=True)
    nets = PaperNets(NetworksConfig.load(None, preset="paper").architecture.widths).eval()
    torch.set_num_threads(2)
    run = partial(bec_ray.reconstruct, pixel_x0=PIXEL_X0)
    times = []
    for case in cases:
        frame = np.pad(case.image, [(700, 1092), (1500, 292)], mode="edge")
        times.append([])
        for work in (partial(forward_passes, nets), partial(run, case.image), partial(run, frame)):
            time.sleep(0.05)  # torch's threads spin for a while after their work
            start = time.perf_counter()
            work()
            times[-1].append(time.perf_counter() - start)
    paper, wave, large = np.median(times[1:], axis=0)
    print(f"The paper's four forward passes, float32, two cores: {paper:.3f} s")
    print(f"The wave fit, one core: {wave:.3f} s, {wave / paper:.2f} of that")
    print(
        f"The same cloud in a frame of 2048 × 2048: {large:.3f} s, {large / wave:.2f} of the crop"
    )

    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/shot.npy", cases[0].image)
        # A child's peak memory starts at its parent's, so a small process stands between.
        meter = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True)\n"
        meter += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        command = [sys.executable, "-c", meter, sys.executable, "-m", "bec_ray", "reconstruct"]
        command += [f"{folder}/shot.npy", "--pixel-x0", str(PIXEL_X0), "--out", f"{folder}/out"]
        start = time.perf_counter()
        kilobytes = int(subprocess.check_output(command).split()[-1])
        seconds = time.perf_counter() - start
    print(f"The command, with its picture: {seconds:.1f} s and {kilobytes / 1e3:.0f} MB")


if __name__ == "__main__":
    main()
