"""How a model is trained, whatever the model."""

import math
from dataclasses import dataclass
from typing import Literal

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError
from bec_ray.core.options import option


@dataclass(frozen=True)
class TrainingConfig(Config):
    """The optimiser, its schedule, and the length of a run.

    `batch_size` counts rows over all workers.
    `precision="auto"` is mixed precision wherever the hardware has it, and float32 elsewhere.
    """

    epochs: int = option(30, at_least=1)
    steps: int | None = option(None, "The run's length, in place of its epochs.", at_least=1)
    batch_size: int = option(8, at_least=1)
    optimiser: Literal["adam", "muon"] = "adam"
    learning_rate: float = option(1e-3, above=0)
    schedule: Literal["constant", "trapezoid", "one_cycle"] = "constant"
    weight_decay: float = option(0.0, at_least=0)
    clip_norm: float | None = option(None, above=0)
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    checkpoint_every: int = option(200, at_least=1)
    seed: int = option(0, "The same seed gives the same output.", at_most=2**53)

    def total_steps(self, rows: int) -> int:
        """The length of a run on `rows` rows. An epoch is as many whole batches as they fill."""
        if rows < self.batch_size:
            raise InputError(
                f"batch_size is {self.batch_size}, but there are only {rows} rows to train on. "
                "Lower it, or give more data."
            )
        return self.steps or self.epochs * (rows // self.batch_size)

    def rate_factor(self, step: int, steps: int) -> float:
        """The share of the learning rate that step 0 ≤ `step` < `steps` takes.

        "trapezoid" rises over the first 1% of the run and falls to zero over the last 70%.
        "one_cycle" (Smith, 2018) rises from 1/25 over the first quarter and falls to zero, each
        along half a cosine.
        """
        done = (step + 0.5) / steps
        if self.schedule == "trapezoid":
            return min(done / 0.01, 1.0, (1 - done) / 0.7)
        if self.schedule == "one_cycle":
            if done < 0.25:
                return 1 - 0.96 * math.cos(math.pi / 2 * done / 0.25) ** 2
            return math.cos(math.pi / 2 * (done - 0.25) / 0.75) ** 2
        return 1.0
