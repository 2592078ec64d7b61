"""`bec_ray.gpe` beside XMDS2 and PyGPE: the CPU time that each needs for a given error.

    python benchmarks/gpe_speed.py [SIZE ...]

It needs Debian's xmds2 and `pip install pygpe==2.0.4`. Vortices of both signs move for 20 ħ/μ in a
harmonic trap, with two points to a healing length. The error is the relative L² distance from
XMDS2's field after 600 steps, so it also checks the equation. Each solver gets the fewest
steps that reach the error, and one thread. XMDS2 runs RK4 in the interaction picture with μ
subtracted, vectorised, with FFTW's patient plans. Its compilation and start-up are not counted.
The row "in torch" gives the trap as a function of time, which the compiled steps do not take.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pygpe import scalar

from bec_ray import gpe
from bec_ray.gpe.dynamics import Potential

STEP, DURATION, ERRORS, REPEATS = 0.5, 20.0, (1e-3, 1e-5), 3
SCRIPT = """<?xml version="1.0" encoding="UTF-8"?>
<simulation xmds-version="2">
  <name>gpe</name>
  <features>
    <precision>{precision}</precision> <auto_vectorise/> <fftw plan="patient"/>
    <globals><![CDATA[
      #include <time.h>
      void dump(const char* name, void* data, size_t bytes, bool read) {{
        FILE* file = fopen(name, read ? "rb" : "wb");
        if (!(read ? fread(data, bytes, 1, file) : fwrite(data, bytes, 1, file))) abort();
        fclose(file);
      }}
      complex start[{points}]; real floor_[{points}]; clock_t began; long at;
    ]]></globals>
  </features>
  <geometry>
    <propagation_dimension>t</propagation_dimension>
    <transverse_dimensions>
      <dimension name="y" lattice="{size}" domain="(0, {side})"/>
      <dimension name="x" lattice="{size}" domain="(0, {side})"/>
    </transverse_dimensions>
  </geometry>
  <vector name="trap" type="real"><components>V</components></vector>
  <vector name="field" type="complex"><components>psi</components></vector>
  <sequence>
    <filter><![CDATA[
      dump("psi", start, sizeof start, true); dump("trap", floor_, sizeof floor_, true);
    ]]></filter>
    <filter><dependencies>field trap</dependencies>
      <![CDATA[ psi = start[at]; V = floor_[at++]; ]]></filter>
    <filter><![CDATA[ at = 0; began = clock(); ]]></filter>
    <integrate algorithm="RK4" interval="{duration}" steps="{steps}">
      <operators>
        <integration_vectors>field</integration_vectors><dependencies>trap</dependencies>
        <operator kind="ip" constant="yes"><operator_names>T</operator_names>
          <![CDATA[ T = -i * real(0.5) * (kx * kx + ky * ky); ]]></operator>
        <![CDATA[ dpsi_dt = T[psi] - i * (V + mod2(psi)) * psi; ]]>
      </operators>
    </integrate>
    <filter><dependencies>field</dependencies><![CDATA[ start[at++] = psi; ]]></filter>
    <filter><![CDATA[
      double seconds = double(clock() - began) / CLOCKS_PER_SEC;
      dump("seconds", &seconds, 8, false); dump("end", start, sizeof start, false);
    ]]></filter>
  </sequence>
  <output/>
</simulation>
"""

Run = Callable[[], tuple[np.ndarray, float]]  # the last field, and the CPU seconds


def problem(size: int) -> tuple[np.ndarray, np.ndarray]:
    """ψ, and V − μ, with μ = g = 1."""
    grid, radius = gpe.grid(size, STEP, dtype=torch.complex128), 0.35 * size * STEP
    trap, random, count = gpe.harmonic(grid, 2**0.5 / radius), np.random.default_rng(0), size // 16
    places = 0.7 * radius * random.random(count) ** 0.5 * np.exp(7j * random.random(count))
    cloud = gpe.ground_state(grid, trap, mu=1)
    cloud = gpe.imprint(cloud, places, (-1) ** np.arange(count), healing=1)
    return gpe.cool(cloud, trap, 1, mu=1).psi.numpy(), trap.numpy() - 1


def own(psi: np.ndarray, trap: Potential, steps: int, *, dtype: str, order: int) -> Run:
    def run() -> tuple[np.ndarray, float]:
        field, start = gpe.Field(psi.astype(dtype), STEP), time.process_time()
        field = gpe.evolve(field, trap, DURATION, dt=DURATION / steps, order=order)
        return field.psi.numpy(), time.process_time() - start

    return run


def pygpe(psi: np.ndarray, trap: np.ndarray, steps: int) -> Run:
    def run() -> tuple[np.ndarray, float]:
        wave = scalar.ScalarWavefunction(scalar.Grid(psi.shape, (STEP, STEP)))
        wave.set_wavefunction(psi.copy())
        start = time.process_time()
        wave.fft()
        for _ in range(steps):
            scalar.step_wavefunction(wave, {"g": 1, "trap": trap, "dt": DURATION / steps})
        wave.ifft()
        return wave.component, time.process_time() - start

    return run


def xmds2(psi: np.ndarray, trap: np.ndarray, steps: int, *, dtype: str, root: str) -> Run:
    folder, size = Path(tempfile.mkdtemp(dir=root)), len(psi)
    values = {"size": size, "points": size**2, "side": size * STEP, "duration": DURATION}
    precision = "single" if dtype == "c8" else "double"
    (folder / "gpe.xmds").write_text(SCRIPT.format(**values, steps=steps, precision=precision))
    psi.astype(dtype).tofile(folder / "psi")
    trap.astype(np.finfo(dtype).dtype).tofile(folder / "trap")
    call = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    call(["xmds2", "gpe.xmds"], env=os.environ | {"PATH": os.defpath})

    def run() -> tuple[np.ndarray, float]:
        call(["./gpe"])
        end = np.fromfile(folder / "end", dtype).reshape(psi.shape)
        return end, np.fromfile(folder / "seconds").item()

    return run


def fewest_steps(
    solver: Callable[[int], Run], order: int, exact: np.ndarray, wanted: float
) -> tuple[int, Run]:
    """To within 10%, by the error's power law, and by bisection where that law fails."""
    few, enough, best, steps = 0, 10**6, None, 120
    while enough > 1.1 * few + 1:
        error = np.linalg.norm((run := solver(steps))()[0] - exact) / np.linalg.norm(exact)
        few, enough, best = (few, steps, run) if error <= wanted else (steps, enough, best)
        factor = (error / wanted) ** (1 / order) if error < 0.1 else 1.5
        steps = round(steps * np.clip(factor, 0.5, 8) * (0.95 if error <= wanted else 1.03))
        if not few < steps < enough:
            steps = round(math.sqrt(max(few, 1) * enough))
    return enough, best


def main(sizes: list[int], root: str) -> None:
    torch.set_num_threads(1)
    print("size  error  solver                    steps  CPU seconds")
    for size in sizes:
        start = problem(size)
        exact = xmds2(*start, 600, dtype="c16", root=root)()[0]
        for wanted in ERRORS:
            solvers = {"PyGPE, double": (partial(pygpe, *start), 2)} if wanted > 1e-4 else {}
            # Rounding in single precision comes to more than 1e-5.
            for dtype, name in (("c16", "double"), ("c8", "single"))[: 1 + (wanted > 1e-4)]:
                solvers[f"XMDS2, {name}"] = partial(xmds2, *start, dtype=dtype, root=root), 4
                for order in (2, 4)[wanted < 1e-4 :]:
                    solver = partial(own, *start, dtype=dtype, order=order)
                    solvers[f"bec_ray, order {order}, {name}"] = solver, order
            if wanted > 1e-4:
                trap = torch.tensor(start[1]).float()
                solver = partial(own, start[0], lambda _, trap=trap: trap, dtype="c8", order=2)
                solvers["bec_ray in torch, single"] = solver, 2
            found = [fewest_steps(*solver, exact, wanted) for solver in solvers.values()]
            times = np.min([[run()[1] for _, run in found] for _ in range(REPEATS)], axis=0)
            for name, (steps, _), seconds in zip(solvers, found, times, strict=True):
                print(f"{size:4} {wanted:6.0e}  {name:25} {steps:5} {seconds:12.3f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main([int(size) for size in sys.argv[1:]] or [128, 512], scratch)
