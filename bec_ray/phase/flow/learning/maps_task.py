"""What training the U-net of `core_net` takes, whichever maps it is to draw."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from bec_ray.core.config import Config
from bec_ray.core.errors import check_integer
from bec_ray.phase.flow.core_net import LEVELS, POOLS
from bec_ray.phase.flow.weights import KIND
from bec_ray.scenes.batch import Draw
from bec_ray.training.config import TrainingConfig
from bec_ray.training.task import Arrays, Task


@dataclass(frozen=True)
class MapsConfig(Config):
    """`channels` are the network's widths at 2, 4, 8 and 16 pixels to a cell.

    The GPE's fields are from `runs` runs, which are replaced every `renew_every` steps.
    """

    channels: tuple[int, int, int, int] = (32, 64, 96, 128)
    runs: int = 64
    renew_every: int = 500
    training: TrainingConfig = field(default_factory=TrainingConfig)

    def __post_init__(self) -> None:
        for width in self.channels:
            check_integer("channels", width, at_least=1)
        check_integer("runs", self.runs, at_least=2)
        check_integer("renew_every", self.renew_every, at_least=1)


class MapsTask[Gases](Task):
    """`inputs` counts the network's channels, and `biases` are where its maps start."""

    kind = KIND
    inputs: ClassVar[int]
    biases: ClassVar[tuple[float, ...]]

    def __init__(self, config: MapsConfig) -> None:
        self.config, self.training = config, config.training
        self._gases: dict[int, Gases] = {}

    @abstractmethod
    def simulate(self, draw: Draw) -> Gases: ...

    def gases(self, step: int, device: torch.device) -> Gases:
        """Those of this step, which are the same in a resumed run."""
        if (batch := step // self.config.renew_every) not in self._gases:
            self._gases.clear()
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                torch.manual_seed(
                    np.random.SeedSequence([self.training.seed, batch]).generate_state(1)[0]
                )
                self._gases[batch] = self.simulate(Draw(self.config.runs, device))
        return self._gases[batch]

    def step_at(self, done: float) -> int:
        return round(done * self.training.total_steps(self.training.batch_size))

    def rows(self) -> pa.Table:
        """One batch of empty rows, which only share the work among the workers."""
        return pa.table({"row": np.arange(self.training.batch_size)})

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"channels": list(self.config.channels)}

    def unpack(self, table: pa.Table) -> Arrays:
        return {"row": table["row"].to_numpy().copy()}

    def build_model(self) -> nn.Module:
        widths = self.config.channels
        context, features = widths[-1], widths[0] - 1
        layers: dict[str, nn.Module] = {"first": _Convolution(4 * self.inputs, widths[0])}
        for level, width in enumerate(widths):
            for name in (f"early{level}", f"late{level}"):
                layers |= {name + half: _Convolution(width, width) for half in "ab"}
            layers[f"tuning{level}"] = nn.Linear(context, 2 * width)
            if level < LEVELS - 1:
                layers[f"down{level + 1}"] = nn.Linear(4 * width, widths[level + 1])
                layers[f"up{level}"] = nn.Linear(widths[level + 1], 4 * width)
        for name, width in (("fine", widths[1]), ("coarse", widths[-1]), ("cores", widths[0])):
            layers[f"{name}_gates"] = nn.Linear(width, POOLS)
            layers[f"{name}_features"] = nn.Linear(width, features)
            layers[f"{name}_summary"] = nn.Linear(POOLS * (features + 1), context)
        layers["last"] = last = nn.Linear(widths[0], 4 * len(self.biases))
        last.bias.data = torch.tensor(self.biases).repeat(4)
        model = nn.ModuleDict(layers | {"relu": nn.ReLU(), "sigmoid": nn.Sigmoid()})
        return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def poisson_loss(log_density: Tensor, density: Tensor) -> Tensor:
    """For each pixel, above its least. Two vortices in one hole then weigh two."""
    capped = log_density.clamp(max=1)  # beyond which the exponential goes on as its tangent
    expected = capped.exp() * (1 + log_density - capped)
    return expected - density * (1 + log_density - (density + 1e-12).log())


class _Convolution(nn.Conv2d):
    """3 × 3, on (images, rows, columns, channels)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
