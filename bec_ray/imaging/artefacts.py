"""Random flaws of a real frame: probe fringes, dust and dead pixels.

Each function draws `count` frames of `shape` from torch's generator. Lengths are in pixels.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

_PATTERNS, _GRAINS = 3, 4


def uniform(count: int, low: float, high: float, device: torch.device) -> Tensor:
    """One value for each frame, as (count, 1, 1)."""
    return torch.empty(count, 1, 1, device=device).uniform_(low, high)


def log_uniform(count: int, low: float, high: float, device: torch.device) -> Tensor:
    return uniform(count, math.log(low), math.log(high), device).exp()


def swell(count: int, shape: tuple[int, int], knots: int, device: torch.device) -> Tensor:
    """A smooth random surface of about unit variance, through `knots` values along each axis."""
    down, across = (
        functional.normalize(
            torch.exp(-(((torch.linspace(0, knots - 1, length, device=device)[:, None]
            - torch.arange(knots, device=device)) / 1.1) ** 2)), dim=1)
        for length in shape
    )  # fmt: skip
    return down @ torch.randn(count, knots, knots, device=device) @ across.T


def fringes(count: int, shape: tuple[int, int], device: torch.device) -> Tensor:
    """One to three wavy patterns with periods of 2.2 to 50, of about unit variance together."""
    y, x = (torch.arange(length, device=device) for length in shape)
    shares = torch.rand(_PATTERNS, count, 1, 1, device=device) ** 2
    total = torch.zeros(count, *shape, device=device)
    for share in shares / shares.norm(dim=0):
        k = 2 * math.pi / (2.2 * 23 ** (uniform(count, 0, 1, device) ** 1.3))
        angle, wavy = uniform(count, 0, 2 * math.pi, device), uniform(count, 0, 1, device) ** 2
        bend, patches = swell(2 * count, shape, 6, device).chunk(2)
        phase = k * angle.cos() * x + (k * angle.sin() * y[:, None] + 99 * angle)
        strength = math.sqrt(2) * share * (1 + wavy * patches) / (1 + wavy**2).sqrt()
        total = total + strength * torch.addcmul(phase, 4 * wavy, bend).cos()
    return total


def dust(count: int, shape: tuple[int, int], device: torch.device) -> Tensor:
    """Fresnel rings, cos(r²/a² + φ), around a few grains. The strongest has the height 1."""
    y, x = (torch.arange(length, device=device) for length in shape)
    total = torch.zeros(count, *shape, device=device)
    for grain in range(_GRAINS):
        size = log_uniform(count, 1.5, 14, device)
        across, down = (
            ((at - uniform(count, 0, len(at), device)) / size) ** 2 for at in (x, y[:, None])
        )
        squared = across + down
        # Rings end where they become finer than the pixels or than the lens resolves.
        fading = (-squared / (size * uniform(count, 0.7, 1.5, device)) ** 2).exp()
        height = uniform(count, 0, 1, device) ** grain * fading * (1 + squared / 3).rsqrt()
        total = total + height * (squared + uniform(count, 0, 2 * math.pi, device)).cos()
    return total


def dead_pixels(
    count: int, shape: tuple[int, int], share: Tensor | float, device: torch.device
) -> Tensor:
    """Where they are. About half of them lie in blocks of up to 4 × 4."""
    draws = torch.rand(count, *shape, device=device)
    sides = torch.randint(1, 5, (2, count, 1, 1), device=device)
    blocks = draws > 1 - share / (2 * sides.prod(dim=0))
    for axis, side in zip((1, 2), sides, strict=True):
        corners = blocks
        for shift in (1, 2, 3):
            blocks = blocks | (corners.roll(shift, axis) & (shift < side))
    return blocks | (draws < share / 2)
