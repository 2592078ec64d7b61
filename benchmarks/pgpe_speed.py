"""The projected GPE beside XMDS2, as CPU time per trap period at the default tolerance.

    python benchmarks/pgpe_speed.py PGPE_XMDS_IN

The argument is an XMDS2 script of the same equation, with $MODES, $E_CUT, $LATTICE, $DURATION,
$STEPS and $C_NL to fill in, that reads c0.bin and writes c1.bin. It needs Debian's xmds2 and
libopenblas0-serial. The peer gets its fast lattice, OpenBLAS's best kernels for this processor,
and only the steps that RK4 needs once μ is subtracted. Its start-up is not counted.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import Template
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from bec_ray import pgpe
from bec_ray.core.vectors import VECTOR_BYTES
from bec_ray.pgpe.hamiltonian import Hamiltonian

C_NL, TOLERANCE, BATCH, REPEATS = pgpe.PAPER_C_NL, 1e-4, 16, 3


def cpu_seconds(work: Callable[[], object]) -> float:
    def clock() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = clock()
    work()
    return clock() - start


def fewest_steps(state: np.ndarray) -> int:
    """The RK4 steps per period, in fifties, that keep the drift with μ subtracted."""
    operator = Hamiltonian(C_NL, len(state) + 1)
    start = operator.moments(state)
    for steps in range(300, 5000, 50):
        shift = np.array([start.chemical_potential])
        end = operator.moments(operator.advance(state[None], shift, pgpe.PERIOD / steps, steps)[0])
        if max(abs(end.energy / start.energy - 1), abs(end.norm / start.norm - 1)) <= TOLERANCE:
            return steps
    raise RuntimeError("RK4 did not reach the tolerance")


def build_peer(script: str, folder: Path, state: np.ndarray, steps: int) -> Callable[[], object]:
    """Compile XMDS2 for `steps` short steps: the time of one does not depend on its length."""
    modes = len(state)
    values = {"MODES": modes, "E_CUT": modes + 1, "LATTICE": 2 * modes - 1, "C_NL": C_NL}
    folder.mkdir()
    text = Template(script).substitute(values, STEPS=steps, DURATION=steps / 400)
    (folder / "pgpe.xmds").write_text(text)
    np.pad(state, (0, modes - 1)).astype(complex).tofile(folder / "c0.bin")
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    run(["xmds2", "pgpe.xmds"], env=os.environ | {"PATH": os.defpath})
    best = {
        "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/openblas-serial/libopenblas.so.0"))),
        "OPENBLAS_CORETYPE": "SkylakeX" if VECTOR_BYTES == 64 else "Haswell",
    }
    return partial(run, ["./pgpe"], env=best)


def floor_seconds(e_cut: int, dtype: str, steps: float) -> float:
    """The transforms' multiply-adds for one period, at the rate of a large BLAS product."""
    matrix = np.ones((1200, 1200), np.finfo(dtype).dtype)
    with threadpool_limits(1):
        rate = 1200**3 / min(cpu_seconds(lambda: matrix @ matrix) for _ in range(REPEATS))
    m = e_cut - 1
    return 4 * steps * 4 * (m * m * (m + 1) / 2 + 2 * m**3) / rate


def count_steps(work: Callable[[], object]) -> int:
    """The RK4 steps that `work` takes, rejected ones included."""
    real = Hamiltonian.advance
    with mock.patch.object(Hamiltonian, "advance", autospec=True, side_effect=real) as advance:
        work()
    return sum(call.args[4] for call in advance.call_args_list)


def main(script: str) -> None:
    print("modes  case            ms a period  XMDS2 ms (steps)  ratio  steps  share of the floor")
    for energy, e_cut in ((13, 20), (23, 36), (32, 48)):
        start = pgpe.perturbed_state(energy=energy, c_nl=C_NL, e_cut=e_cut).astype("c8")
        states = pgpe.sample_trajectories(start, 5 + np.arange(BATCH) / 4, c_nl=C_NL).astype("c16")
        steps = int(np.median([fewest_steps(state) for state in states[::6]]))
        with tempfile.TemporaryDirectory() as folder:
            whole = build_peer(script, Path(folder, "whole"), states[0], steps + 1)
            start_up = build_peer(script, Path(folder, "start"), states[0], 1)
            cases = {
                f"{name}, {precision}": modes.astype(dtype)
                for name, modes in (("batch", states), ("one", states[:1]))
                for precision, dtype in (("single", "c8"), ("double", "c16"))
            }
            run = partial(pgpe.evolve, c_nl=C_NL, e_cut=e_cut, duration=pgpe.PERIOD, threads=1)
            works = [whole, start_up, *(partial(run, modes) for modes in cases.values())]
            times = np.min([[cpu_seconds(work) for work in works] for _ in range(REPEATS)], axis=0)
        peer = times[0] - times[1]
        for (name, modes), seconds in zip(cases.items(), times[2:], strict=True):
            own, own_steps = seconds / len(modes), count_steps(partial(run, modes)) / len(modes)
            share = floor_seconds(e_cut, modes.dtype, own_steps) / own
            print(
                f"{e_cut * (e_cut - 1) // 2:5}  {name:14} {1e3 * own:12.1f} {1e3 * peer:10.0f} "
                f"({steps:4}) {peer / own:6.1f} {own_steps:6.0f} {share:19.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]).read_text())
