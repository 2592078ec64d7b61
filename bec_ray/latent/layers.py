"""Convolutions and pooling along the first axis of (pixels, shots, channels).

A whole batch in that layout is one channels-last image, whose rows are pixels and whose columns
are shots. oneDNN convolves it in place, where `torch.nn.Conv1d` would reorder every layer's data.
"""

import math

import torch
from torch import Tensor, nn


class Convolution(nn.Module):
    """Conv1d, or ConvTranspose1d, without padding, and with Kaiming's fan-out weights."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        taps: int,
        dilation: int = 1,
        *,
        transposed: bool = False,
        relu: bool = False,
    ) -> None:
        super().__init__()
        self.dilation, self.reach, self.relu = dilation, (taps - 1) * dilation, relu
        # At stride 1, a transposed convolution is a plain one with full padding.
        self.padding = self.reach if transposed else 0
        deviation = math.sqrt(2 / (taps * outputs))
        self.weight = nn.Parameter(deviation * torch.randn(outputs, inputs, taps))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        image = x.contiguous()[None].permute(0, 3, 1, 2)
        kernel = self.weight[..., None].contiguous(memory_format=torch.channels_last)
        y = torch.conv2d(image, kernel, self.bias, 1, (self.padding, 0), (self.dilation, 1))
        return (y.relu_() if self.relu else y).squeeze(0).permute(1, 2, 0)


class Dense(Convolution):
    """A dense layer on the last axis, as a convolution of width 1."""

    def __init__(self, inputs: int, outputs: int, *, relu: bool = False) -> None:
        # A dilation changes nothing at width 1, but makes torch choose oneDNN.
        super().__init__(inputs, outputs, 1, 2, relu=relu)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.reshape(1, -1, x.shape[-1])).view(*x.shape[:-1], -1)


def linear(inputs: int, outputs: int) -> nn.Linear:
    """A dense layer with Kaiming's fan-out weights and no starting bias."""
    layer = nn.Linear(inputs, outputs)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    nn.init.zeros_(layer.bias)
    return layer


def pool(x: Tensor, size: int) -> Tensor:
    """Adaptive average pooling to `size` pixels, then adaptive maximum pooling: 2 × `size`."""
    # Seen as a channels-last image, the pooling vectorises over shots and channels.
    image = x.reshape(1, len(x), 1, -1).permute(0, 3, 1, 2)
    pooled = (
        nn.functional.adaptive_avg_pool2d(image, (size, 1)),
        nn.functional.adaptive_max_pool2d(image, (size, 1)),
    )
    return torch.cat([p.permute(0, 2, 3, 1).reshape(size, *x.shape[1:]) for p in pooled])


def with_past(x: Tensor, past: dict[str, Tensor], key: str, reach: int) -> Tensor:
    """`x` behind the `reach` pixels that came before it, which start as zeros.

    `past[key]` remembers them, so a causal layer gives the same answer on a whole shot as on one
    pixel after another.
    """
    joined = torch.cat([past[key] if key in past else x.new_zeros(reach, *x.shape[1:]), x])
    past[key] = joined[len(x) :]
    return joined
