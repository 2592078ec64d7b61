"""From a config to a task and its rows, ready for `training.run.train`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from bec_ray.core.config import read_toml
from bec_ray.phase.flow.learning.core_task import CoreFinderConfig, CoreTask
from bec_ray.phase.flow.learning.pair_examples import pair_example, to_table, trajectory
from bec_ray.phase.flow.learning.pair_task import HELD_OUT, FlowNetworkConfig, PairTask
from bec_ray.training.loop import Progress
from bec_ray.training.task import Arrays, Task


def load_config(path: Path) -> CoreFinderConfig | FlowNetworkConfig:
    """The config of the network that the file's key `network` names."""
    cores = read_toml(path).get("network") == "cores"
    return CoreFinderConfig.load(path) if cores else FlowNetworkConfig.load(path)


def prepare_task(
    config: CoreFinderConfig | FlowNetworkConfig, progress: Progress | None = None
) -> tuple[Task, pa.Table, pa.Table | None]:
    """Simulate the clouds. Returns the task, its rows, and those of the first runs, held out."""
    if isinstance(config, CoreFinderConfig):
        task = CoreTask(config)
        return task, task.rows(), None
    held_out = min(config.runs // 2, HELD_OUT)

    def examples(runs: range) -> Iterator[Arrays]:
        for run in runs:
            random = np.random.default_rng([config.cloud_seed, run, 1])
            for state in trajectory(config.cloud_seed, run, config.snapshots):
                if example := pair_example(state, random):
                    yield example
            if progress:
                progress(run + 1, config.runs)

    validation = to_table(examples(range(held_out)))
    rows = to_table(examples(range(held_out, config.runs)))
    return PairTask(config, rows), rows, validation
