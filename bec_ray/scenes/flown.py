"""Cold gases with their truth at release, and their images after flight, on `FLIGHT_PIXEL`."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from bec_ray import gpe
from bec_ray.core.flows import FLIGHT_PIXEL, WallFlow
from bec_ray.gpe.flight import exposure
from bec_ray.imaging import artefacts
from bec_ray.imaging.forward import ForwardModel
from bec_ray.scenes.batch import Draw, values_at
from bec_ray.scenes.evolved import refined, zeros
from bec_ray.scenes.traps import random_traps

SIDE = 64
THINNEST = 0.15  # of the peak density, beyond which a vortex is a notch in the edge
HEALING = 1.1  # 1/√μ, in steps of the grid
_MU, _GRID, _ROOM, _DT = HEALING**-2, 108, 10, 0.2
_MOST, _PER_TRAP, _HOLDS = 72, 3, (5 / _MU, 7 / _MU, 10 / _MU)


@dataclass(frozen=True, eq=False)
class Shots:
    """Images with the truth at release. Places are column + i row, and idle ones have no charge.

    `amplitude` is √n of the gas without vortices, with a peak of 1. `span` is μt, and `phase` is
    μ∫dt/b, which the interaction adds in flight. `blur` is the optics' σ, in pixels.
    """

    image: Tensor
    amplitude: Tensor
    places: Tensor
    charges: Tensor
    span: Tensor
    phase: Tensor
    blur: Tensor


@dataclass(frozen=True, eq=False)
class TrappedGases:
    """Fields on a grid of step 1 with a peak density near 1. Places are from its middle."""

    psi: Tensor
    amplitude: Tensor
    places: Tensor
    charges: Tensor

    def shots(self, draw: Draw, *, slow: bool) -> Shots:
        """Some of the gases, mirrored and reversed in time at random, through random flights."""
        chosen = torch.randint(len(self.psi), (draw.count,), device=draw.device)
        psi, amplitude, places, charges = (part[chosen] for part in vars(self).values())
        mirror, reverse, turn, swap = (draw.chance(0.5) for _ in range(4))
        psi, amplitude = (torch.where(mirror, each.flip(1), each) for each in (psi, amplitude))
        psi, amplitude = (torch.where(turn, each.flip(1, 2), each) for each in (psi, amplitude))
        places = torch.where(mirror[:, 0], places.conj(), places) * (1 - 2 * turn[:, 0].float())
        psi, amplitude = (torch.where(swap, each.mT, each) for each in (psi, amplitude))
        places = torch.where(swap[:, 0], 1j * places.conj(), places)
        psi = torch.where(reverse, psi.conj(), psi)
        charges = torch.where((mirror ^ reverse ^ swap)[:, 0], -charges, charges)

        time = (11.5 * (0.45 * draw.normal(1, 1)).exp()).clamp(2.3, 48) / _MU
        axial = _MU * (draw.log_uniform(0.13, 0.8) if slow else 0.55 * 20 ** draw.uniform() ** 1.5)
        density = gpe.fly(
            gpe.Field(psi, 1.0),
            time.flatten(),
            coupling=_MU,
            axial=axial.flatten(),
            slow=slow,
            padding=_ROOM,
            steps=9 if slow else 5,
        ).density
        pixel = FLIGHT_PIXEL * time.sqrt() * (0.05 * draw.normal(1, 1)).exp()
        # A cloud that is larger than the frame is seen off centre, so that a wall shows.
        middle = draw.uniform() * (42 - 19 * pixel).clamp(min=6) * draw.turn()
        axis = (torch.arange(SIDE, device=draw.device) - (SIDE - 1) / 2)[:, None] * pixel
        axes, coarsest = (axis + middle.imag, axis + middle.real), draw.uniform(0.3, 1.7)
        image, blur = _photographed(draw, density)
        image = _resampled(image, axes, torch.maximum(pixel, coarsest))
        reach = len(density[0]) / 2 - 1 - draw.chance(0.5) * draw.uniform(0, 14)
        image = image.masked_fill((axes[0].abs() > reach) | (axes[1].abs() > reach).mT, math.nan)
        return Shots(
            image,
            _resampled(amplitude, axes, torch.ones_like(pixel)).clamp(0, 1),
            (places - middle[:, 0]) / pixel[:, 0] + (SIDE - 1) / 2 * (1 + 1j),
            charges,
            _MU * time,
            _MU * exposure(time, axial, slow),
            blur / pixel,
        )


def trapped_gases(draw: Draw) -> TrappedGases:
    """Three snapshots of each of three runs, in each of `draw.count` traps."""
    radius = HEALING * draw.uniform(18, 44)
    empty = gpe.grid(_GRID, 1.0, device=draw.device)
    z = (empty.x + 1j * empty.y[:, None]) / radius * draw.turn()
    shape, harmonic = random_traps(draw, z, 1.1 * HEALING / radius)
    # Round boxes with hard walls are the most usual trap.
    wall = (z.abs() - 0.87) * radius / draw.log_uniform(0.3, 1.6)
    shape = torch.where(draw.chance(0.35), 5 * (wall - 1.4).sigmoid(), shape)
    floor = draw.chance(0.3) * draw.uniform(0, 0.12) * draw.swell(z, 18)
    potential = _MU * (shape + ~harmonic * floor).clamp(max=5)
    return gases_in(draw, potential)


def gases_in(draw: Draw, potential: Tensor, most: float | None = None) -> TrappedGases:
    """For μ = 1/`HEALING`², on any square grid. Up to `most` vortices are imprinted, if given."""
    ground = gpe.Field((1 - potential / _MU).clamp(min=0).sqrt(), 1.0)
    amplitude = gpe.cool(ground, potential, 5.0, coupling=_MU, mu=_MU, dt=_DT).psi.abs()
    walls = [WallFlow(each) for each in amplitude.numpy(force=True)]
    amplitude, potential = (each.repeat_interleave(_PER_TRAP, 0) for each in (amplitude, potential))
    draw = replace(draw, count=len(amplitude))
    field, parts = _stirred(draw, amplitude, walls, most), []
    for hold in _HOLDS:
        field = gpe.evolve(field, potential, hold, coupling=_MU, mu=_MU, dt=_DT)
        parts.append((field.psi, amplitude, *_vortices(field.psi, amplitude)))
    return TrappedGases(*(torch.cat(values) for values in zip(*parts, strict=True)))


def _stirred(draw: Draw, amplitude: Tensor, walls: list[WallFlow], most: float | None) -> gpe.Field:
    """With vortices, thermal phonons, and the sound of an imprint that may be a rough one."""
    clusters = (draw.chance(0.1) * 1.5 * draw.swell(amplitude, 8)).exp()
    odds = (amplitude**2 > draw.uniform(0.3, 0.95) * amplitude.amax((1, 2), True) ** 2) * clusters
    places, apart = draw.scattered(odds, _MOST, HEALING * draw.log_uniform(2.3, 5))
    room = (amplitude**2).sum((1, 2), keepdim=True) / (60 * HEALING**2)
    count = draw.chance(0.96) * (1 + room * draw.uniform() ** 0.7)
    count = count if most is None else draw.uniform(1, most + 1)
    positive = torch.where(draw.chance(0.5), 0.5, draw.uniform(0.65, 0.9))
    signs = torch.where(torch.rand_like(places.real) < positive[:, 0], 1.0, -1.0)
    charges = signs * apart * (apart.cumsum(1) <= count[:, 0])
    # Half of the rings carry a current, as if up to three more vortices lay in their hole.
    middle = amplitude.shape[-1] // 2
    hole = amplitude[:, middle, middle, None, None] < 0.1
    current = hole * draw.chance(0.5) * draw.uniform(1, 4).floor()
    hidden = torch.arange(_MOST, device=draw.device).flip(0) < current[:, 0]
    places = torch.where(hidden, (middle - 0.5) * (1 + 1j), places)
    charges = torch.where(hidden, signs[:, -1:], charges)
    core = HEALING * draw.uniform(0.8, 1.25)
    flows, axis = [], torch.arange(amplitude.shape[-1], device=draw.device)
    fields = amplitude.to(torch.complex64)
    for run, own in enumerate(charges != 0):
        at, turns = places[run, own], charges[run, own]
        flows.append(walls[run // _PER_TRAP].phase(at.numpy(force=True), turns.numpy(force=True)))
        sizes = core[run] / values_at(amplitude[run, None], at[None])[0, :, None, None].clamp(
            min=0.4
        )
        x, y = axis - at.real[:, None, None], axis[:, None] - at.imag[:, None, None]
        scale = (x**2 + y**2 + sizes**2).rsqrt()
        fields[run] *= torch.complex(x * scale, y * turns[:, None, None] * scale).prod(0)
    share = torch.where(draw.chance(0.75), 1, draw.uniform(0.4, 1))
    psi = fields * (1j * share * torch.tensor(np.array(flows)).to(share)).exp()
    coupling, phase_space_density = draw.log_uniform(0.01, 0.1), draw.log_uniform(35, 600)
    field = gpe.add_phonons(
        gpe.Field(psi * (_MU / coupling).sqrt(), 1.0),
        temperature=(2 * math.pi * _MU / coupling / phase_space_density).flatten(),
        coupling=coupling.flatten(),
    )
    return gpe.Field(field.psi * (coupling / _MU).sqrt(), 1.0)


def _vortices(psi: Tensor, amplitude: Tensor) -> tuple[Tensor, Tensor]:
    fine = refined(psi)
    places, real = (part[:, :_MOST] for part in zeros(fine, amplitude**2))
    corner = torch.complex(places.real.floor(), places.imag.floor())
    loop = [values_at(fine, corner + step) for step in (0, 1, 1 + 1j, 1j)]
    turns = sum((loop[i] * loop[i - 1].conj()).angle() for i in range(4)) / (2 * math.pi)
    kept = real & (values_at(amplitude, places / 2) ** 2 > THINNEST)
    return places / 2 - (psi.shape[-1] - 1) / 2 * (1 + 1j), torch.as_tensor(turns).round() * kept


def _photographed(draw: Draw, density: Tensor) -> tuple[Tensor, Tensor]:
    """The shots, and the σ of their blur. A quarter of the lenses act on the light, as a pupil."""
    images, blurs = [], []
    for part, thick in ((density[: draw.count // 4], True), (density[draw.count // 4 :], False)):
        if not len(part):
            continue
        own = replace(draw, count=len(part))
        noise, blur = own.uniform(), HEALING * 1.08 * (0.25 * own.normal(1, 1).clamp(-3, 3)).exp()
        camera = ForwardModel(
            1.0,
            imaged_fraction=_MU * 70 * 40 ** -(0.7 * noise + own.uniform(0, 0.3)),
            counted=1.0,
            blur=blur,
            white_noise=0.02 * 13 ** (0.6 * noise + own.uniform(0, 0.4)),
        )
        if thick:
            aperture, rest = own.uniform(1.3, 2.2) / blur, blur * own.uniform(0.2, 0.9)
            blur = torch.hypot(rest, 1 / aperture)
            camera = replace(
                camera,
                cross_section=own.uniform(0.3, 1.6) / camera.imaged_fraction,
                detuning=own.uniform(-0.2, 0.2),
                aperture=aperture,
                defocus=own.uniform(-1.5, 1.5) / aperture**2,
                blur=rest,
            )
        images.append(camera.sample(part))
        blurs.append(blur)
    image = torch.cat(images)
    for flaw, share, most in ((artefacts.fringes, 0.3, 0.09), (artefacts.dust, 0.1, 0.15)):
        pattern = flaw(draw.count, (image.shape[1], image.shape[2]), draw.device)
        image = image + draw.chance(share) * draw.uniform(0, most) * pattern
    return image + draw.chance(0.2) * draw.uniform(0, 0.03) * draw.swell(image, 3), torch.cat(blurs)


def _resampled(images: Tensor, axes: tuple[Tensor, Tensor], spacing: Tensor) -> Tensor:
    """By a Lanczos filter for points this far apart, at (images, points, 1) from the middle."""
    grid = torch.arange(images.shape[-1], device=images.device) - (images.shape[-1] - 1) / 2
    offsets = torch.stack([(axis - grid) / spacing.clamp(min=1) for axis in axes])
    kernel = offsets.sinc() * (offsets / 3).sinc() * (offsets.abs() < 3) / spacing.clamp(min=1)
    return torch.as_tensor(kernel[0] @ images @ kernel[1].mT)
