"""Random traps: harmonic, boxes of any outline, rings, and obstacles in any of them."""

import torch
from torch import Tensor

from bec_ray.scenes.batch import Draw


def random_traps(draw: Draw, z: Tensor, core: Tensor) -> tuple[Tensor, Tensor]:
    """V/μ at the complex places z, and whether each trap is purely harmonic.

    Lengths are in units of the cloud's long semi-axis. `core` is the size of a vortex core, which
    is also about the thickness of a wall. An obstacle is always several times as large.
    """
    short = torch.where(draw.chance(0.45), 1, draw.log_uniform(0.28, 1).sqrt())
    short = torch.maximum(short ** (1 + draw.chance(0.25)), (6 * core).clamp(max=1))
    box, ring = draw.chance(0.52), draw.chance(0.16) & (short > 9 * core)
    cornered = box & draw.chance(0.4)
    power = torch.where(cornered, draw.log_uniform(2.5, 30), 2)
    x, y = z.real.abs() + 1e-6, z.imag.abs() / short + 1e-6
    longer = torch.maximum(x, y)
    radius = longer * (1 + (torch.minimum(x, y) / longer) ** power) ** (1 / power)
    radius = radius * 2 ** (0.3 - 0.6 / power)  # so that the corners stay near the unit circle
    lobes = draw.uniform(2, 7).floor() * z.angle() + draw.uniform(0, 7)
    radius = radius * (1 + (box & draw.chance(0.25)) * draw.uniform(0, 0.08) * (1 + lobes.cos()))
    hole = torch.minimum(draw.uniform(0.25, 0.88), 1 - 4 * core / short)
    hole = torch.maximum(hole, 4.5 * core / short)
    across = torch.where(ring, (2 * radius - 1 - hole).abs() / (1 - hole), radius)
    inside = (1 - across) * short * torch.where(ring, (1 - hole) / 2, 1)
    wall = core * draw.log_uniform(0.3, 2.5)

    def walls(distance: Tensor) -> Tensor:
        return (-distance / wall).clamp(max=3).exp()

    bowl = torch.where(box, draw.chance(0.3) * draw.uniform(-0.15, 0.6), 1)
    # A floor that falls outwards must not fall below the walls, far outside them.
    potential = (bowl * across**2).clamp(min=-1) + box * walls(inside)
    blocked = draw.chance(0.14) & ~ring & (short > 14 * core)
    for share in (1, 0.3):
        size = torch.maximum(draw.uniform(0, 0.25) * short, 5 * core)
        offset = (z - draw.uniform(0, 0.7) * short * draw.turn()) * draw.turn()
        along = (offset.real.abs() - draw.chance(0.3) * draw.uniform(0, 0.8)).clamp(min=0)
        obstacle = walls(torch.hypot(along, offset.imag) - size)
        potential = potential + (blocked & draw.chance(share)) * obstacle
    return potential, ~(box | ring | blocked)
