"""A stream on two nodes of this machine: its memory at ten times the data, and a node's death.

    python benchmarks/streaming.py

The model is a small regression and the rows are large, so that only the pipeline is measured.
The longer run loses a node near its end, and must still give the weights of one process.
"""

import os
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import torch

from bec_ray.distributed.nodes import read_environment
from bec_ray.distributed.train import train_on_ray
from bec_ray.phase.flow.learning.pair_examples import from_table, to_table
from bec_ray.training.config import TrainingConfig
from bec_ray.training.run import read_history, train
from bec_ray.training.stream import Stream
from bec_ray.training.task import Task
from bec_ray.training.weights import load_weights

STEPS, BATCH, DEPTH, WIDTH = 160, 4, 16, 2**16  # a row has 262 kB


class Regression(Task):
    kind = "regression"

    def __init__(self, steps: int) -> None:
        self.training = TrainingConfig(
            steps=steps, batch_size=BATCH, precision="float32", checkpoint_every=steps // 10
        )

    def describe(self) -> dict:
        return {}

    def build_model(self) -> torch.nn.Module:
        return torch.nn.Linear(8, 1)

    def unpack(self, table: pa.Table) -> dict:
        return {"x": np.stack([row["x"] for row in from_table(table)["examples"]])}

    def losses(self, model: torch.nn.Module, batch: dict, done: float) -> dict:
        return {"loss": ((model(batch["x"][:, :8]) - batch["x"][:, :9].sum(1, True)) ** 2).mean()}


def part(number: int) -> pa.Table:
    rows = np.random.default_rng(number).normal(size=(DEPTH, 16)).astype(np.float32)
    return to_table({"x": np.tile(row, WIDTH // 16)} for row in rows)


def watch(nodes: list[psutil.Popen], folder: Path, kill_at: int, ended: threading.Event) -> None:
    """Print the peaks of memory until the run ends, or until it is time to kill the last node."""
    peaks = np.zeros(3)
    while not ended.wait(1):
        sizes = []
        for process in (each for node in nodes for each in node.children(recursive=True)):
            with suppress(psutil.Error):
                used, trains = process.memory_info(), "RayTrainWorker" in "".join(process.cmdline())
                sizes.append((used.rss - used.shared, trains * used.rss))
        own, resident = np.transpose(sizes)
        peaks = np.maximum(peaks, [own.sum(), own[resident > 0].max(initial=0), resident.max()])
        if (history := read_history(folder)) and history[-1]["step"] >= kill_at:
            for process in nodes[-1].children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()
            print(f"  A node was killed after step {history[-1]['step']}.")
            break
    print(
        "  Peak MB: {:.0f} private to both nodes, {:.0f} to a worker, {:.0f} with what it shares."
        .format(*peaks / 1e6), flush=True,
    )  # fmt: skip


def run(nodes: list[psutil.Popen], folder: Path, steps: int, kill_at: int) -> None:
    task, stream = Regression(steps), Stream(part, DEPTH, steps * BATCH)
    print(f"{steps} steps, {steps * BATCH * WIDTH * 4 / 1e6:.0f} MB", flush=True)
    ended = threading.Event()
    watcher = threading.Thread(target=watch, args=(nodes, folder / "ray", kill_at, ended))
    watcher.start()
    try:
        weights = train_on_ray(
            task,
            stream,
            None,
            folder / "ray",
            workers=2,
            wandb="disabled",
            progress=lambda *_: None,
        )
    finally:
        ended.set()
        watcher.join()
    alone = train(task, stream, None, folder / "alone")
    ours, theirs = (load_weights(each, task.kind)[0]["weight"] for each in (weights, alone))
    print(f"  Its weights differ from one process's by {(ours - theirs).abs().max():.1e}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        file, nodes = Path(scratch, "ray.env"), []
        for more in (["--nodes", "2"], ["--rank", "1"]):
            command = [sys.executable, "-m", "bec_ray", "cluster", file, "--cpus", "1", *more]
            nodes.append(stack.enter_context(psutil.Popen(command, stdout=subprocess.PIPE)))
            stack.callback(lambda node=nodes[-1]: node.poll() is None and node.terminate())
        assert nodes[0].stdout.readline().startswith(b"Ray is up")
        os.environ.update(read_environment(file))
        run(nodes, Path(scratch, "short"), STEPS, kill_at=STEPS + 1)
        run(nodes, Path(scratch, "long"), 10 * STEPS, kill_at=8 * STEPS)
