"""Training the core finder, on scenes that are drawn afresh, on the device, for every step."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn import functional

from bec_ray.core.config import Config
from bec_ray.core.errors import check_integer
from bec_ray.phase.flow.core_net import INPUTS, LEVELS, OUTPUTS, POOLS, core_maps, network_inputs
from bec_ray.phase.flow.weights import KIND
from bec_ray.scenes.batch import FAINTEST, Draw, SceneBatch, bells
from bec_ray.scenes.drawn import drawn_clouds
from bec_ray.scenes.evolved import Gases, evolved_gases
from bec_ray.scenes.shots import photographed
from bec_ray.training.config import TrainingConfig
from bec_ray.training.task import Arrays, Task

# A frame's side before its margin is cut, and its points to a pixel. Each step takes the next.
_FRAMES = ((144, 1), (96, 2), (192, 1), (144, 1), (112, 1), (256, 1), (80, 2))


@dataclass(frozen=True)
class CoreFinderConfig(Config):
    """`channels` are the network's widths at 2, 4, 8 and 16 pixels to a cell.

    Half of the scenes show GPE fields, from `runs` runs that are replaced every `renew_every`
    steps. `batch_size` counts frames of 128², so a step has fewer of the larger ones.
    """

    network: Literal["cores"] = "cores"
    channels: tuple[int, int, int, int] = (32, 64, 96, 128)
    runs: int = 64
    renew_every: int = 500
    training: TrainingConfig = field(default_factory=TrainingConfig)

    def __post_init__(self) -> None:
        for width in self.channels:
            check_integer("channels", width, at_least=1)
        check_integer("runs", self.runs, at_least=2)
        check_integer("renew_every", self.renew_every, at_least=1)


class CoreTask(Task):
    kind = KIND

    def __init__(self, config: CoreFinderConfig) -> None:
        self.config, self.training = config, config.training
        self._gases: dict[int, Gases] = {}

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
        layers: dict[str, nn.Module] = {"first": _Convolution(4 * INPUTS, widths[0])}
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
        layers["last"] = last = nn.Linear(widths[0], 4 * OUTPUTS)
        last.bias.data = torch.tensor([-7.0, -4.0, 0.5, -1.0]).repeat(4)
        model = nn.ModuleDict(layers | {"relu": nn.ReLU(), "sigmoid": nn.Sigmoid()})
        return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def scenes(self, frames: int, step: int, device: torch.device) -> SceneBatch:
        """The scenes of one step, with about as many pixels as `frames` of 128² have."""
        side, zoom = _FRAMES[step % len(_FRAMES)]
        draw = Draw(max(1, round(frames * 144**2 / side**2 / zoom / 2)), device)
        if (batch := step // self.config.renew_every) not in self._gases:
            self._gases.clear()
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                torch.manual_seed(
                    np.random.SeedSequence([self.training.seed, batch]).generate_state(1)[0]
                )
                self._gases[batch] = evolved_gases(Draw(self.config.runs, device))
        fields = self._gases[batch].scenes(draw, side, zoom)
        return photographed(SceneBatch.joined(drawn_clouds(draw, side, zoom), fields))

    def losses(self, model: nn.Module, batch: dict[str, Tensor], done: float) -> dict[str, Tensor]:
        rows = batch["row"]
        step = round(done * self.training.total_steps(self.training.batch_size))
        with torch.no_grad(), torch.autocast(rows.device.type, enabled=False):
            scene = self.scenes(len(rows), step, rows.device)
            draw = Draw(len(scene.image), rows.device)
            hint = draw.chance(0.2) * scene.width * (0.3 * draw.normal(1, 1)).exp()
            inputs = network_inputs(scene.image, hint, torch)
        maps = core_maps(inputs, model, torch).float()
        with torch.autocast(rows.device.type, enabled=False):
            return _losses(maps, scene)


def _losses(maps: Tensor, scene: SceneBatch) -> dict[str, Tensor]:
    """Poisson's for the density of vortices, in which two in one hole weigh two, and three more."""
    log_density, log_odds, log_width, envelope = maps.unbind(-1)
    y, x = (torch.arange(length, device=maps.device) for length in maps.shape[1:3])
    present, width = scene.present.float(), scene.width[:, 0].expand_as(scene.places)
    spread, reach = (0.25 + (0.2 * width) ** 2).sqrt(), width.clamp(min=1.5)
    density = bells(scene.places, spread, present / (2 * math.pi * spread**2), x, y)
    nearby = (bells(scene.places, reach, present, x, y) > math.exp(-0.5)).float()
    # Where a cloud ends is the envelope's task. Its rim counts neither way.
    rim = (scene.envelope > FAINTEST / 2) & (scene.envelope < 2 * FAINTEST)
    # A few vortices matter more in a cloud that has few than in a lattice.
    weight = ~rim * (1 + present.sum(1)[:, None, None] / 8) ** -0.75 * 128**2 / rim.numel()
    capped = log_density.clamp(max=1)  # beyond which the exponential goes on as its tangent
    poisson = capped.exp() * (1 + log_density - capped) - density * (
        1 + log_density - (density + 1e-12).log()
    )
    entropy = functional.binary_cross_entropy_with_logits
    share = scene.envelope.clamp(0, 1)
    parts = {
        "density": (weight * poisson).sum(),
        "nearby": (
            weight * entropy(log_odds, nearby, reduction="none") / (3 * reach[:, :1, None] ** 2)
        ).sum(),
        "width": (weight * density * (log_width - scene.width.log()) ** 2).sum(),
        "envelope": 20 * (entropy(envelope, share) - functional.binary_cross_entropy(share, share)),
    }
    return parts | {"loss": torch.stack(list(parts.values())).sum()}


class _Convolution(nn.Conv2d):
    """3 × 3, on (images, rows, columns, channels)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
