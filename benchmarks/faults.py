"""Kill a training worker, and a sweep's driver, on two nodes: drills too slow for the tests.

python benchmarks/faults.py [worker] [sweep]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from bec_ray.distributed.nodes import read_environment
from bec_ray.training.run import read_history

COMMAND = [sys.executable, "-m", "bec_ray"]
NODES: list[psutil.Popen] = []


def start(*arguments: object, **options: object) -> psutil.Popen:
    return psutil.Popen([*COMMAND, *map(str, arguments)], text=True, **options)


def run(*arguments: object) -> None:
    assert start(*arguments).wait() == 0


def when(condition: Callable[[], object], process: psutil.Popen) -> None:
    while not condition():
        assert process.poll() is None, "it ended before the fault"
        time.sleep(0.05)


def worker(phases: Path) -> None:
    train = "train", "vae", phases, "--steps", 900, "--workers", 2, "--wandb", "disabled", "--out"
    whole, killed = phases.with_name("whole"), phases.with_name("killed")
    run(*train, whole)
    training = start(*train, killed)
    when(lambda: read_history(killed), training)
    for process in NODES[1].children(recursive=True):
        with suppress(psutil.Error):
            if "RayTrainWorker" in "".join(process.cmdline()):
                process.kill()
                print(f"Killed a worker after step {read_history(killed)[-1]['step']}.")
    assert training.wait() == 0
    same = len({(each / "model.safetensors").read_bytes() for each in (whole, killed)}) == 1
    print(f"The weights equal the undisturbed run's, bit for bit: {same}")


def sweep(phases: Path) -> None:
    out = phases.with_name("sweep")
    tune = "tune", "vae", phases, "--steps", 200, "--restarts", 3, "--workers", 1, "--out", out
    tuning = start(*tune)
    when(lambda: list(out.glob("trials/*.json")), tuning)
    tuning.kill()
    ended = {file: file.stat().st_mtime_ns for file in out.glob("trials/*.json")}
    run(*tune)
    assert all(file.stat().st_mtime_ns == stamp for file, stamp in ended.items())
    assert len(list(out.glob("trials/*.json"))) == 3 and (out / "model.safetensors").exists()
    print(
        f"Killed the sweep after {len(ended)} of 3 trials. The rerun kept them, and did the rest."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        file, data = Path(scratch, "ray.env"), Path(scratch, "phases")
        for rank in range(2):
            flags = "--rank", rank, "--nodes", 2, "--cpus", 1
            NODES.append(start("cluster", file, *flags, stdout=subprocess.PIPE))
        try:
            print(NODES[0].stdout.readline(), end="", flush=True)
            os.environ.update(read_environment(file))
            run("sample", "--q", "1,3,8", "--out", data)
            for drill in (worker, sweep):
                if drill.__name__ in (sys.argv[1:] or [drill.__name__]):
                    drill(data)
        finally:
            NODES[0].terminate()
            psutil.wait_procs(NODES)
