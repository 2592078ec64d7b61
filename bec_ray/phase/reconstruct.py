"""The main job: a density image in, its field and signed vortices out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from bec_ray.core.errors import InputError
from bec_ray.imaging.lab import Lab
from bec_ray.imaging.readers import Shot, as_image
from bec_ray.phase.region import find_region
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.phase.wave.fit import fit_wave

_PLATEAU = 9  # pixels; a cloud's symmetry may give its peak to eight


def reconstruct(
    image: ArrayLike | Shot,
    *,
    lab: Lab | str | Path | None = None,
    pixel_x0: float | None = None,
    pixel_um: float | None = None,
    trap_hz: float | None = None,
    tof_ms: float | None = None,
    species: str | None = None,
    psf_x0: float | None = None,
    psf_um: float | None = None,
    roi: Sequence[int] | None = None,
    method: str = "auto",
    model: str | Path | None = None,
    colouring: str | None = None,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Reconstruction:
    """Recover the phase, flow and signed vortices of a 2D Bose gas from its density.

    Args:
        image: density in any unit, [row, column] = [y, x], with or without a uniform background.
            Pixels that are NaN, infinite or masked are ignored. A `Shot` from `read_shot` brings
            its file's scan variables along.
        lab: a `Lab`, or its TOML file, for whichever of the next keywords are not given.
        pixel_x0: the pixel size in oscillator lengths, √(ħ/mω).
        pixel_um: the pixel size at the atoms, in place of `pixel_x0`. It needs `trap_hz`, the
            radial trap frequency, and `tof_ms`, the time of flight (0 in the trap).
        species: the isotope, for lab units; Rb87 by default.
        psf_x0, psf_um: the standard deviation of a Gaussian blur, if there is one.
        roi: (x, y, width, height) in pixels. By default the cloud is found. Either way the
            result has the whole image's shape and coordinates.
        method: "wave" fits the whole field; "networks" predicts it; "auto" chooses.
        model: trained weights for the networks, in place of those that the package ships.
        colouring: how the networks' signs are found: "products", or the paper's "watershed".
        weights: each pixel's inverse variance, up to a factor; 0 ignores it.
        seed: seeds the search, so that a call can be repeated exactly.

    Check the result's `verdict` before using it: an image that cannot be explained is not an
    error, but "undetermined".
    """
    optics = Lab.of(
        lab,
        pixel_x0=pixel_x0,
        pixel_um=pixel_um,
        trap_hz=trap_hz,
        tof_ms=tof_ms,
        species=species,
        psf_x0=psf_x0,
        psf_um=psf_um,
        roi=roi,
    )
    config = ReconstructionConfig.for_lab(
        optics, method=method, model=model and str(model), colouring=colouring, seed=seed
    )
    shot = image if isinstance(image, Shot) else Shot(as_image(image))
    frame, given = shot.image, _checked_weights(weights, shot.image.shape)
    region = find_region(frame, config.camera().pixel_x0, config.roi, given)
    crop = np.ascontiguousarray(frame[region.window])
    usable = _usable(crop, None if given is None else given[region.window])
    result = region.embed(_solve(crop, usable, config), frame)
    vortices = result.vortices
    if config.pixel_um is not None:
        for axis in "xy":
            in_um = vortices[axis].to_numpy() * config.pixel_um
            vortices = vortices.append_column(f"{axis}_um", pa.array(in_um))
    ignored = 0 if usable is None else int(np.count_nonzero(usable == 0))
    return replace(
        result,
        vortices=vortices,
        pixel_um=config.pixel_um,
        details=result.details | {"ignored_pixels": ignored},
        settings=config.to_dict(),
        shot=shot.about(),
    )


def _solve(
    density: np.ndarray, weights: np.ndarray | None, config: ReconstructionConfig
) -> Reconstruction:
    camera = config.camera()
    if config.tof_ms:
        reason = "After a time of flight the cloud no longer fits its trap. Image it in the trap."
        return Reconstruction.undetermined(density, reason, config.method, camera.pixel_x0)
    if weights is not None and not weights.any():
        reason = "No pixel is usable: all are NaN, masked or of weight 0."
        return Reconstruction.undetermined(density, reason, config.method, camera.pixel_x0)
    if config.method == "networks":
        from bec_ray.phase.networks.method import apply_networks  # torch is slow to import

        known = density if weights is None else np.where(weights > 0, density, np.nan)
        return apply_networks(
            known, camera, model=config.model, colouring=config.colouring, seed=config.seed
        )
    return fit_wave(density, weights, camera, config.seed)


def _checked_weights(weights: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    if weights is None:
        return None
    given = as_image(np.multiply(weights, 1.0), "weights")
    if given.shape != shape:
        raise InputError(f"weights must have the image's shape {shape}, got {given.shape}.")
    if not (np.isfinite(given) & (given >= 0)).all():
        raise InputError("weights must be finite and not negative.")
    return given


def _usable(image: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
    """Weights up to 1, with 0 for unusable pixels; None if every pixel has weight 1."""
    good = np.isfinite(image)
    # A plateau at the top is where the camera, or the lab's own script, clipped the image.
    top = image == image.max(where=good, initial=-np.inf)
    if _PLATEAU <= np.count_nonzero(top) < top.size / 2:
        below = image.max(where=good & ~top, initial=-np.inf)
        good &= ~top | (np.count_nonzero(top) < 3 * np.count_nonzero(image == below))
    if weights is None:
        return None if good.all() else good.astype(float)
    return np.asarray(good * weights / (weights.max() or 1))
