"""The networks of the paper's Table 1. Sequences are (pixels, shots, channels)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from bec_ray.latent.layers import Convolution, Dense, linear, pool, with_past

WIDTH = 16
POOLED = 16
CONDITIONS = 6
DILATIONS = (1, 2, 4)


class PaperEncoder(nn.Module):
    """Four convolutions, and average and maximum pooling to 512 features; then an MLP."""

    def __init__(self, channels: int, latents: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            *(Convolution(n, WIDTH, 3, relu=True) for n in (channels, WIDTH, WIDTH, WIDTH))
        )
        self.hidden = _perceptron(2 * POOLED * WIDTH, 200, 100)
        self.last = linear(100, 2 * latents)

    def forward(self, phase: Tensor) -> Tensor:
        return pool(self.convolutions(_wrap(phase)), POOLED).transpose(0, 1).flatten(1)


class PaperDecoder(nn.Module):
    """An MLP and transposed convolutions spread z along the gas, to condition a WaveNet.

    A causal convolution of width 2 and three gated layers of width 4 see 23 earlier pixels.
    """

    def __init__(self, channels: int, latents: int) -> None:
        super().__init__()
        self.hidden = _perceptron(latents, 100, 200, 2 * POOLED * WIDTH)
        self.upsampling = nn.Sequential(
            *(
                Convolution(WIDTH, n, 3, transposed=True, relu=True)
                for n in (WIDTH, WIDTH, WIDTH, CONDITIONS)
            )
        )
        self.first = Convolution(channels, WIDTH, 2)
        self.gated = nn.ModuleList(_Gated(dilation) for dilation in DILATIONS)
        self.residual = nn.ModuleList(Dense(WIDTH, WIDTH) for _ in DILATIONS[1:])
        self.skip = Dense(len(DILATIONS) * WIDTH, WIDTH, relu=True)  # the sum of one for each layer
        last = linear(WIDTH, 2 * channels)
        last.weight.data *= 0.01  # its fan-out of 2 would start ln σ tens of units wrong
        self.output = nn.Sequential(Dense(WIDTH, WIDTH, relu=True), last)

    def condition(self, z: Tensor, shots: int, pixels: int) -> Tensor:
        coarse = self.hidden(z).view(len(z), 2 * POOLED, WIDTH).transpose(0, 1)
        nearest = torch.arange(pixels - 8, device=z.device) * 2 * POOLED // (pixels - 8)
        fine: Tensor = self.upsampling(coarse.contiguous().index_select(0, nearest))
        return fine.repeat_interleave(shots, dim=1) if shots > 1 else fine

    def forward(
        self, previous: Tensor, condition: Tensor, start: int, past: dict[str, Tensor]
    ) -> Tensor:
        condition = condition[start : start + len(previous)]
        x = self.first(with_past(_wrap(previous), past, "first", self.first.reach))
        outputs = []
        for n, layer in enumerate(self.gated):
            outputs.append(layer(with_past(x, past, f"gated {n}", 3 * DILATIONS[n]), condition))
            if n < len(self.residual):
                x = x + self.residual[n](outputs[-1])
        result: Tensor = self.output(self.skip(torch.cat(outputs, dim=-1)))
        return result


class _Gated(nn.Module):
    """a · sigmoid(b), where each is a dilated convolution plus a linear map of the condition."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        # Two layers of 16 channels, not one of 32, so that each half is contiguous.
        self.halves = nn.ModuleList(Convolution(WIDTH, WIDTH, 4, dilation) for _ in range(2))
        self.conditioning = nn.Parameter(torch.randn(2, CONDITIONS, WIDTH) / math.sqrt(WIDTH))
        for weight in (half.get_parameter("weight") for half in self.halves):
            weight.data /= math.sqrt(2)  # the fan-out of the two together

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        value, gate = (
            torch.addmm(half(x).flatten(0, 1), condition.flatten(0, 1), weight)
            for half, weight in zip(self.halves, self.conditioning, strict=True)
        )
        return (value * gate.sigmoid_()).unflatten(0, condition.shape[:2])


def _perceptron(*sizes: int) -> nn.Sequential:
    return nn.Sequential(*(Dense(*pair, relu=True) for pair in pairwise(sizes)))


def _wrap(phase: Tensor) -> Tensor:
    return torch.remainder(phase + math.pi, 2 * math.pi) - math.pi
