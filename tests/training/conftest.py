import os

import numpy as np
import pyarrow as pa
import pytest
import torch

from bec_ray.training.config import TrainingConfig
from bec_ray.training.task import Task


@pytest.fixture(scope="session")
def line_task():
    """Make a task that fits y = 3x − 1 through noise. A local class reaches Ray's workers whole."""

    class LineTask(Task):
        kind = "line"

        def __init__(self, dropout=0.0, die_once=None, **settings):
            defaults = {"steps": 12, "batch_size": 5, "learning_rate": 0.03, "checkpoint_every": 3}
            self.training = TrainingConfig(**defaults | {"precision": "float32"} | settings)
            self.dropout, self.die_once = dropout, die_once

        def describe(self):
            return {"dropout": self.dropout}

        def build_model(self):
            layers = torch.nn.Linear(1, 8), torch.nn.Dropout(self.dropout), torch.nn.Linear(8, 1)
            return torch.nn.Sequential(*layers)

        def unpack(self, table):
            return {"x": table["x"].to_numpy()[:, None].astype(np.float32)}

        def make_batch(self, rows, seeds, training):
            noise = np.array([np.random.default_rng(s).normal(size=1) for s in seeds], np.float32)
            return rows | {"y": 3 * rows["x"] - 1 + 0.1 * noise}

        def losses(self, model, batch, done):
            if self.die_once and done > 0.55 and not self.die_once.exists():
                self.die_once.touch()
                os._exit(1)
            return {"loss": ((model(batch["x"]) - batch["y"]) ** 2).mean()}

    return LineTask


@pytest.fixture(scope="session")
def points():
    """Rows to train on and rows to validate on, neither a whole number of batches."""
    return pa.table({"x": np.linspace(-1, 1, 23)}), pa.table({"x": np.linspace(-1, 1, 7)})
