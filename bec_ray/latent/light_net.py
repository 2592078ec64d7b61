"""The light networks: a few thousand weights. Sequences are (pixels, shots, channels).

Neither knows where along the gas it is, and the decoder remembers too little to work out Q for
itself. The latent can therefore gain only from what holds for a whole shot or group.
"""

import numpy as np
import torch
from scipy.linalg import toeplitz
from torch import Tensor, nn
from torch.nn.functional import silu

from bec_ray.latent.layers import linear, with_past

MEMORY = 5  # increments that the decoder sees, beside the present phase
FEATURES = 16
BASIS = 24
HIDDEN = 32


def autocovariance(phase: np.ndarray) -> np.ndarray:
    """⟨Δφ_j Δφ_(j+d)⟩ for d = 0 … `MEMORY`, as (channels, d), of (shots, pixels, channels)."""
    steps = np.diff(phase.astype(float), axis=1)
    windows = np.lib.stride_tricks.sliding_window_view(steps, MEMORY + 1, axis=1)
    products = np.einsum("spci,spcj->cij", windows, windows) / np.prod(windows.shape[:2])
    return np.stack([np.diagonal(products, d, 1, 2).mean(axis=1) for d in range(MEMORY + 1)], 1)


class LightEncoder(nn.Module):
    """Functions of the phase, its slope and its curvature, averaged along the gas; then an MLP."""

    scales: Tensor

    def __init__(self, covariance: np.ndarray, latents: int) -> None:
        super().__init__()
        channels, variance = len(covariance), covariance[:, 0]
        scales = np.sqrt([variance, 2 * (variance - covariance[:, 1])]) + 1e-3
        self.register_buffer("scales", torch.tensor(scales, dtype=torch.float32), persistent=False)
        self.local = linear(4 * channels, FEATURES * channels)
        self.hidden = nn.Sequential(linear((FEATURES + 2) * channels, HIDDEN), nn.SiLU())
        self.last = linear(HIDDEN, 2 * latents)

    def forward(self, phase: Tensor) -> Tensor:
        steps = phase.diff(dim=0)
        bends = steps.diff(dim=0)
        slope = (torch.cat([steps[:1], steps]) + torch.cat([steps, steps[-1:]])) / 2
        curvature = torch.cat([bends[:1], bends, bends[-1:]])
        angle = torch.cat([phase.cos(), phase.sin()], dim=-1)
        shape = slope / self.scales[0], curvature / self.scales[1]
        local = self.local(torch.cat([angle, *shape], dim=-1)).relu()
        return 3 * torch.cat([angle.mean(0) - 0.3, local.mean(0) - 0.3], dim=-1)


class LightDecoder(nn.Module):
    """The best linear prediction of the next increment, and a correction to it.

    The correction, to the mean and to ln σ, is a sum of learnt functions of the present phase and
    the last five increments. An MLP of z gives their coefficients.
    """

    whitening: Tensor
    regression: Tensor
    deviation: Tensor

    def __init__(self, covariance: np.ndarray, latents: int) -> None:
        super().__init__()
        channels = len(covariance)
        inputs = (2 + MEMORY) * channels
        for name, value in _linear_prediction(covariance).items():
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32), persistent=False)
        self.local = nn.Parameter(torch.randn(inputs, BASIS * channels) / inputs**0.5)
        self.by_age = nn.Parameter(torch.zeros(MEMORY + 2, BASIS * channels))
        self.hidden = nn.Sequential(linear(latents, HIDDEN), nn.SiLU())
        self.coefficients = linear(HIDDEN, (inputs + BASIS * channels + 2) * 2 * channels)
        self.coefficients.weight.data *= 0.3

    def condition(self, z: Tensor, shots: int, pixels: int) -> Tensor:
        coefficients: Tensor = self.coefficients(self.hidden(z))
        return coefficients.view(len(z), -1, 2 * self.deviation.shape[1]) * 0.3

    def forward(
        self, previous: Tensor, condition: Tensor, start: int, past: dict[str, Tensor]
    ) -> Tensor:
        pixels, shots, channels = previous.shape
        # How many earlier pixels are known: 0 for the first, whose phase is drawn outright.
        age = torch.arange(start, start + pixels, device=previous.device).clamp(max=MEMORY + 1)
        known = (age[:, None] > torch.arange(MEMORY + 1, device=age.device)).float()
        steps = with_past(previous, past, "phase", MEMORY).diff(dim=0).transpose(0, 1)
        recent = steps.unfold(1, MEMORY, 1).reshape(shots, pixels, -1) @ self.whitening
        recent = recent * known[:, 1:].repeat(1, channels)
        present = previous.transpose(0, 1)
        angle = torch.cat([present.cos(), present.sin()], dim=-1) * known[:, :1]
        inputs = torch.cat([angle, recent], dim=-1)
        basis = silu(inputs @ self.local + self.by_age[age])
        first = torch.stack([1 - known[:, 0], known[:, 0]], dim=-1).expand(shots, -1, -1)
        terms = torch.cat([inputs, first, basis], dim=-1)
        change = terms.view(len(condition), -1, terms.shape[-1]) @ condition
        shift, log_factor = change.view(shots, pixels, -1).chunk(2, dim=-1)
        deviation = self.deviation[age]
        mean = recent @ self.regression + deviation * shift
        return torch.cat([mean, deviation.log() + log_factor], dim=-1).transpose(0, 1)


def _linear_prediction(covariance: np.ndarray) -> dict[str, np.ndarray]:
    """Gram–Schmidt on the increments, newest first, so that a short history just drops terms."""
    channels = len(covariance)
    whitening = np.zeros((channels, MEMORY, channels, MEMORY))
    regression = np.zeros((channels, MEMORY, channels))
    deviation = np.ones((MEMORY + 2, channels))
    for channel, lags in enumerate(covariance):
        lags = lags + np.eye(MEMORY + 1)[0] * (1e-3 * lags[0] + 1e-8)  # for noiseless data
        inverse = np.linalg.inv(np.linalg.cholesky(toeplitz(lags[:-1])))
        weights = inverse @ lags[1:]
        whitening[channel, :, channel] = inverse.T[::-1]
        regression[channel, :, channel] = weights
        left = lags[0] - np.cumsum(np.r_[0, weights**2])
        deviation[1:, channel] = np.sqrt(np.maximum(left, 1e-3 * lags[0]))
    return {
        "whitening": whitening.reshape(channels * MEMORY, -1),
        "regression": regression.reshape(-1, channels),
        "deviation": deviation,
    }
