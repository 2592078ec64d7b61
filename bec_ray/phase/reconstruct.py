"""The main job: a density image in, its field and signed vortices out."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from bec_ray.core.errors import InputError
from bec_ray.core.options import with_keywords
from bec_ray.files.readers import Shot, as_image, read_mask
from bec_ray.imaging.lab import Lab
from bec_ray.imaging.pixels import usable_pixels
from bec_ray.phase.adapted import remark
from bec_ray.phase.given import describe_field
from bec_ray.phase.methods import solve
from bec_ray.phase.region import find_region
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.settings import ReconstructionConfig


@with_keywords(ReconstructionConfig.options())
def reconstruct(
    image: ArrayLike | Shot,
    *,
    lab: Lab | str | Path | None = None,
    mask: ArrayLike | str | Path | None = None,
    weights: ArrayLike | None = None,
    **keywords: Any,
) -> Reconstruction:
    """Recover the phase, flow and signed vortices of a 2D Bose gas from its density.

    Args:
        image: density in any unit, [row, column] = [y, x], with or without a uniform background.
            Pixels that are NaN, infinite or masked are ignored. A `Shot` from `read_shot` brings
            its file's scan variables along. A complex array is taken for the field itself, and
            gives its exact vortices and flow.
        lab: a `Lab`, or its TOML file, for whichever keywords are not given.
        mask: an array of the image's shape, or its file. Only pixels where it is not 0 are used.
        weights: each pixel's inverse variance, up to a factor; 0 ignores it.
        keywords: …

    It needs `pixel_x0`, or `pixel_um` with `tof_ms`. After a flight, `axial_hz` gives a cold
    cloud's absolute charges and its field at release. Without that, or without `trap_hz` in the
    trap, only the places of its cores are found. With or without a `roi`, the result has the whole
    image's shape and coordinates. The keys of raw frames and of simulations change nothing here.

    Check the result's `verdict` before using it: an image that cannot be explained is not an
    error, but "undetermined".
    """
    file = mask if isinstance(mask, str | Path) else None
    config = ReconstructionConfig.for_lab(Lab.of(lab), mask=file, **keywords)
    shot = image if isinstance(image, Shot) else Shot(as_image(image, or_field=True))
    frame, given = shot.image, _checked_weights(weights, shot.image.shape)
    if (mask := config.mask if mask is None else mask) is not None:
        given = _checked_mask(mask, frame.shape) * (1.0 if given is None else given)
    result = (describe_field if np.iscomplexobj(frame) else _solve_region)(frame, given, config)
    vortices = result.vortices
    if config.min_probability is not None:
        vortices = vortices.filter(vortices["probability"].to_numpy() >= config.min_probability)
    if config.pixel_um is not None:
        vortices = _with_lab_units(vortices, config.pixel_um, flown=bool(config.tof_ms))
    return replace(
        result,
        vortices=vortices,
        pixel_x0=result.pixel_x0 if config.experiment.has_scale else np.nan,
        pixel_um=config.pixel_um,
        settings=config.to_dict(),
        shot=shot.about(),
    )


def _solve_region(
    frame: np.ndarray, weights: np.ndarray | None, config: ReconstructionConfig
) -> Reconstruction:
    experiment = config.experiment
    scale = config.camera().pixel_x0 / experiment.growth if experiment.growth else None
    region = find_region(frame, scale, config.roi, weights)
    crop = np.ascontiguousarray(frame[region.window])
    usable = usable_pixels(crop, None if weights is None else weights[region.window])
    unlike = "" if config.method == "networks" else remark(config.model, experiment, crop)
    result = region.embed(solve(crop, usable, config), frame, experiment.optics.pixel_um or np.nan)
    ignored = 0 if usable is None else int(np.count_nonzero(usable == 0))
    details = result.details | {"ignored_pixels": ignored}
    reason = " ".join(filter(None, (result.reason, config.note, unlike)))
    return replace(result, reason=reason, details=details)


def _with_lab_units(vortices: pa.Table, pixel_um: float, *, flown: bool) -> pa.Table:
    """With places in µm: in the image, and then at release, which only a fit of a flight knows."""
    columns = {name: vortices[name].to_numpy() for name in vortices.column_names}
    columns |= {f"{axis}_um": columns[axis] * pixel_um for axis in "xy"}
    for axis in "xy":
        name, seen = f"{axis}_trap_um", columns[f"{axis}_um"]
        columns[name] = columns.pop(name, np.full_like(seen, np.nan) if flown else seen)
    return pa.table(columns)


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
