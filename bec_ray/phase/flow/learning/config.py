"""The settings of a run that trains the network of the couplings."""

from dataclasses import dataclass, field
from typing import Literal

from bec_ray.core.config import Config
from bec_ray.core.errors import check_integer
from bec_ray.training.config import TrainingConfig

HELD_OUT = 100  # runs that only validate, unless that is more than half


@dataclass(frozen=True)
class FlowNetworkConfig(Config):
    """`runs` clouds are simulated from `cloud_seed`, and each is seen at `snapshots` times.

    The network has `blocks` residual blocks, `channels` wide.
    """

    network: Literal["couplings"]
    runs: int
    snapshots: int
    channels: int
    blocks: int
    cloud_seed: int = 100
    training: TrainingConfig = field(default_factory=TrainingConfig)

    def __post_init__(self) -> None:
        for name in ("runs", "snapshots", "channels", "blocks"):
            check_integer(name, getattr(self, name), at_least=1)
        check_integer("cloud_seed", self.cloud_seed)
