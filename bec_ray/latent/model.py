"""A trained VAE, with its neurons in order and their signs fixed."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bec_ray.core.errors import InputError, check_integer
from bec_ray.latent.config import VaeConfig
from bec_ray.latent.shots import MAX_PIXELS, MIN_PIXELS, check_imaging, check_length
from bec_ray.latent.vae import KIND, VAE
from bec_ray.sine_gordon.phases import centre_branch, real_array
from bec_ray.sine_gordon.sampler import check_request
from bec_ray.training.weights import Stored, load_network

ACTIVE_NATS = 0.05  # a neuron is active if its mean KL term is above this
SHIPPED = ("single", "grouped")
_PIXEL_TOLERANCE, _BLUR_TOLERANCE = 0.05, 0.1
_CHUNK = 1024  # shots of 35 pixels at a time, which stay in cache


@dataclass(frozen=True, eq=False, repr=False)
class LatentModel:
    """Active neurons come first, led by the one that follows ⟨cos φ⟩ most closely.

    Each is signed to fall as the coherence rises.
    """

    network: VAE
    config: VaeConfig
    phases: dict[str, Any]  # what it was trained on: pixels, pixel_um, psf_um, shots, simulated
    name: str

    @property
    def active(self) -> int:
        """The number of active neurons at the end of training."""
        return int((self.network.kl > ACTIVE_NATS).sum())

    def __repr__(self) -> str:
        return f"<LatentModel {self.name}: {self.active} of {self.config.latents} neurons active>"

    @cached_property
    def _axes(self) -> torch.Tensor:
        """The signed permutation from the network's neurons to ours."""
        kl, correlation = self.network.kl, self.network.correlation
        order = torch.where(kl > ACTIVE_NATS, 1 + correlation.abs(), kl).argsort(descending=True)
        return torch.diag(torch.where(correlation > 0, -1.0, 1.0))[:, order]

    def mismatch(self, pixels: int, pixel_um: float, psf_um: float | None) -> str | None:
        """How the training's shots differ from these, if so much that the latent would mislead."""
        check_length(pixels)
        own_pixels, own_um, own_psf = (self.phases[key] for key in ("pixels", "pixel_um", "psf_um"))
        # A model of phases with no stated blur can hold new ones to nothing.
        pixel_um, psf_um = check_imaging(pixel_um, 0.0 if own_psf is None else psf_um)
        if not math.isclose(pixel_um, own_um, rel_tol=_PIXEL_TOLERANCE):
            return f"pixels of {own_um:g} µm, not {pixel_um:g}"
        if own_psf is not None and abs(psf_um - own_psf) > _BLUR_TOLERANCE * max(own_psf, own_um):
            return f"a blur of {own_psf:g} µm, not {psf_um:g}"
        if self.config.family == "paper" and pixels != own_pixels:
            return f"shots of {own_pixels} pixels, not {pixels}"
        return None

    def check(self, pixels: int, pixel_um: float, psf_um: float | None) -> None:
        if differs := self.mismatch(pixels, pixel_um, psf_um):
            raise InputError(
                f"The model {self.name} was trained on {differs}. Train one on your shots with "
                "`bec-ray train vae`, or let `bec-ray encode` make one, by naming no model."
            )

    @torch.no_grad()
    def posterior(
        self, phase: np.ndarray, group: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and σ of every neuron, (groups, latents), of float32 (shots, pixels, channels).

        `group` numbers each shot's group from 0, with no number skipped. By default each is alone.
        """
        parts = torch.from_numpy(phase).split(_CHUNK * 35 // phase.shape[1])
        features = torch.cat([self.network.features(part) for part in parts])
        if group is not None:
            index = torch.from_numpy(group)
            sums = features.new_zeros(int(group.max()) + 1, features.shape[1])
            features = sums.index_add_(0, index, features) / index.bincount()[:, None]
        mean, log_variance = self.network.posterior(features)
        return (mean @ self._axes).numpy(), (log_variance @ self._axes.abs() / 2).exp().numpy()

    def generate(
        self, latent: object, shots: int = 1000, pixels: int | None = None, seed: int = 0
    ) -> np.ndarray:
        """Unwrapped phases (shots, pixels), or (shots, channels, pixels), from the decoder.

        `latent` holds the first neuron's value, or those of the first few. The rest are 0.
        """
        values = np.atleast_1d(real_array(latent, "latent"))
        if values.ndim > 1 or len(values) > self.config.latents or not np.isfinite(values).all():
            raise InputError(f"latent must be 1 to {self.config.latents} numbers, got {latent!r}.")
        pixels = self.phases["pixels"] if pixels is None else pixels
        check_integer("pixels", pixels, at_least=MIN_PIXELS, at_most=MAX_PIXELS)
        self.check(pixels, self.phases["pixel_um"], self.phases["psf_um"])
        check_request(shots, seed, pixels * self.config.channels)
        z = self._axes[:, : len(values)] @ torch.tensor(values, dtype=torch.float32)
        rng = np.random.default_rng(seed)
        parts = [self.network.generate(p, pixels, rng) for p in z.expand(shots, -1).split(_CHUNK)]
        phase = centre_branch(torch.cat(parts).transpose(1, 2).double().numpy())
        return phase[:, 0] if self.config.channels == 1 else phase

    def latent_at(self, coherence: float) -> float:
        """The first neuron's value, within ±4, whose generated shots have this ⟨cos φ⟩."""
        latents, coherences = self.coherence_curve
        return float(np.interp(-coherence, np.maximum.accumulate(-coherences), latents))

    @cached_property
    def coherence_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Values of the first neuron, and ⟨cos φ⟩ of the shots generated at each."""
        latents = np.linspace(-4, 4, 33)
        return latents, np.array([np.cos(self.generate(z, 2048)).mean() for z in latents])


def load_model(model: LatentModel | str | Path | None = None) -> LatentModel:
    """A shipped model ("single", the default, or "grouped"), a weights file, or a run's folder."""
    if isinstance(model, LatentModel):
        return model
    if model is None or (isinstance(model, str) and model in SHIPPED):
        return read_model(model_file(model), repr(model or "single"))
    return read_model(Path(model), str(model))


def model_file(model: str | None = None) -> Path:
    """Where the weights are that `load_model` takes for this name."""
    name = model or "single"
    return Path(__file__).with_name(f"{name}.safetensors") if name in SHIPPED else Path(name)


def read_model(path: Path, name: str) -> LatentModel:
    return load_network(path, KIND, _model, name)


def _model(stored: Stored, name: str) -> LatentModel:
    config, phases = VaeConfig.from_dict(stored.header["config"]), stored.header["phases"]
    covariance = np.array(phases["autocovariance"])
    network = stored.in_torch(lambda: VAE(config.family, config.latents, covariance))
    return LatentModel(network, config, phases, name)
