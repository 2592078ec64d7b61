"""From a config to a task and its rows, ready for `training.run.train`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from bec_ray.core.config import read_toml
from bec_ray.phase.flight.task import FlightConfig, FlightTask
from bec_ray.phase.flow.learning.core_task import CoreFinderConfig, CoreTask
from bec_ray.phase.flow.learning.odds_task import OddsConfig, OddsTask, odds_examples
from bec_ray.phase.flow.learning.pair_examples import pair_example, to_table, trajectory
from bec_ray.phase.flow.learning.pair_task import HELD_OUT, FlowNetworkConfig, PairTask
from bec_ray.training.loop import Progress
from bec_ray.training.task import Arrays, Task

type NetworkConfig = CoreFinderConfig | FlightConfig | OddsConfig | FlowNetworkConfig


def load_config(path: Path) -> NetworkConfig:
    """The config of the network that the file's key `network` names."""
    match read_toml(path).get("network"):
        case "cores":
            return CoreFinderConfig.load(path)
        case "flight":
            return FlightConfig.load(path)
        case "odds":
            return OddsConfig.load(path)
    return FlowNetworkConfig.load(path)


def prepare_task(
    config: NetworkConfig, progress: Progress | None = None
) -> tuple[Task, pa.Table, pa.Table | None]:
    """Simulate the clouds. Returns the task, its rows, and those of the first runs, held out."""
    if isinstance(config, CoreFinderConfig | FlightConfig):
        task = FlightTask(config) if isinstance(config, FlightConfig) else CoreTask(config)
        return task, task.rows(), None
    total = config.draws if isinstance(config, OddsConfig) else config.runs
    held_out = min(total // 2, HELD_OUT)

    def counted(runs: range) -> Iterator[int]:
        for run in runs:
            yield run
            if progress:
                progress(run + 1, total)

    parts = counted(range(held_out)), counted(range(held_out, total))
    if isinstance(config, OddsConfig):
        validation, rows = (to_table(odds_examples(config, draws)) for draws in parts)
        return OddsTask(config, rows), rows, validation
    validation, rows = (to_table(_pair_examples(config, runs)) for runs in parts)
    return PairTask(config, rows), rows, validation


def _pair_examples(config: FlowNetworkConfig, runs: Iterator[int]) -> Iterator[Arrays]:
    for run in runs:
        random = np.random.default_rng([config.cloud_seed, run, 1])
        for state in trajectory(config.cloud_seed, run, config.snapshots):
            if example := pair_example(state, random):
                yield example
