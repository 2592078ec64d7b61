"""The main job: a density image in, its field and signed vortices out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from bec_ray.core.errors import InputError
from bec_ray.files.readers import Shot, as_image, read_mask
from bec_ray.imaging.defects import usable_pixels
from bec_ray.imaging.lab import Lab
from bec_ray.phase.methods import solve
from bec_ray.phase.region import find_region
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.settings import ReconstructionConfig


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
    binned: bool | None = None,
    rotation: int | None = None,
    roi: Sequence[int] | None = None,
    mask: ArrayLike | str | Path | None = None,
    core_um: float | None = None,
    min_probability: float | None = None,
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
        pixel_um: the pixel size at the atoms, in place of `pixel_x0`. It needs `tof_ms`, the
            time of flight (0 in the trap). Without `trap_hz`, the radial trap frequency, or after
            a flight, only the places of a cold cloud's cores are found.
        species: the isotope, for lab units; Rb87 by default.
        psf_x0, psf_um: the standard deviation of a Gaussian blur, if there is one.
        binned: whether a pixel is the mean over its area, or the value at its centre. By default
            it is the mean with `pixel_um`.
        rotation: +1 or −1 if a cold cloud's sense of rotation is known. It fixes the overall sign.
        roi: (x, y, width, height) in pixels. By default the cloud is found. Either way the
            result has the whole image's shape and coordinates.
        mask: an array of the image's shape, or its file. Only pixels where it is not 0 are used.
        core_um: the σ of a core in the image, if it is known. It helps in a noisy image.
        min_probability: the least `probability` of a vortex that is listed. By default it is 0.5
            for a cold cloud's cores, and a thermal field keeps all of its zeros.
        method: "wave" fits a thermal gas's whole field, and "networks" predicts it; "flow" finds
            a cold condensate's cores and their charges; "auto" chooses by the evidence.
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
        binned=binned,
        rotation=rotation,
        roi=roi,
        mask=mask if isinstance(mask, str | Path) else None,
        core_um=core_um,
        min_probability=min_probability,
    )
    config = ReconstructionConfig.for_lab(
        optics, method=method, model=model and str(model), colouring=colouring, seed=seed
    )
    shot = image if isinstance(image, Shot) else Shot(as_image(image))
    frame, given = shot.image, _checked_weights(weights, shot.image.shape)
    if (mask := config.mask if mask is None else mask) is not None:
        given = _checked_mask(mask, frame.shape) * (1.0 if given is None else given)
    scale = config.camera().pixel_x0 if config.trapped else None
    region = find_region(frame, scale, config.roi, given)
    crop = np.ascontiguousarray(frame[region.window])
    usable = usable_pixels(crop, None if given is None else given[region.window])
    result = region.embed(solve(crop, usable, config), frame)
    vortices = result.vortices
    if config.min_probability is not None:
        vortices = vortices.filter(vortices["probability"].to_numpy() >= config.min_probability)
    if config.pixel_um is not None:
        for axis in "xy":
            in_um = vortices[axis].to_numpy() * config.pixel_um
            vortices = vortices.append_column(f"{axis}_um", pa.array(in_um))
    ignored = 0 if usable is None else int(np.count_nonzero(usable == 0))
    return replace(
        result,
        vortices=vortices,
        pixel_x0=result.pixel_x0 if config.has_scale else np.nan,
        pixel_um=config.pixel_um,
        details=result.details | {"ignored_pixels": ignored},
        settings=config.to_dict(),
        shot=shot.about(),
    )


def _checked_mask(mask: ArrayLike | str | Path, shape: tuple[int, ...]) -> np.ndarray:
    values = as_image(
        np.multiply(read_mask(mask) if isinstance(mask, str | Path) else mask, 1.0), "mask"
    )
    if values.shape != shape:
        raise InputError(f"mask must have the image's shape {shape}, got {values.shape}.")
    return np.asarray(np.nan_to_num(values) != 0)


def _checked_weights(weights: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    if weights is None:
        return None
    given = as_image(np.multiply(weights, 1.0), "weights")
    if given.shape != shape:
        raise InputError(f"weights must have the image's shape {shape}, got {given.shape}.")
    if not (np.isfinite(given) & (given >= 0)).all():
        raise InputError("weights must be finite and not negative.")
    return given
