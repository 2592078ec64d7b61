"""The fault drills that are too slow for the tests, on two nodes on this machine. Linux only.

    unshare --map-root-user --mount python benchmarks/faults.py [worker] [sweep] [disk]

The namespace lets the drill fill a small file system of its own.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from bec_ray.core.datasets import read_dataset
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
                print(
                    f"Killed a worker after step {read_history(killed)[-1]['step']}."
                )
    assert training.wait() == 0
    same = len({(each / "model.safetensors").read_bytes() for each in (whole, killed)}) == 1
    print(f"The weights equal the undisturbed run's, bit for bit: {same}")


def sweep(phases: Path) -> None:
    out = phases.with_name("sweep")
    tune = "tune", "vae", phases, "--restarts", 2, "--workers", 1, "--actors", 1, "--out", out
    first = start(*tune)
    when(lambda: read_history(out / "beta-1.2-seed-1"), first)
    first.terminate()
    print(f"SIGTERM in the second trial: exit status {first.wait()}.")
    ended = {path: path.stat().st_mtime_ns for path in out.glob("trials/*")}
    run(*tune)
    kept = sum(path.stat().st_mtime_ns == stamp for path, stamp in ended.items())
    print(f"The rerun kept {kept} of {len(ended)} ended trials, and finished the other.")


def disk(phases: Path) -> None:
    (small := phases.with_name("small")).mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", small], check=True)
    try:
        shutil.copytree(phases, small / "data")
        more = "sample", "--q", "1,2,3,4", "--shots", 4000, "--out", small / "data", "--overwrite"
        print(f"Generation: exit status {start(*more).wait()}.")
        print(
            f"The earlier dataset is intact: {read_dataset(small / 'data') == read_dataset(phases)}"
        )
        train = "train", "vae", phases, "--wandb", "disabled", "--out", small / "run"
        run(*train, "--stop-at", 10)
        with suppress(OSError):
            (small / "filler").write_bytes(bytes(2**21))
        print(f"Training: exit status {start(*train).wait()}.")
        subprocess.run(["mount", "-o", "remount,size=20m", small], check=True)
        run(*train)
        run(*more)
        print(f"With more space, both resume. Rows: {read_dataset(small / 'data').num_rows}.")
    finally:
        subprocess.run(["umount", "--lazy", small], check=True)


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
            for drill in (worker, sweep, disk):
                if drill.__name__ in (sys.argv[1:] or [drill.__name__]):
                    drill(data)
        finally:
            NODES[0].terminate()
            psutil.wait_procs(NODES)
