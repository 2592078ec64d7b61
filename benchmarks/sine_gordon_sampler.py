"""The sine-Gordon sampler: accuracy, speed against a numpy Euler sampler, and memory.

    OMP_NUM_THREADS=1 python benchmarks/sine_gordon_sampler.py [accuracy] [speed] [memory]

Times are CPU time. The memory part reads /proc, so it needs Linux, and 1.5 GB of temporary disk.
"""

import contextlib
import itertools
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bec_ray import sine_gordon as sg
from bec_ray.sine_gordon.grid import Grid
from bec_ray.sine_gordon.ito import step_moments
from bec_ray.sine_gordon.sampler import grid_for
from bec_ray.sine_gordon.transfer import NODES, PHASE

LAMBDA_T_UM, PIXELS, PIXEL_UM, PSF_UM = 25.0, 35, 2.0, 3.0
SHOTS = 10**6


def chain_bias(q: float, mean: np.ndarray, spread: np.ndarray) -> float:
    """The exact error in ⟨cos φ⟩ of a chain with Gaussian steps, from its stationary state."""
    phase = PHASE[:-1]
    kernel = np.exp(-((sg.wrap(phase - (phase + mean[:-1])[:, None]) / spread[:-1, None]) ** 2) / 2)
    balance = (kernel / kernel.sum(axis=1, keepdims=True)).T - np.eye(NODES)
    stationary = np.linalg.solve(balance + 1, np.ones(NODES))
    return float(stationary @ np.cos(phase) - sg.ground_state(q).coherence)


def own_bias(q: float) -> float:
    step = grid_for(sg.Setting(q=q, psf_um=None)).step_um / LAMBDA_T_UM
    return chain_bias(q, *step_moments(q, step))


def euler_bias(q: float, stride: int) -> float:
    step = PIXEL_UM / stride / LAMBDA_T_UM
    return chain_bias(q, sg.ground_state(q).drift * step, np.full(NODES + 1, math.sqrt(4 * step)))


def euler(q: float, shots: int, stride: int) -> np.ndarray:
    """Euler–Maruyama over all shots at once, in single precision, with the drift from a table."""
    grid = Grid.covering(PIXELS, PIXEL_UM, PSF_UM, PIXEL_UM / stride)
    state, step = sg.ground_state(q), grid.step_um / LAMBDA_T_UM
    rng, cells = np.random.Generator(np.random.SFC64(0)), 2**14
    centres = sg.wrap((np.arange(cells) + 0.5) * 2 * np.pi / cells)
    drift = (np.interp(centres, PHASE, state.drift) * step).astype(np.float32)
    paths = rng.standard_normal((grid.points, shots), np.float32)
    paths *= np.float32(math.sqrt(4 * step))
    paths[0] = rng.choice(PHASE[1:], shots, p=state.density[1:] / state.density[1:].sum())
    for before, after in itertools.pairwise(paths):
        cell = np.floor(before * np.float32(cells / (2 * np.pi))).astype(np.intp) & (cells - 1)
        after += before + drift.take(cell)
    return grid.image(paths)


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times)


def sampled_coherence(q: float, shots: int) -> tuple[float, float]:
    means = np.cos(sg.sample(q, shots=shots, psf_um=None, seed=round(10 * q))).mean(axis=1)
    return means.mean(), means.std() / math.sqrt(shots)


def accuracy() -> None:
    print("Q, exact ⟨cos φ⟩, 10⁶ shots, standard error, deviation in errors, step bias")
    for q in (0.5, 1, 2, 3, 4, 6, 10, 20, 100):
        exact, (mean, error) = sg.ground_state(q).coherence, sampled_coherence(q, SHOTS)
        deviation = (mean - exact) / error
        print(f"{q:5g} {exact:.6f} {mean:.6f} {error:.1e} {deviation:+.1f} {own_bias(q):+.1e}")


def speed() -> None:
    print("Imaged shots, µs each. Euler gets the longest step whose bias is within the standard")
    print("error of 10⁶ shots, which is a larger bias than bec-ray's.")
    for q in (1, 3, 10):
        own_stride = stride = grid_for(sg.Setting(q=q)).stride
        allowed = sampled_coherence(q, 10**4)[1] * math.sqrt(10**4 / SHOTS)
        while abs(euler_bias(q, stride)) > allowed and stride < 1000:
            stride = math.ceil(1.1 * stride)
        own = 1e6 * seconds(sg.sample, q, shots=200_000) / 200_000
        equal, same = (1e6 * seconds(euler, q, 4096, each) / 4096 for each in (stride, own_stride))
        print(
            f"Q = {q}: bec-ray {own:.2f} ({own_stride} steps a pixel, bias {own_bias(q):+.0e}); "
            f"Euler {equal:.0f} ({stride} steps, bias {euler_bias(q, stride):+.0e} of "
            f"{allowed:.0e} allowed): {equal / own:.0f}×; at the same step {same:.1f} "
            f"(bias {euler_bias(q, own_stride):+.0e}): {same / own:.1f}×"
        )
    quench = seconds(sg.quench, 4, hold_ms=[0, 5, 10, 20], shots=1024)
    moment = seconds(sg.fourth_moment, sg.sample(3))
    print(f"Quench to Q = 4, 1024 shots, 20 ms: {quench:.2f} s")
    print(f"M⁽⁴⁾ of 1000 shots of 35 pixels, 1000 resamples: {moment:.1f} s")


def tree_megabytes(pid: int) -> float:
    """The proportional set size of a process and its descendants."""
    total = 0.0
    with contextlib.suppress(OSError, IndexError):  # it may end while it is read
        total = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1e3
        for task in Path(f"/proc/{pid}/task").iterdir():
            total += sum(map(tree_megabytes, map(int, (task / "children").read_text().split())))
    return total


def memory() -> None:
    for shots in (10**6, 10**7):
        with tempfile.TemporaryDirectory() as folder:
            arguments = f"-m bec_ray sample --q 3 --shots {shots} --actors 1 --out {folder}/phases"
            process = subprocess.Popen(
                [sys.executable, *arguments.split()], stdout=subprocess.DEVNULL
            )
            start, peak = time.perf_counter(), 0.0
            while process.poll() is None:
                peak = max(peak, tree_megabytes(process.pid))
                time.sleep(0.5)
            assert process.returncode == 0
            size = sum(file.stat().st_size for file in Path(folder).rglob("*.parquet")) / 1e6
            print(
                f"{shots:.0e} shots: {peak:.0f} MB at most, with Ray; {size:.0f} MB on disk; "
                f"{time.perf_counter() - start:.0f} s of wall time"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, speed, memory)}
    for name in sys.argv[1:] or parts:
        parts[name]()
