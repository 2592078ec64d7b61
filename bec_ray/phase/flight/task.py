"""Training the flight network, on shots that are drawn afresh for every step."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from bec_ray.phase.flight.net import INPUTS, SPREAD, TRAINED_PIXELS, TRAINED_SIDE, flight_inputs
from bec_ray.phase.flow.core_net import core_maps
from bec_ray.phase.flow.learning.maps_task import MapsConfig, MapsTask, poisson_loss
from bec_ray.scenes.batch import Draw, bells
from bec_ray.scenes.flown import SIDE, THINNEST, Shots, TrappedGases, trapped_gases


@dataclass(frozen=True)
class FlightConfig(MapsConfig):
    """The gases are from `runs` traps, with nine states in each."""

    network: Literal["flight"] = "flight"


class FlightTask(MapsTask[TrappedGases]):
    inputs, biases = INPUTS, (-6.0, -6.0, -1.0, 1.2, -0.2)

    def simulate(self, draw: Draw) -> TrappedGases:
        return trapped_gases(draw)

    def losses(self, model: nn.Module, batch: dict[str, Tensor], done: float) -> dict[str, Tensor]:
        count, device = len(batch["row"]), batch["row"].device
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            gases, slow = self.gases(self.step_at(done), device), max(count // 4, 1)
            parts = [
                gases.shots(Draw(max(count - slow, 1), device), slow=False),
                gases.shots(Draw(slow, device), slow=True),
            ]
            shots = Shots(
                *map(torch.cat, zip(*(vars(each).values() for each in parts), strict=True))
            )
            draw = Draw(len(shots.image), device)
            # What a lab knows of its atom number and its trap is a little wrong.
            error = draw.chance(0.75) * (0.15 * draw.normal(1, 1)).exp()
            phase = shots.phase * error * (0.1 * draw.normal(1, 1)).exp()
            inputs = flight_inputs(shots.image, shots.span * error, phase, torch)
        # The frame's rim sets the levels, but holds few vortices.
        margin = (SIDE - TRAINED_SIDE) // 2
        inner = slice(None), slice(margin, -margin), slice(margin, -margin)
        shots = replace(
            shots, amplitude=shots.amplitude[inner], places=shots.places - margin * (1 + 1j)
        )
        maps = core_maps(inputs[inner], model, torch, TRAINED_PIXELS).float()
        with torch.autocast(device.type, enabled=False):
            return flight_losses(maps, shots)


def flight_losses(maps: Tensor, shots: Shots) -> dict[str, Tensor]:
    """Poisson's for each sign, and the error of the blurred charge, which sets the far flow."""
    axis, count = torch.arange(maps.shape[1], device=maps.device), len(maps)
    spread, losses = torch.full_like(shots.charges, SPREAD), {}
    share = shots.amplitude**2
    weight = 1 - 0.8 * ((share > THINNEST / 2) & (share < 2 * THINNEST))
    excess = torch.zeros_like(share)
    for index, (name, sign) in enumerate((("positive", 1), ("negative", -1))):
        heights = (shots.charges == sign) / (2 * math.pi * SPREAD**2)
        density = bells(shots.places, spread, heights, axis, axis)
        losses[name] = (weight * poisson_loss(maps[..., index], density)).sum() / count
        excess = excess + sign * weight * (maps[..., index].clamp(max=1).exp() - density)
    losses["flow"] = maps.new_zeros(())
    for width in (2.2, 5.0):
        bell = (-0.5 * ((axis - axis[:, None]) / width) ** 2).clamp(min=-30).exp()
        losses["flow"] += 0.5 * ((bell @ excess @ bell) ** 2).sum() / (math.pi * width**2 * count)
    entropy = functional.binary_cross_entropy_with_logits(maps[..., 2], shots.amplitude)
    least = functional.binary_cross_entropy(shots.amplitude, shots.amplitude)
    losses["envelope"] = 100 * (entropy - least)
    losses["span"] = 15 * (share * (maps[..., 3] - shots.span.log() / 2) ** 2).mean()
    losses["blur"] = 10 * (share * (maps[..., 4] - shots.blur.log()) ** 2).mean()
    return losses | {"loss": torch.stack(list(losses.values())).sum()}
