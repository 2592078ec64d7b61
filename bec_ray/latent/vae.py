"""The VAE: an encoder whose features are pooled over a group, and an autoregressive decoder.

Phases are unwrapped radians of shape (groups, shots, pixels, channels). The shots of a group
share one latent z, and a single shot is a group of one.
"""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from bec_ray.latent.light_net import LightDecoder, LightEncoder
from bec_ray.latent.paper_net import PaperDecoder, PaperEncoder

KIND = "sine_gordon_vae"
Family = Literal["light", "paper"]
_MOMENTUM = 0.02


class VAE(nn.Module):
    """`covariance` is `light_net.autocovariance` of the training data: (channels, lags)."""

    kl: Tensor  # each neuron's KL term, over the last batches of training
    correlation: Tensor  # and the correlation of its mean with ⟨cos φ⟩

    def __init__(self, family: Family, latents: int, covariance: np.ndarray) -> None:
        super().__init__()
        self.channels, self.latents = len(covariance), latents
        for name in ("kl", "correlation"):
            self.register_buffer(name, torch.zeros(latents))
        self.encoder: LightEncoder | PaperEncoder
        self.decoder: LightDecoder | PaperDecoder
        if family == "light":
            self.encoder = LightEncoder(covariance, latents)
            self.decoder = LightDecoder(covariance, latents)
        else:
            self.encoder = PaperEncoder(self.channels, latents)
            self.decoder = PaperDecoder(self.channels, latents)
        self.encoder.last.weight.data[latents:] = 0  # every ln σ² starts at zero
        self.encoder.last.weight.data *= 0.3 if family == "light" else 1

    def features(self, phase: Tensor) -> Tensor:
        """Of each of (shots, pixels, channels), before a group is pooled."""
        features: Tensor = self.encoder(phase.transpose(0, 1).contiguous())
        return features

    def posterior(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and ln σ² of q(z | group), each (groups, latents), from its mean features."""
        mean, log_variance = self.encoder.last(self.encoder.hidden(pooled)).chunk(2, dim=-1)
        return mean, log_variance.clamp(-12, 6)

    def encode(self, phase: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(phase.flatten(0, 1))
        return self.posterior(features.unflatten(0, phase.shape[:2]).mean(1))

    def predict(self, phase: Tensor, z: Tensor) -> Tensor:
        """The decoder's two numbers for each pixel, given z and the pixels before it.

        They are (pixels, groups × shots, 2 × channels): the mean and ln σ of the increment. Pixel
        0 has no increment, so its numbers a and b describe the phase itself, by the von Mises
        distribution ∝ exp(a sin φ + sinh b cos φ).
        """
        along = phase.flatten(0, 1).transpose(0, 1)
        previous = torch.cat([torch.zeros_like(along[:1]), along[:-1]])
        condition = self.decoder.condition(z, phase.shape[1], len(along))
        output: Tensor = self.decoder(previous, condition, 0, {})
        return output

    def log_likelihood(self, phase: Tensor, z: Tensor) -> Tensor:
        """ln p(φ | z) of each shot, in nats: (groups, shots)."""
        mean, log_sigma = _split(self.predict(phase, z))
        along = phase.flatten(0, 1).transpose(0, 1).contiguous()
        scaled = (along.diff(dim=0) - mean[1:]) * torch.exp(-log_sigma[1:])
        steps = scaled.square() / 2 + log_sigma[1:]
        sine, cosine, concentration = _von_mises(mean[0], log_sigma[0])
        first = concentration + torch.special.i0e(concentration).log()
        first = first - sine * along[0].sin() - cosine * along[0].cos()
        constant = (len(along) + 1) / 2 * math.log(2 * math.pi)
        return -(steps.sum(0) + first + constant).sum(-1).view(phase.shape[:2])

    @torch.no_grad()
    def generate(self, z: Tensor, pixels: int, rng: np.random.Generator) -> Tensor:
        """One shot (pixels, channels) for each z. Each layer keeps its past, so a pixel is O(1)."""
        condition, past = self.decoder.condition(z, 1, pixels), dict[str, Tensor]()
        noise = torch.from_numpy(rng.standard_normal((pixels, len(z), self.channels), np.float32))
        phase = [torch.zeros(1, len(z), self.channels)]
        for pixel in range(pixels):
            mean, log_sigma = _split(self.decoder(phase[-1], condition, pixel, past))
            if pixel == 0:
                sine, cosine, concentration = _von_mises(mean, log_sigma)
                start = rng.vonmises(torch.atan2(sine, cosine).numpy(), concentration.numpy())
                phase.append(torch.from_numpy(start).float())
            else:
                phase.append(phase[-1] + mean + log_sigma.exp() * noise[pixel])
        return torch.cat(phase[1:]).transpose(0, 1)

    @torch.no_grad()
    def track_neurons(self, phase: Tensor, mean: Tensor, kl: Tensor) -> None:
        """Update the running averages that say which neurons are active, and their signs."""
        coherence = phase.cos().flatten(1).mean(1)
        correlation = nn.functional.cosine_similarity(
            mean - mean.mean(0), (coherence - coherence.mean())[:, None], dim=0
        )
        self.kl.lerp_(kl, _MOMENTUM)
        self.correlation.lerp_(correlation, _MOMENTUM)


def _split(output: Tensor) -> tuple[Tensor, Tensor]:
    mean, log_sigma = output.chunk(2, dim=-1)
    return mean.contiguous(), log_sigma.contiguous().clamp(-7, 7)


def _von_mises(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The weights of sin φ and cos φ, and their length. A uniform phase is a = b = 0."""
    cosine = b.sinh()
    return a, cosine, (a.square() + cosine.square() + 1e-12).sqrt()
