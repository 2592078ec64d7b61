"""The options of `bec-ray adapt`, beside the lab's own."""

from dataclasses import dataclass

from bec_ray.core.options import option
from bec_ray.evaluation.config import SimulatedConfig

EFFORT = "The training"


@dataclass(frozen=True, kw_only=True)
class AdaptConfig(SimulatedConfig):
    spread: float = option(
        0.12, "Share by which each simulated value varies.", group=EFFORT, at_least=0, at_most=0.4
    )
    steps: int | None = option(
        None,
        "Steps of training.",
        group=EFFORT,
        at_least=1,
        unset="11,000 shots; in the trap 24,000",
    )
    batch_size: int = option(8, "Shots in a step, over all workers.", group=EFFORT, at_least=1)
    learning_rate: float = option(4e-4, "Learning rate.", group=EFFORT, above=0)
    scenes: int | None = option(
        None,
        "Fresh shots to calibrate on, and as many again to score on.",
        group=EFFORT,
        at_least=4,
        unset="36 after a flight, and 200 in the trap",
    )
