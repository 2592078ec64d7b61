"""Gross–Pitaevskii fields in random traps: still, stirred or turbulent, trapped or in flight."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, fft
from torch.nn import functional

from bec_ray import gpe
from bec_ray.scenes.batch import FAINTEST, MOST_VORTICES, Draw, SceneBatch, values_at
from bec_ray.scenes.traps import random_traps

_GRID, _ROOM = 128, 16  # points along the trap's grid, and more on each side for the flight
_HOLDS = (5.0, 12.0, 25.0, 50.0)  # between snapshots, in the grid's units, in which 1/μ is 1 to 2
_IMPRINTED, _DT = 72, 0.2


@dataclass(frozen=True, eq=False)
class Gases:
    """Fields on a grid of step 1, with each cloud's long semi-axis and the σ of its cores."""

    psi: Tensor
    envelope: Tensor
    radius: Tensor
    core: Tensor

    def scenes(self, draw: Draw, side: int, zoom: int = 1) -> SceneBatch:
        """Some of the gases, each turned, shifted and magnified at random, as `drawn_clouds` is."""
        chosen = torch.randint(len(self.psi), (draw.count,), device=draw.device)
        psi, radius, core = refined(self.psi[chosen]), self.radius[chosen], self.core[chosen]
        large = draw.chance(0.15)
        size = side * torch.where(
            large, draw.log_uniform(0.45, 1.2), 0.48 - 0.28 * draw.uniform() ** 2.5
        )
        scale = (size / radius).clamp(0.95 / zoom / core, 8 / core)  # pixels to a step of the grid
        room = torch.where(large, 0.25 * side, (0.48 * side - scale * radius).clamp(min=1))
        centre = (side - 1) / 2 * (1 + 1j) + room * draw.uniform() * draw.turn()
        turn, reach = draw.turn() * scale, self.psi.shape[-1] / 2

        def resampled(layers: Tensor, points: int, shift: float) -> Tensor:
            axis = (torch.arange(side * points, device=draw.device) + 0.5) / points - 0.5
            z = ((axis + 1j * axis[:, None] - centre) / turn + shift * (1 + 1j)) / reach
            return functional.grid_sample(
                layers, torch.view_as_real(z), "bicubic", align_corners=False
            )

        # The refined grid starts at the first point of the coarse one, not at the edge of its cell.
        parts = resampled(torch.view_as_real(psi).permute(0, 3, 1, 2), zoom, -0.25)
        envelope = resampled(self.envelope[chosen, None], 1, 0.0)[:, 0].clamp(min=0)
        peak = envelope.amax((1, 2), keepdim=True).clamp(min=0.3)
        nodes, real = zeros(psi, self.envelope[chosen])
        places = (nodes / 2 - (reach - 0.5) * (1 + 1j)) * turn[:, 0] + centre[:, 0]
        present = real & (values_at(envelope / peak, places) > FAINTEST)
        blur = draw.chance(0.72) * draw.uniform(0, 1.4) ** 1.3 * core * scale
        width = torch.hypot(core * scale, blur)
        depth = (core * scale / width) ** 2
        density = (parts**2).sum(1) / peak
        return SceneBatch(density, envelope / peak, places, present, width, depth, blur)


def evolved_gases(draw: Draw) -> Gases:
    """Four snapshots of each of `draw.count` runs. Half of the snapshots are taken after flight."""
    healing = draw.uniform(1.0, 1.45)
    mu = healing**-2  # and the coupling too, so that the density is near 1
    radius = (healing * draw.log_uniform(13, 75)).clamp(max=53)
    empty = gpe.Field(torch.zeros(draw.count, _GRID, _GRID, device=draw.device), 1.0)
    z = (empty.x + 1j * empty.y[:, None]) / radius
    shape, harmonic = random_traps(draw, z, 1.3 * healing / radius)
    floor = ~harmonic * draw.chance(0.3) * draw.uniform(0, 0.08) * draw.swell(z, 14)
    potential, g = mu * (shape + floor).clamp(max=5), mu.flatten()
    field = gpe.Field((1 - potential / mu).clamp(min=0).sqrt(), 1.0)
    field = gpe.cool(field, potential, 4.0, coupling=g, mu=g, dt=_DT)
    field = _excited(draw, field, potential, healing)
    damping = (draw.chance(0.55) * draw.log_uniform(0.002, 0.08)).flatten()
    parts, walls = [], functional.pad(~harmonic & (potential > 1.5 * mu), (_ROOM,) * 4)
    for index, hold in enumerate(_HOLDS):
        field = gpe.evolve(field, potential, hold, coupling=g, mu=g, damping=damping, dt=_DT)
        # Each half of the runs is released from two of its snapshots.
        flown, kept = (slice((index + other) % 2, None, 2) for other in (0, 1))
        trapped = functional.pad(field.psi[kept], (_ROOM,) * 4)
        parts.append(_measured(trapped, healing[kept], walls[kept], 9))
        psi, core = _released(
            field.psi[flown], potential[flown], harmonic[flown], healing[flown], radius[flown]
        )
        parts.append(_measured(psi, core, walls[flown], 15))
    return Gases(*(torch.cat(values) for values in zip(*parts, strict=True)))


def _excited(draw: Draw, field: gpe.Field, potential: Tensor, healing: Tensor) -> gpe.Field:
    """With vortices, and with sound: from rough cores, thermal, or strong enough to make more."""
    density, g = field.density, healing.flatten() ** -2
    clusters = draw.chance(0.25) * 2 * draw.swell(density, 8)
    odds = (density > draw.uniform(0.15, 0.6)) * clusters.exp()
    places, apart = draw.scattered(odds, _IMPRINTED, healing * draw.uniform(3, 9))
    room = density.sum((1, 2), keepdim=True) / (22 * healing**2)
    count = draw.chance(0.84) * room.clamp(2, _IMPRINTED) ** draw.uniform() ** 0.6
    positive = torch.where(draw.chance(0.3), (draw.uniform(0.6, 1.6)).clamp(max=1), 0.5)
    # A large net charge would throw the gas against its walls.
    count = torch.where(positive > 0.5, count.clamp(max=2.2 * room.sqrt()), count)
    signs = torch.where(torch.rand_like(places.real) < positive[:, 0], 1, -1)
    charges = signs * apart * (apart.cumsum(1) <= count[:, 0])
    cores = (healing * draw.chance(0.8) * draw.uniform(0.6, 1.8)).flatten()
    field = gpe.imprint(field, places - (_GRID - 1) / 2 * (1 + 1j), charges, healing=cores)
    cooling = (draw.chance(0.55) * draw.uniform(0.5, 7)).flatten()
    field = gpe.cool(field, potential, cooling, coupling=g, mu=g, dt=_DT)
    heat = draw.chance(0.35) * 2 * math.pi * healing**-2 * draw.log_uniform(0.0005, 0.012)
    field = gpe.add_phonons(field, temperature=heat.flatten() + 1e-9, coupling=g)
    length = healing * draw.log_uniform(1.2, 5)
    waves = torch.complex(draw.ripples(density, length), draw.ripples(density, length))
    strength = draw.chance(0.2) * draw.log_uniform(0.03, 1)
    psi = field.psi * (1 + strength * waves) / (1 + 2 * strength**2).sqrt()
    # Waves near the grid's limit are artefacts of the grid.
    k_x, k_y = field.wave_numbers
    return gpe.Field(fft.ifft2(fft.fft2(psi) * (-(((k_x**2 + k_y**2) / 5) ** 4)).exp()), 1.0)


def _released(
    psi: Tensor, potential: Tensor, harmonic: Tensor, healing: Tensor, radius: Tensor
) -> tuple[Tensor, Tensor]:
    """The field after flight, and the σ of its cores.

    Out of a harmonic trap, flight for tan(ωτ)/ω is a magnified hold for τ with the fading coupling.
    """
    draw, mu = Draw(len(psi), psi.device), healing**-2
    rate = (2 * mu).sqrt() / radius
    held = harmonic & draw.chance(0.6)
    angle, stiffness = held * draw.uniform(0.15, 1.1), draw.log_uniform(1.5, 15)
    field = gpe.Field(psi, 1.0)
    for share in torch.linspace(1 / 12, 11 / 12, 6).tolist():
        coupling = mu / (1 + (stiffness * (share * angle).tan()) ** 2).sqrt()
        field = gpe.evolve(
            field, potential, (angle / rate / 6).flatten(), coupling=coupling.flatten(), dt=_DT
        )
    time, axial = ~held * draw.log_uniform(0.7, 14) / mu, mu * draw.log_uniform(0.06, 3)
    field = gpe.fly(
        field, time.flatten(), coupling=mu.flatten(), axial=axial.flatten(), padding=_ROOM, steps=24
    )
    time, axial = time + angle / rate, torch.where(held, stiffness * rate, axial)
    free = time - (axial * time).asinh() / axial  # roughly, the time without the interaction
    return field.psi, (healing**2 + 0.5 * free).sqrt().clamp(max=3 * healing)


def _measured(
    psi: Tensor, core: Tensor, walls: Tensor, span: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The fields of `Gases`. The envelope fills holes under `span` across, except in `walls`."""

    def smoothed(values: Tensor) -> Tensor:
        for _ in range(2):
            values = functional.avg_pool2d(values, 3, 1, 1)
        return values

    def grown(values: Tensor) -> Tensor:
        values = functional.max_pool2d(values, (1, span), 1, (0, span // 2))
        return functional.max_pool2d(values, (span, 1), 1, (span // 2, 0))

    density = smoothed(gpe.Field(psi, 1.0).density)
    envelope = smoothed(torch.where(walls, density, -grown(-grown(density))))
    # The density that an atom sees is steadier than the highest ripple.
    peak = (envelope**4).sum((1, 2), keepdim=True) / (envelope**3).sum((1, 2), keepdim=True)
    envelope = envelope / peak
    lit = envelope > 0.1
    radius = torch.maximum(lit.any(1).sum(1), lit.any(2).sum(1))[:, None, None] / 2
    return psi / peak.sqrt(), envelope.clamp(max=1.1), radius, core


def refined(psi: Tensor) -> Tensor:
    """The Fourier series at twice as many points along each axis."""
    waves = fft.fftshift(fft.fft2(psi, norm="forward"), (1, 2))
    waves = fft.ifftshift(functional.pad(waves, (psi.shape[-1] // 2,) * 4), (1, 2))
    return torch.as_tensor(fft.ifft2(waves, norm="forward"))


def zeros(psi: Tensor, envelope: Tensor) -> tuple[Tensor, Tensor]:
    """The places of the vortices in the densest gas, on ψ's grid, and which of them are real."""
    phase = psi.angle() / (2 * math.pi)
    across, down = phase.diff(dim=2).round(), phase.diff(dim=1).round()
    winds = across.diff(dim=1) != down.diff(dim=2)
    density = functional.interpolate(envelope[:, None], scale_factor=2)[:, 0, :-1, :-1]
    score, index = (winds * density).flatten(1).topk(MOST_VORTICES)
    corner = torch.complex((index % winds.shape[2]).float(), (index // winds.shape[2]).float())
    a, b, c, d = (values_at(psi, corner + step) for step in (0, 1, 1j, 1 + 1j))
    # One of Newton's steps from the middle of the cell.
    mean, along_x, along_y = (a + b + c + d) / 4, (b - a + d - c) / 2, (c - a + d - b) / 2
    step = torch.stack([(mean.conj() * along_y).imag, (along_x.conj() * mean).imag])
    step = (step / (along_x.conj() * along_y).imag).nan_to_num().clamp(-0.5, 0.5)
    return corner + torch.complex(*(0.5 - step)), score > 0
