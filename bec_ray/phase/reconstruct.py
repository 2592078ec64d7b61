"""The main job: a density image in, its field and signed vortices out."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bec_ray.core.errors import InputError
from bec_ray.imaging.readers import as_image
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.phase.wave.fit import fit_wave


def reconstruct(
    image: ArrayLike,
    *,
    pixel_x0: float | None = None,
    pixel_um: float | None = None,
    trap_hz: float | None = None,
    tof_ms: float | None = None,
    species: str = "Rb87",
    psf_x0: float | None = None,
    psf_um: float | None = None,
    method: str = "auto",
    model: str | Path | None = None,
    colouring: str | None = None,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Reconstruction:
    """Recover the phase, flow and signed vortices of a 2D Bose gas from its density.

    Args:
        image: density in any unit, [row, column] = [y, x], with or without a uniform background.
            Pixels that are NaN, infinite or masked are ignored.
        pixel_x0: the pixel size in oscillator lengths, √(ħ/mω).
        pixel_um: the pixel size at the atoms, in place of `pixel_x0`. It needs `trap_hz`, the
            radial trap frequency, and `tof_ms`, the time of flight (0 in the trap).
        species: the isotope, for lab units.
        psf_x0, psf_um: the standard deviation of a Gaussian blur, if there is one.
        method: "wave" fits the whole field; "networks" predicts it; "auto" chooses.
        model: trained weights for the networks, in place of those that the package ships.
        colouring: how the networks' signs are found: "products", or the paper's "watershed".
        weights: each pixel's inverse variance, up to a factor; 0 ignores it.
        seed: seeds the search, so that a call can be repeated exactly.

    Check the result's `verdict` before using it: an image that cannot be explained is not an
    error, but "undetermined".
    """
    config = ReconstructionConfig(
        pixel_x0=pixel_x0,
        pixel_um=pixel_um,
        trap_hz=trap_hz,
        tof_ms=tof_ms,
        species=species,
        psf_x0=psf_x0,
        psf_um=psf_um,
        method=method,
        model=None if model is None else str(model),
        colouring=colouring,
        seed=seed,
    )
    density, camera = as_image(image), config.camera()
    usable = _pixel_weights(density, weights)
    if tof_ms:
        reason = "After a time of flight the cloud no longer fits its trap. Image it in the trap."
        result = Reconstruction.undetermined(density, reason, method, camera.pixel_x0)
    elif usable is not None and not usable.any():
        reason = "No pixel is usable: all are NaN, masked or of weight 0."
        result = Reconstruction.undetermined(density, reason, method, camera.pixel_x0)
    elif method == "networks":
        from bec_ray.phase.networks.method import apply_networks  # torch is slow to import

        known = density if usable is None else np.where(usable > 0, density, np.nan)
        result = apply_networks(known, camera, model=model, colouring=colouring, seed=seed)
        result = replace(result, image=density)
    else:
        result = fit_wave(density, usable, camera, seed)
    return replace(result, pixel_um=pixel_um, settings=config.to_dict())


def _pixel_weights(image: np.ndarray, weights: ArrayLike | None) -> np.ndarray | None:
    """Weights up to 1, with 0 for unusable pixels; None if every pixel has weight 1."""
    finite = np.isfinite(image)
    if weights is None:
        return None if finite.all() else finite.astype(float)
    given = as_image(np.multiply(weights, 1.0), "weights")
    if given.shape != image.shape:
        raise InputError(f"weights must have the image's shape {image.shape}, got {given.shape}.")
    if not (np.isfinite(given) & (given >= 0)).all():
        raise InputError("weights must be finite and not negative.")
    return np.asarray(finite * given / (given.max() or 1))
