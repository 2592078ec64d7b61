"""Scenes in torch, many at once for training, and the random numbers that they are drawn from."""

import math
from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor

from bec_ray.imaging.artefacts import log_uniform, swell, uniform

MOST_VORTICES = 400
FAINTEST = 0.04  # of the peak density; in thinner gas the phase winds at random


@dataclass(frozen=True, eq=False)
class SceneBatch:
    """Images with their truth. Lengths are in pixels, and places are column + i row.

    Attributes:
        image: (scenes, rows, columns): the density, with a peak near 1, or a camera's shot of it.
        envelope: the density that there would be without cores, sound or a camera.
        places: complex (scenes, MOST_VORTICES). Those that are `present` are the vortices.
        width, depth: (scenes, 1, 1): a typical core's σ, and the share of the envelope that it
            removes, after the `blur`. A cloud without cores has them too, as if it had one.
        blur: σ of the optics that are to image the gas.
    """

    image: Tensor
    envelope: Tensor
    places: Tensor
    present: Tensor
    width: Tensor
    depth: Tensor
    blur: Tensor

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        return cls(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(cls)))


@dataclass(frozen=True)
class Draw:
    """Random numbers from torch's generator: one for each of `count` scenes, as (count, 1, 1)."""

    count: int
    device: torch.device

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Tensor:
        return uniform(self.count, low, high, self.device)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return log_uniform(self.count, low, high, self.device)

    def chance(self, probability: float) -> Tensor:
        return self.uniform() < probability

    def turn(self) -> Tensor:
        """exp(iθ), for any angle θ."""
        return (1j * self.uniform(0, 2 * math.pi)).exp()

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.count, *shape, device=self.device)

    def swell(self, like: Tensor, knots: int) -> Tensor:
        return swell(self.count, (like.shape[-2], like.shape[-1]), knots, self.device)

    def ripples(self, like: Tensor, length: Tensor) -> Tensor:
        """Gaussian noise of unit variance: smooth over `length`, or waves with k near 1/length."""
        rows, columns = like.shape[-2:]
        k_y = torch.fft.fftfreq(rows, device=self.device)[:, None]
        k = 2 * math.pi * torch.hypot(k_y, torch.fft.rfftfreq(columns, device=self.device))
        middle = self.chance(0.5) * self.uniform(0.5, 1.5)
        spread = torch.where(middle > 0, self.uniform(0.15, 0.6), 1)
        gain = (-0.5 * (((k * length - middle) / spread) ** 2).clamp(max=60)).exp()
        waves = torch.fft.irfft2(
            torch.fft.rfft2(self.normal(rows, columns)) * gain, (rows, columns)
        )
        return waves / waves.std((1, 2), keepdim=True).clamp(min=1e-20)

    def scattered(self, odds: Tensor, most: int, apart: Tensor) -> tuple[Tensor, Tensor]:
        """Places on a grid in proportion to its `odds`, and which are `apart` from earlier ones."""
        total = (odds + 1e-12).flatten(1).cumsum(1)
        share = torch.rand(self.count, most, device=self.device)
        index = torch.searchsorted(total, share * total[:, -1:])
        shift = torch.rand(2, self.count, most, device=self.device) - 0.5
        places = torch.complex(index % odds.shape[2] + shift[0], index // odds.shape[2] + shift[1])
        crowded = ((places[..., None] - places[:, None]).abs() < apart).tril(-1).any(2)
        return places, ~crowded


def bells(places: Tensor, widths: Tensor, heights: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Σ height exp(−|z − place|²/2 width²) on the axes x and y, for (scenes, bells) of each."""
    across, down = (
        (-0.5 * ((axis - centre[..., None]) / widths[..., None]) ** 2).clamp(min=-40).exp()
        for axis, centre in ((x, places.real), (y, places.imag))
    )
    return (down * heights[..., None]).mT @ across


def values_at(images: Tensor, places: Tensor) -> Tensor:
    """The nearest pixel of each image at its complex (scenes, places), and 0 beyond the frame."""
    rows, columns = images.shape[1:]
    x, y = places.real.round().long(), places.imag.round().long()
    inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
    return images.flatten(1).gather(1, (x + columns * y) * inside) * inside
