"""What the training loop needs to know about a model and its data."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa
from torch import Tensor, nn

from bec_ray.training.config import TrainingConfig

Arrays = dict[str, np.ndarray]  # the first axis of each counts rows


class Task(ABC):
    """A model, how rows become its batches, and its loss.

    A task is copied to every worker, so it holds settings and no data.
    """

    kind: str  # names the model in the header of its weights
    config: Any  # a `Config` with the table `training`
    training: TrainingConfig

    def describe(self) -> dict[str, Any]:
        """JSON values for the header of the weights: enough to build the model again.

        A run resumes only if they are unchanged. By default, the config's keys but `training`.
        """
        return {key: value for key, value in self.config.to_dict().items() if key != "training"}

    @abstractmethod
    def build_model(self) -> nn.Module:
        """The model before its first step, on the CPU. torch is seeded for the call."""

    @abstractmethod
    def unpack(self, table: pa.Table) -> Arrays:
        """A worker's share of the rows, as arrays. Called once."""

    def make_batch(self, rows: Arrays, seeds: np.ndarray, training: bool) -> Arrays:
        """Turn some unpacked rows into a batch, which the loop moves to the device.

        What is random about a row should come from its entry in `seeds`, which does not depend
        on the number of workers. A validation row has the same seed every time.
        """
        return rows

    @abstractmethod
    def losses(self, model: nn.Module, batch: dict[str, Tensor], done: float) -> dict[str, Tensor]:
        """Scalars that are means over the batch: "loss" is minimised, and all are logged.

        `done` is the share of the run that has passed. torch is seeded anew for each step.
        """

    def parameter_groups(self, model: nn.Module) -> list[dict[str, Any]]:
        """The optimiser's groups. One may have an "lr" of its own."""
        return [{"params": list(model.parameters())}]
