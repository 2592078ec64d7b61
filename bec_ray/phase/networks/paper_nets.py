"""The paper's four U-Nets (Appendix B)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from bec_ray.phase.networks.features import paper_inputs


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
        output: Tensor = self.head(x)
        return output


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
        """They see the image with its background, and so must learn to look past it."""
        image = window["density"] + window["background"][:, None, None]
        inputs = torch.stack(paper_inputs(image, window["potential"]), dim=1)
        log_magnitude = self.log_magnitude(inputs)
        return {
            "magnitude": self.magnitude(inputs),
            "vortex": self.vortex(inputs),
            "log_magnitude": log_magnitude,
            "border": self.border(log_magnitude),
        }
