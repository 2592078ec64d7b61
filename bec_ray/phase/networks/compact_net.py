"""One small U-Net that predicts every map, built to learn as much as possible per operation."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pixel_shuffle, silu

from bec_ray.phase.networks.features import PHYSICAL_INPUTS, physical_inputs
from bec_ray.phase.networks.labels import PRODUCTS

_MAPS = {"magnitude": 2, "vortex": 1, "log_magnitude": 2, "border": 2, "product": len(PRODUCTS)}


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
