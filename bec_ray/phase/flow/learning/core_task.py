"""Training the core finder, on scenes that are drawn afresh, on the device, for every step."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from bec_ray.phase.flow.core_net import INPUTS, core_maps, network_inputs
from bec_ray.phase.flow.learning.maps_task import MapsConfig, MapsTask, poisson_loss
from bec_ray.scenes.batch import FAINTEST, Draw, SceneBatch, bells
from bec_ray.scenes.drawn import drawn_clouds
from bec_ray.scenes.evolved import Gases, evolved_gases
from bec_ray.scenes.shots import photographed

# A frame's side before its margin is cut, and its points to a pixel. Each step takes the next.
_FRAMES = ((144, 1), (96, 2), (192, 1), (144, 1), (112, 1), (256, 1), (80, 2))


@dataclass(frozen=True)
class CoreFinderConfig(MapsConfig):
    """Half of the scenes are drawn, and half show the GPE's fields.

    `batch_size` counts frames of 128², so a step has fewer of the larger ones.
    """

    network: Literal["cores"] = "cores"


class CoreTask(MapsTask[Gases]):
    inputs, biases = INPUTS, (-7.0, -4.0, 0.5, -1.0)

    def simulate(self, draw: Draw) -> Gases:
        return evolved_gases(draw)

    def scenes(self, frames: int, step: int, device: torch.device) -> SceneBatch:
        """The scenes of one step, with about as many pixels as `frames` of 128² have."""
        side, zoom = _FRAMES[step % len(_FRAMES)]
        draw = Draw(max(1, round(frames * 144**2 / side**2 / zoom / 2)), device)
        fields = self.gases(step, device).scenes(draw, side, zoom)
        return photographed(SceneBatch.joined(drawn_clouds(draw, side, zoom), fields))

    def losses(self, model: nn.Module, batch: dict[str, Tensor], done: float) -> dict[str, Tensor]:
        rows = batch["row"]
        with torch.no_grad(), torch.autocast(rows.device.type, enabled=False):
            scene = self.scenes(len(rows), self.step_at(done), rows.device)
            draw = Draw(len(scene.image), rows.device)
            hint = draw.chance(0.2) * scene.width * (0.3 * draw.normal(1, 1)).exp()
            inputs = network_inputs(scene.image, hint, torch)
        maps = core_maps(inputs, model, torch).float()
        with torch.autocast(rows.device.type, enabled=False):
            return core_losses(maps, scene)


def core_losses(maps: Tensor, scene: SceneBatch) -> dict[str, Tensor]:
    """One for each of the four maps."""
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
    entropy = functional.binary_cross_entropy_with_logits
    share = scene.envelope.clamp(0, 1)
    parts = {
        "density": (weight * poisson_loss(log_density, density)).sum(),
        "nearby": (
            weight * entropy(log_odds, nearby, reduction="none") / (3 * reach[:, :1, None] ** 2)
        ).sum(),
        "width": (weight * density * (log_width - scene.width.log()) ** 2).sum(),
        "envelope": 20 * (entropy(envelope, share) - functional.binary_cross_entropy(share, share)),
    }
    return parts | {"loss": torch.stack(list(parts.values())).sum()}
