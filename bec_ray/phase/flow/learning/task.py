"""What the training of both networks shares."""

from typing import Any

import pyarrow as pa

from bec_ray.phase.flow.learning.config import FlowNetworkConfig
from bec_ray.phase.flow.learning.rows import from_table
from bec_ray.phase.flow.weights import KIND
from bec_ray.training.task import Arrays, Task


class FlowTask(Task):
    kind = KIND

    def __init__(self, config: FlowNetworkConfig) -> None:
        self.config, self.training = config, config.training

    def describe(self) -> dict[str, Any]:
        return {name: value for name, value in self.config.to_dict().items() if name != "training"}

    def unpack(self, table: pa.Table) -> Arrays:
        return from_table(table)
