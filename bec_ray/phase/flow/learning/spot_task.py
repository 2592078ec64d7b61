"""Training the spotter."""

import numpy as np
from torch import Tensor, channels_last, nn
from torch.nn import functional

from bec_ray.phase.flow.learning.spot_examples import spot_crop
from bec_ray.phase.flow.learning.task import FlowTask
from bec_ray.phase.flow.sight import CHANNELS
from bec_ray.phase.flow.spot_net import spot_logits
from bec_ray.training.task import Arrays

_INNER = np.s_[:, 3:-3, 3:-3]  # half cells; the border of a crop lacks its surroundings


class SpotTask(FlowTask):
    """Each half cell's share of a vortex, by cross-entropy."""

    def build_model(self) -> nn.Module:
        width, blocks = self.config.channels, self.config.blocks
        stages = {"early": (1, width), "coarse": (blocks - 3, 2 * width), "late": (2, width)}
        layers: dict[str, nn.Module] = {"first": _Convolution(CHANNELS, width), "relu": nn.ReLU()}
        for name, (count, size) in stages.items():
            layers |= {f"{name}{index}": _Convolution(size, size) for index in range(count)}
        layers |= {"down": nn.Linear(4 * width, 2 * width), "up": nn.Linear(2 * width, 4 * width)}
        layers["last"] = last = nn.Linear(width, 4)
        nn.init.constant_(last.bias, -6)
        return nn.ModuleDict(layers).to(memory_format=channels_last)  # type: ignore[call-overload]

    def make_batch(self, rows: Arrays, seeds: np.ndarray, training: bool) -> Arrays:
        crops = [
            spot_crop(example, np.random.default_rng(seed))
            for example, seed in zip(rows["examples"], seeds, strict=True)
        ]
        return {name: np.array([crop[name] for crop in crops], np.float32) for name in crops[0]}

    def losses(self, model: nn.Module, batch: dict[str, Tensor], done: float) -> dict[str, Tensor]:
        logits = spot_logits(batch["inputs"], model).float()
        logits, target, counted = (
            part[_INNER] for part in (logits, batch["target"], batch["counted"])
        )
        return {"loss": 100 * functional.binary_cross_entropy_with_logits(logits, target, counted)}


class _Convolution(nn.Conv2d):
    """3 × 3, on (images, rows, columns, channels)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
