"""A reconstruction beside the true field, for anyone who has their own simulation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from bec_ray.core.errors import InputError, check_number
from bec_ray.core.vortices import (
    exact_vortices,
    find_vortices,
    in_cloud,
    places_of,
    typical_density,
    vortex_table,
)
from bec_ray.files.readers import as_field
from bec_ray.phase.result import Reconstruction
from bec_ray.scenes.scores import Axes, fidelity_across, match_vortices, overall_sign, ratio

_SCORED, _RIM = 0.15, 0.03  # shares of the typical density, once it is smoothed
_SMOOTHING = 0.1  # of the cloud's radius, where no oscillator length is known


@dataclass(frozen=True)
class Score:
    """A share of nothing is NaN.

    Attributes:
        recall: the share of the `true` vortices that are `matched`.
        precision: the share of those `found` that are.
        charge_accuracy: the share of right signs, among the matched vortices that were given one.
        charged: the share of the matched vortices that were.
        fidelity: |⟨ψ|ψ′⟩|² of the normalised fields, or NaN if the result has no field.
    """

    recall: float
    precision: float
    charge_accuracy: float
    charged: float
    fidelity: float
    true: int
    found: int
    matched: int


def score(
    result: Reconstruction,
    true_psi: ArrayLike,
    *,
    axes_um: Any = None,
    at_release: bool = False,
    reach_pixels: float = 2.0,
) -> Score:
    """Compare a result with the complex field that its image was made from.

    Args:
        result: of `reconstruct`. Unless it is `absolute`, it may have the opposite overall sign.
        true_psi: [row, column], when the image was taken, and on the image's pixels.
        axes_um: or on these even axes (x, y), from the centre of the image's first pixel.
        at_release: whether it is the field before the flight, to compare with `psi_trap`.
        reach_pixels: how far, along each axis of the image, a vortex may be from its true place.

    The cloud's thin rim is not scored: a vortex there is neither missed, nor false if it is real.
    """
    if not isinstance(result, Reconstruction):
        raise InputError("score takes the result of `reconstruct`, and then the true field.")
    truth, reach = (
        as_field(true_psi, "true_psi"),
        check_number("reach_pixels", reach_pixels, above=0),
    )
    if not np.iscomplexobj(true_psi) or not truth.any():
        raise InputError("true_psi must be the complex field, and not its density or its phase.")
    truth, axes = truth / abs(truth).max(), _axes_of(truth, result, axes_um)
    found, psi, own_axes = _answer(result, at_release)
    true, rim = _true_vortices(truth, axes, result.pixel_x0)
    partners = match_vortices(found, true, reach)
    matched = partners >= 0
    excused = match_vortices(found.filter(~matched), rim, reach) >= 0
    agreement = found["charge"].to_numpy()[matched] * true["charge"].to_numpy()[partners[matched]]
    agreement = agreement * (1 if result.absolute else overall_sign(agreement, np.ones(1)))
    hits, signed, counted = len(agreement), np.count_nonzero(agreement), len(found) - excused.sum()
    overlap = np.nan
    if psi is not None and np.isfinite(psi).any():
        overlap = fidelity_across(psi, own_axes, truth, axes, conjugate=not result.absolute)
    return Score(
        recall=ratio(hits, len(true)),
        precision=ratio(hits, counted),
        charge_accuracy=ratio((agreement > 0).sum(), signed),
        charged=ratio(signed, hits),
        fidelity=overlap,
        true=len(true),
        found=int(counted),
        matched=hits,
    )


def _pixels(array: np.ndarray) -> Axes:
    return np.arange(array.shape[1]), np.arange(array.shape[0])


def _axes_of(truth: np.ndarray, result: Reconstruction, axes_um: Any) -> Axes:
    """In the image's pixels."""
    if axes_um is None:
        if truth.shape != result.image.shape:
            raise InputError(
                f"true_psi has the shape {truth.shape}, and the image {result.image.shape}. Give "
                "axes_um, the field's own (x, y) from the image's first pixel."
            )
        return _pixels(truth)
    if not result.pixel_um:
        raise InputError("axes_um needs a result in lab units. Reconstruct it with pixel_um.")
    try:
        x, y = (np.asarray(axis, float) / result.pixel_um for axis in axes_um)
        steps = np.concatenate([np.diff(x), np.diff(y)])
        if y.shape + x.shape == truth.shape and steps[0] > 0 and np.allclose(steps, steps[0], 1e-3):
            return x, y
    except TypeError, ValueError:
        pass
    raise InputError(
        f"axes_um must be (x, y), with {truth.shape[1]} and {truth.shape[0]} places that rise in "
        "equal steps."
    )


def _answer(result: Reconstruction, at_release: bool) -> tuple[pa.Table, Any, Axes]:
    """Its vortices, its field or None, and the field's axes, all in the image's pixels."""
    if not (at_release and result.settings.get("tof_ms")):
        return result.vortices, result.psi, _pixels(result.psi)
    if "x_trap_um" not in result.vortices.column_names or not (pixel := result.pixel_um):
        raise InputError("at_release needs a result in lab units. Reconstruct it with pixel_um.")
    x, y = (result.vortices[f"{axis}_trap_um"].to_numpy() / pixel for axis in "xy")
    found = vortex_table(x, y, result.vortices["charge"].to_numpy()).filter(np.isfinite(x))
    across, down = result.trap_axes_um or _pixels(result.psi)
    return found, result.psi_trap, (across / pixel, down / pixel)


def _true_vortices(truth: np.ndarray, axes: Axes, pixel_x0: float) -> tuple[pa.Table, pa.Table]:
    """Those that are scored, and the other zeros that are not far out, in the image's pixels."""
    (x, y), density = axes, abs(truth) ** 2
    step, radius = x[1] - x[0], np.sqrt(density.sum() / typical_density(density) / np.pi)
    scale = np.fmax(step * pixel_x0, 1 / radius) if pixel_x0 > 0 else 1 / (_SMOOTHING * radius)
    exact, zeros = exact_vortices(truth), find_vortices(truth)
    scored = exact.filter(in_cloud(places_of(exact), density, scale, _SCORED))
    at = places_of(zeros)
    rim = zeros.filter(in_cloud(at, density, scale, _RIM) & ~np.isin(at, places_of(scored)))

    def in_pixels(table: pa.Table) -> pa.Table:
        z = complex(x[0], y[0]) + step * places_of(table)
        return vortex_table(z.real, z.imag, table["charge"].to_numpy())

    return in_pixels(scored), in_pixels(rim)
