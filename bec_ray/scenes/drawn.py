"""Cheap drawn clouds, for what a 2D field does not show: shallow cores, halos, large lattices."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from bec_ray.scenes.batch import FAINTEST, MOST_VORTICES, Draw, SceneBatch, bells, values_at
from bec_ray.scenes.traps import random_traps

_SCATTERED, _FLAWS = 100, 24


def drawn_clouds(draw: Draw, side: int, zoom: int = 1) -> SceneBatch:
    """Clouds in frames of `side` pixels, with `zoom` points to a pixel. One in 25 has no atoms."""
    axis = (torch.arange(side * zoom, device=draw.device) + 0.5) / zoom - 0.5
    middle = (side - 1) / 2 * (1 + 1j)
    large = draw.chance(0.18)
    radius = side * torch.where(
        large, draw.log_uniform(0.45, 1.4), 0.47 - 0.32 * draw.uniform() ** 2.5
    )
    width = draw.log_uniform(0.55, 2.5) if zoom > 1 else draw.log_uniform(0.75, 3.2)
    width = torch.minimum(width * torch.where(draw.chance(0.22), 3, 1), radius / 7)
    room = torch.where(large | draw.chance(0.1), 0.3 * side, 0.48 * side - radius)
    centre, turn = middle + room * draw.uniform() * draw.turn(), draw.turn()
    z = (axis + 1j * axis[:, None] - centre) * turn / radius
    envelope = _envelope(draw, z, width / radius) * ~draw.chance(0.04)
    coarse = functional.avg_pool2d(envelope, zoom)

    places, present = _places(draw, coarse, width, centre, radius)
    local = values_at(coarse, places)
    present = present & (local > FAINTEST)
    depth = torch.where(draw.chance(0.35), draw.uniform(0.85, 1), draw.uniform(0.2, 0.95))
    # Part of a core's width and shallowness is the optics' doing, which correlates the noise too.
    blurred = (draw.uniform(0, 1.3).clamp(max=1) * (1 - depth)).clamp(max=0.7)
    blurred = torch.minimum(blurred, (1 - (0.7 / zoom / width) ** 2).clamp(min=0))
    own = width * (1 - blurred).sqrt()
    holes = _holes(draw, places, present, local, own, (depth / (1 - blurred)).clamp(max=1), axis)
    density = envelope * holes * _sound(draw, z, radius, width, depth, axis)
    return SceneBatch(density, coarse, places, present, width, depth, width * blurred.sqrt())


def _envelope(draw: Draw, z: Tensor, core: Tensor) -> Tensor:
    """Thomas–Fermi in 2D or 3D, or Gaussian, with a thermal halo and slow variations."""
    potential, _ = random_traps(draw, z, core)
    edge = (core * draw.uniform(0.3, 2)).clamp(0.01, 0.15)
    cloud = (functional.softplus((1 - potential) / edge) * edge) ** draw.uniform(0.8, 1.6)
    cloud = torch.where(draw.chance(0.1), (-2.5 * potential).exp(), cloud)
    halo = (-((z.abs() / draw.uniform(0.8, 1.6)) ** 2)).exp()
    slow = draw.uniform() ** 2 * 0.18 * draw.swell(z, 5) + draw.uniform() ** 3 * 0.12 * draw.swell(
        z, 12
    )
    cloud = cloud * slow.exp()
    # The halo holds no vortices, so the envelope keeps only a faint one.
    cloud = cloud + draw.chance(0.2) * draw.uniform(0, 0.06) * halo
    return cloud / cloud.amax((1, 2), keepdim=True).clamp(min=0.3)


def _places(
    draw: Draw, envelope: Tensor, width: Tensor, centre: Tensor, radius: Tensor
) -> tuple[Tensor, Tensor]:
    """None, or scattered, or in clusters, or on a lattice with some disorder."""
    clusters = (draw.chance(0.35) * draw.uniform(1, 4) * draw.swell(envelope, 7)).exp()
    odds = (envelope > draw.uniform(0.05, 0.5)) * clusters
    loose, apart = draw.scattered(odds, _SCATTERED, width * draw.uniform(2.4, 5))
    room = (envelope > 0.2).sum((1, 2), keepdim=True) / (45 * width**2)
    count = (room.clamp(1.5, _SCATTERED) ** draw.uniform().sqrt())[:, 0]
    loose, chosen = (
        functional.pad(part, (0, MOST_VORTICES - _SCATTERED))
        for part in (loose, apart & (apart.cumsum(1) <= count))
    )
    order = torch.arange(math.isqrt(MOST_VORTICES), device=draw.device) - 10
    sites = order + order[:, None] % 2 / 2 + 0.75**0.5 * 1j * order[:, None]
    spacing = torch.maximum(width * draw.log_uniform(3.3, 8), radius.clamp(max=len(odds[0])) / 9)
    disorder = draw.uniform() ** 2 * 0.13 * torch.randn_like(sites.expand(draw.count, -1, -1))
    offsets = (sites + disorder + draw.turn() / 2) * spacing * draw.turn()
    filled = offsets.abs() < radius * draw.uniform(0.6, 1.6)
    filled &= torch.rand_like(offsets.real) > draw.chance(0.3) * draw.uniform(0, 0.15)
    lattice = draw.chance(0.27)[:, 0]
    places = torch.where(lattice, (centre + offsets).flatten(1), loose)
    return places, torch.where(lattice, filled.flatten(1), chosen) & draw.chance(0.72)[:, 0]


def _holes(
    draw: Draw,
    places: Tensor,
    present: Tensor,
    local: Tensor,
    width: Tensor,
    depth: Tensor,
    axis: Tensor,
) -> Tensor:
    """The share of the envelope that the cores leave.

    A core is three Gaussians. The last is its tail, or the bright rim that flight gives it, and
    the first two lie apart for a tilted line. Cores are wider where the gas is thinner.
    """
    count = places.shape[1]
    sizes = width[:, 0] * local.clamp(min=0.2) ** -draw.uniform(0, 0.4)[:, 0] * 0.93
    sizes = sizes * (draw.uniform(0, 0.15)[:, 0] * draw.normal(count)).exp()
    depths = (
        depth[:, 0] * ((draw.uniform(0, 0.3) * (1.05 - depth))[:, 0] * draw.normal(count)).exp()
    )
    depths = (depths * local.clamp(min=0.2) ** (draw.uniform(0, 0.5) * (1 - depth))[:, 0]).clamp(
        max=1
    )
    tail = torch.where(draw.chance(0.3), draw.uniform(-0.5, 0), draw.uniform(0, 0.3))[:, 0]
    tilt = (draw.chance(0.3) * draw.uniform(0, 0.9) * (1 - depth).sqrt())[:, 0]
    tilt = tilt * sizes * torch.randn_like(places)
    dips = bells(
        torch.cat([places + tilt, places - tilt, places], 1),
        torch.cat([0.9 * sizes, 1.05 * sizes, 1.9 * sizes], 1),
        (present * depths).repeat(1, 3)
        * torch.cat([(1 - tail) / 2, (1 - tail) / 2, tail], 1).repeat_interleave(count, 1),
        axis,
        axis,
    )
    flat_bottom = 1 + (depth > 0.8) * draw.chance(0.3) * draw.uniform(0, 1)
    return (1 - dips).clamp(min=0) ** flat_bottom


def _sound(
    draw: Draw, z: Tensor, radius: Tensor, width: Tensor, depth: Tensor, axis: Tensor
) -> Tensor:
    """A factor for what is no core: ripples, speckle, dips with bumps, and dark solitons."""
    zoom = len(axis) / (axis[-1] + axis[0] + 1)
    ripples = draw.ripples(z, zoom * width * draw.log_uniform(0.45, 2.5))
    patchy = (draw.chance(0.4) * draw.uniform(0, 0.35) * draw.swell(z, 14)).exp()
    change = draw.chance(0.55) * draw.uniform(0, 0.25) * depth * ripples * patchy
    spots = torch.rand(2, draw.count, _FLAWS, device=draw.device) * axis[-1]
    heights = (draw.chance(0.25) * draw.uniform(0.05, 0.25) * depth)[:, 0] * draw.normal(_FLAWS)
    sizes = width[:, 0] * (0.5 * draw.normal(_FLAWS)).exp()
    change = change + bells(torch.complex(*spots), sizes, heights, axis, axis)
    line = (z * draw.turn() - draw.uniform(0, 0.8)) * radius
    distance = (line.real + draw.uniform(-1, 1) * line.imag**2 / radius) / width
    length = line.imag / (width * draw.log_uniform(5, 60))
    soliton = draw.chance(0.08) * draw.uniform(0.2, 1) * (-0.5 * (distance**2 + length**2)).exp()
    return (1 + change).clamp(min=0.05) * (1 - soliton)
