"""The compact network, the paper's four U-Nets (Appendix B), and their inputs, each of order 1.

A window is a dict of tensors: "density" (batch, size + 2 MARGIN, the same) with no background,
"potential" of the same shape, and, each (batch,), the cloud's "background" and "radius" and the
density's root mean square "error".
"""

from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, max_pool2d, pixel_shuffle, silu

from bec_ray.phase.networks.cores import BAND, fit_taps
from bec_ray.phase.networks.labels import MARGIN, PRODUCTS, inner

_FLOOR = 1e-4  # of ρ₀; keeps logarithms and ratios finite at a core
_DEPTHS = (1.5, 3.0, 4.5)  # pixels along the imaginary axis
_SUBPIXELS = 8  # along each axis, in the search for a cell's least density
PHYSICAL_INPUTS = 11 + 6 * len(_DEPTHS)
_MAPS = {"magnitude": 2, "vortex": 1, "log_magnitude": 2, "border": 2, "product": len(PRODUCTS)}


def paper_inputs(
    density: Tensor, potential: Tensor, floor: Tensor | float = _FLOOR
) -> list[Tensor]:
    """The density, its logarithm and the potential."""
    density = inner(density).clamp(min=0)
    return [density - 1, (density + floor).log() / 2 + 0.5, inner(potential) / 10 - 1]


def physical_inputs(window: dict[str, Tensor]) -> Tensor:
    """The paper's three inputs, and what a small network would be slow to work out from them.

    With A = √ρ, the ratio ∂ᵢ∂ⱼA / A approaches ∂ᵢφ ∂ⱼφ wherever the density dips. And along a
    line, ∂ₓφ = Σ ±η / ((x − ξ)² + η²) over the zeros ξ ± iη of the density's analytic
    continuation, so the modulus and phase of ρ(x + iη, y) and ρ(x, y + iη) show the features
    whose signs are to be compared. Last, the least density between each 2 × 2 pixels tells a core
    from a deep dip.
    """
    density = window["density"]
    filters, shifts = _filters(density.shape[-1], density.device)
    along_x = density[:, None, MARGIN:-MARGIN] @ filters.mT
    along_y = filters @ density[:, None, :, MARGIN:-MARGIN]
    mixed = filters[0] @ density @ filters[0].mT
    error = window["error"][:, None, None]
    floor = _FLOOR + error / 2
    floored = inner(density).clamp(min=0) + floor
    slope_x, slope_y = along_x[:, 0] / (2 * floored), along_y[:, 0] / (2 * floored)
    ratios = [
        4 * slope_x,
        4 * slope_y,
        12 * (along_x[:, 1] / (2 * floored) - slope_x**2),
        12 * (along_y[:, 1] / (2 * floored) - slope_y**2),
        16 * (mixed / (2 * floored) - slope_x * slope_y),
    ]
    size = (window["radius"][:, None, None] - 4.8).expand_as(floored)
    doubt = ((floor / _FLOOR).log() / 3).expand_as(floored)
    least = (_least(density, shifts).clamp(min=0) + floor / 10).log() / 2 + 1
    plain = [*paper_inputs(density, window["potential"], floor), size, doubt, least]
    plain += [ratio.sign() * ratio.abs().log1p() for ratio in ratios]
    real, imaginary = (torch.cat([along_x[:, i::2], along_y[:, i::2]], dim=1) for i in (2, 3))
    modulus = (real**2 + imaginary**2 + floor[:, None] ** 2).sqrt()
    growth = (modulus / floored[:, None]).log() / 2 - 0.5
    return torch.cat([torch.stack(plain, dim=1), growth, real / modulus, imaginary / modulus], 1)


def _least(density: Tensor, shifts: Tensor) -> Tensor:
    """The least density on a finer grid within each cell."""
    rows = (shifts @ density[:, None]).flatten(1, 2)
    least = reduce(torch.minimum, (rows @ shift.mT for shift in shifts))
    return least.unflatten(1, (len(shifts), -1)).amin(1)


@lru_cache(maxsize=8)
def _filters(length: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Banded matrices (filters, length − 2 MARGIN, length), fitted to responses in the band.

    The first set gives ρ′ and ρ″, then the real and imaginary part of ρ at each depth. The second
    shifts ρ by parts of a pixel. As matrices they keep full float32 on a GPU, where a convolution
    would round to fewer bits.
    """
    k = BAND
    responses = [1j * k, -(k**2)]
    for depth in _DEPTHS:
        responses += [np.cosh(k * depth), 1j * np.sinh(k * depth)]
    responses += [np.exp(1j * k * (i + 0.5) / _SUBPIXELS) for i in range(_SUBPIXELS)]
    taps = fit_taps(responses, np.arange(-MARGIN, MARGIN + 1), 1e-8)
    bands = np.array([np.eye(length - 2 * MARGIN, length, i) for i in range(2 * MARGIN + 1)])
    matrices = torch.tensor(np.tensordot(taps, bands, 1), dtype=torch.float32, device=device)
    return matrices[:-_SUBPIXELS], matrices[-_SUBPIXELS:]


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        self.second.weight.data *= 0.3

    def forward(self, x: Tensor) -> Tensor:
        # Normalised pixel by pixel, so that a window's answer does not depend on its size.
        even = layer_norm(x.movedim(1, -1), x.shape[1:2]).movedim(-1, 1)
        change: Tensor = self.second(silu(self.first(even)))
        return x + change


def _blocks(width: int, count: int) -> list[nn.Module]:
    return [_Residual(width) for _ in range(count)]


class CompactNet(nn.Module):
    """Residual blocks at 1/2, 1/4 and 1/8 of the resolution, and back at 1/4 and 1/2.

    This one small U-Net predicts every map, and is built to learn the most per operation.
    `widths` and `blocks` give the channels and the number of blocks of those five stages. Nothing
    runs at full resolution: 2 × 2 pixels are folded into channels, and unfolded at the end.
    """

    def __init__(self, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__()
        before = (PHYSICAL_INPUTS, *widths)
        self.encode = nn.ModuleList(
            nn.Sequential(nn.Conv2d(before[i], widths[i], 2, 2), *_blocks(widths[i], blocks[i]))
            for i in range(3)
        )
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(before[i], widths[i], 2, 2) for i in (3, 4))
        self.skip = nn.ModuleList(nn.Conv2d(widths[4 - i], widths[i], 1) for i in (3, 4))
        self.decode = nn.ModuleList(nn.Sequential(*_blocks(widths[i], blocks[i])) for i in (3, 4))
        self.head = nn.Conv2d(widths[4], 4 * sum(_MAPS.values()), 1)

    def forward(self, window: dict[str, Tensor]) -> dict[str, Tensor]:
        with torch.autocast(window["density"].device.type, enabled=False):
            x = physical_inputs(window).contiguous(memory_format=torch.channels_last)
        skips = []
        for encode in self.encode:
            skips.append(x)
            x = encode(x)
        for enlarge, skip, decode in zip(self.enlarge, self.skip, self.decode, strict=True):
            x = decode(enlarge(x) + skip(skips.pop()))
        output = pixel_shuffle(self.head(x).contiguous(), 2)
        maps = dict(zip(_MAPS, output.split(list(_MAPS.values()), dim=1), strict=True))
        # Each map starts near its label's mean, and moves at a rate that suits its range.
        return maps | {
            "magnitude": maps["magnitude"] / 2 + 0.2,
            "vortex": 3 * maps["vortex"] - 4,
            "product": 2 * maps["product"],
        }


def _convolutions(before: int, after: int) -> nn.Sequential:
    first, second = nn.Conv2d(before, after, 3, padding=1), nn.Conv2d(after, after, 3, padding=1)
    for layer in (first, second):
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Ronneberger's U-Net, padded to keep its size: two convolutions for each of `widths`."""

    def __init__(self, inputs: int, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        rising = list(pairwise(reversed(widths)))
        self.encode = nn.ModuleList(_convolutions(*pair) for pair in pairwise([inputs, *widths]))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, stride=2) for a, b in rising)
        self.decode = nn.ModuleList(_convolutions(2 * b, b) for _, b in rising)
        self.head = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for encode in self.encode:
            skips.append(encode(max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for enlarge, decode in zip(self.enlarge, self.decode, strict=True):
            x = decode(torch.cat([skips.pop(), enlarge(x)], dim=1))
        return self.head(x)


class PaperNets(nn.Module):
    """A net for magnitudes, one for vortices, and two in a chain for borders.

    They share no weight, so one step on the sum of their losses is a step on each.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.magnitude = UNet(3, widths, 2)
        self.vortex = UNet(3, widths, 1)
        self.log_magnitude = UNet(3, widths, 2)
        self.border = UNet(2, widths, 2)

    def forward(self, window: dict[str, Tensor]) -> dict[str, Tensor]:
        """They see the image with its background, and so must learn to prepare past it."""
        image = window["density"] + window["background"][:, None, None]
        inputs = torch.stack(paper_inputs(image, window["potential"]), dim=1)
        log_magnitude = self.log_magnitude(inputs)
        return {
            "magnitude": self.magnitude(inputs),
            "vortex": self.vortex(inputs),
            "log_magnitude": log_magnitude,
            "border": self.border(log_magnitude),
        }
