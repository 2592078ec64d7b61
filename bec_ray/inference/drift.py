"""The drift as a short formula, ⟨Δφ⟩/Δx = Σ a_k sin kφ, for the decoder and for the theory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.inference.encode import encode
from bec_ray.latent.model import LatentModel
from bec_ray.sine_gordon.sampler import simulate
from bec_ray.sine_gordon.setting import Setting
from bec_ray.sine_gordon.transfer import ground_state

TERMS = 2
_SHOTS = 20_000


@dataclass(frozen=True)
class Drift:
    """The a_k, in rad/µm, of three least-squares fits over the phases that occur.

    The decoder has seen only blurred shots, so it should match `imaged`. Blur shrinks the drift
    as it shrinks the diffusion, which leaves the distribution of φ nearly as it was.
    """

    decoder: np.ndarray
    imaged: np.ndarray  # the theory, through the blur and the pixels
    ideal: np.ndarray  # A(φ) = 2D ∂ ln Ψ₀/∂φ

    def summary(self) -> str:
        rows = {"decoder": self.decoder, "theory, imaged": self.imaged, "theory, ideal": self.ideal}
        lines = [f"  {name:15} {formula(values)}" for name, values in rows.items()]
        return "\n".join(["Drift in rad/µm:", *lines])


def formula(coefficients: np.ndarray) -> str:
    """
    >>> formula(np.array([-0.02, 0.004]))
    '−0.0200 sin φ + 0.0040 sin 2φ'
    """
    first, *others = coefficients
    terms = [f"{'-+'[int(a >= 0)]} {abs(a):.4f} sin {k}φ" for k, a in enumerate(others, 2)]
    return " ".join([f"{first:.4f} sin φ", *terms]).replace("-", "−")


def sine_series(phase: np.ndarray, pixel_um: float) -> np.ndarray:
    """The a_k of unwrapped shots (shots, pixels)."""
    return _fit(phase[:, :-1].ravel(), np.diff(phase).ravel() / pixel_um)


def compare_drift(
    phases: np.ndarray, theory: Setting, psf_um: float, model: LatentModel | str | Path | None
) -> Drift:
    """The decoder's drift at these shots' latent, beside that of the thermal state `theory`.

    A grouped model runs at the shots' mean latent. A model of single shots draws every latent
    toward zero, so it runs where it generates their coherence.
    """
    code = encode(phases, theory.pixel_um, psf_um, model=model or "grouped")
    vae = code.model
    if np.isnan(code.latent).all():
        raise InputError(f"The model {vae.name} needs at least {vae.config.group_size} shots.")
    grouped = vae.config.group_size > 1
    latent = np.nanmean(code.mean, axis=0) if grouped else vae.latent_at(np.nanmean(code.coherence))
    state = ground_state(theory.q)
    return Drift(
        decoder=sine_series(vae.generate(latent, _SHOTS, theory.pixels), theory.pixel_um),
        imaged=sine_series(simulate(theory, _SHOTS).phase, theory.pixel_um),
        ideal=_fit(state.phase, state.drift / theory.lambda_t_um, state.density),
    )


def _fit(phase: np.ndarray, drift: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
    sines = np.sin(np.arange(1, TERMS + 1)[:, None] * phase)
    return np.linalg.solve((weight * sines) @ sines.T, (weight * sines) @ drift)
