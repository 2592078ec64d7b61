"""From interference pictures to phases, with their errors and flags."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from bec_ray.core.errors import InputError, check_number
from bec_ray.sine_gordon import row_fit as column
from bec_ray.sine_gordon.fringe_search import (
    LEAST_KW,
    find_starts,
    fit_together,
    mean_known,
    normalise,
)
from bec_ray.sine_gordon.phases import has_jump, real_array, unwrap, wrap

if TYPE_CHECKING:
    from bec_ray.plots.style import Figure

MAX_PHASE_ERROR = 0.25  # rad. A fringe below 4σ is one that noise alone can imitate.
MANY_FRINGES_KW = 5.5  # from this k w up, each row can fix its own envelope and period
CHUNK = 2**17  # pixels fitted at a time, which keeps the search's arrays in cache


@dataclass(frozen=True)
class Fringes:
    """Each row's fit of A exp(−(x − x₀)²/w²)(1 + C cos(k(x − x_c) + φ)) + b, with k > 0.

    Arrays are (rows,) for one picture and (shots, rows) for several, and NaN in a faint row.
    x rises with the column, and the origin x_c is the column `origin`.
    """

    phase: np.ndarray  # φ, unwrapped along the gas, with the central row within ±π
    phase_error: np.ndarray  # 1σ, for independent pixel noise as large as the row's residual
    contrast: np.ndarray
    period_um: np.ndarray
    amplitude: np.ndarray  # in the picture's unit, as is the background
    background: np.ndarray
    centre: np.ndarray  # x₀, as a column
    width_um: np.ndarray
    r_squared: np.ndarray
    origin: np.ndarray  # one for each picture
    pixel_um: float

    @property
    def faint(self) -> np.ndarray:
        """The rows whose fringes were too faint to fit."""
        return np.isnan(self.phase)

    @property
    def jump(self) -> np.ndarray:
        """The shots with |Δφ| ≥ 0.9π between neighbouring rows, whose unwrapping is in doubt."""
        return has_jump(self.phase)

    @property
    def flagged(self) -> np.ndarray:
        """The shots with a jump or a faint row. They are kept; leaving them out is your choice."""
        return self.jump | self.faint.any(axis=-1)

    @property
    def circular_mean(self) -> complex:
        """⟨exp iφ⟩. For coupled gases its angle should be 0; an offset lowers ⟨cos φ⟩, and so Q."""
        return complex(mean_known(np.exp(1j * self.phase).ravel()))

    def model(self, columns: int, shot: int = 0) -> np.ndarray:
        """One shot's fitted picture, (rows, columns)."""

        def of(values: np.ndarray) -> np.ndarray:
            return np.atleast_2d(values)[shot, :, None]

        x_um = np.arange(columns) * self.pixel_um
        origin_um = np.ravel(self.origin)[shot] * self.pixel_um
        envelope = np.exp(-(((x_um - of(self.centre) * self.pixel_um) / of(self.width_um)) ** 2))
        fringe = np.cos(2 * np.pi * (x_um - origin_um) / of(self.period_um) + of(self.phase))
        return of(self.amplitude) * envelope * (1 + of(self.contrast) * fringe) + of(
            self.background
        )

    def plot(self, pictures: np.ndarray) -> Figure:
        """Some of the `pictures` that were fitted, beside their fits and phases."""
        from bec_ray.plots.fringes import plot_fits, shots_to_show

        stack = np.reshape(pictures, (-1, *np.shape(pictures)[-2:]))
        return plot_fits(self, {n: (f"shot {n}", stack[n]) for n in shots_to_show(self)})

    def summary(self) -> str:
        """A few lines for a person: what was fitted, what was flagged, and what to check."""
        faint, mean = np.atleast_2d(self.faint), self.circular_mean
        lines = [
            f"Pictures: {len(faint)}, of {faint.shape[1]} rows. Flagged, and kept: "
            f"{np.sum(self.flagged)} ({faint.any(axis=1).sum()} with faint rows, "
            f"{np.sum(self.jump)} with a jump of 0.9π or more). Faint rows: {faint.sum()}."
        ]
        if faint.mean() > 0.25:
            lines.append(
                "Many rows show no fringes. Crop the pictures to the gas, and check that each "
                "row crosses the fringes; if each column does, transpose them (`transpose`)."
            )
        if faint.all():
            return "\n".join(lines)
        period_um = float(np.nanmedian(self.period_um))
        first, last = np.nanmin(self.origin), np.nanmax(self.origin)
        where = f"column {first:.2f}" if first == last else f"columns {first:.2f} to {last:.2f}"
        lines += [
            f"Medians: period {period_um:.1f} µm, contrast {np.nanmedian(self.contrast):.2f}, "
            f"phase error {np.nanmedian(self.phase_error):.3f} rad, "
            f"R² {np.nanmedian(self.r_squared):.2f}.",
            f"Phase origin: {where}. "
            f"Circular mean: {np.angle(mean):+.3f} rad, of length {abs(mean):.3f}.",
        ]
        return "\n".join(lines + self._warnings(period_um))

    def _warnings(self, period_um: float) -> list[str]:
        fitted = ~np.atleast_2d(self.faint).all(axis=1)
        if fitted.sum() < 10:
            return []
        warnings = []
        means = mean_known(np.exp(1j * self.phase[fitted]))
        offset = np.angle(means.mean())
        error = np.std((means * np.exp(-1j * offset)).imag) / math.sqrt(len(means))
        if abs(offset) > 0.1 and abs(means.mean()) * min(abs(offset), 1) > 4 * error:
            warnings.append(
                f"The phases are offset by {offset:+.2f} rad, which `infer` subtracts. Check the "
                "origin (`origin`), and the balance of the two wells."
            )
        centres = mean_known(self.centre[fitted] - self.origin[fitted, None])
        wander = 2 * np.pi * np.std(centres) * self.pixel_um / period_um
        if wander > 0.3:
            warnings.append(
                f"The cloud moves between shots by {np.std(centres):.1f} pixels, or {wander:.1f} "
                "rad of fringe. If the fringes move with it, use `origin` shot."
            )
        return warnings


def fit_fringes(pictures: np.ndarray, pixel_um: float, origin: str | float = "ensemble") -> Fringes:
    """Fit a picture (rows, columns), or a stack of them, row by row. Rows lie along the gas.

    The phase is measured at `origin`: "ensemble" for the envelope's centre averaged over all the
    pictures, "shot" for each picture's own, or a column. NaN pixels are left out.

    >>> from bec_ray.sine_gordon import render_fringes
    >>> fringes = fit_fringes(render_fringes(np.ones(35), pixel_um=2.0), pixel_um=2.0)
    >>> print(f"{fringes.phase.mean():.1f} rad, {fringes.period_um.mean():.0f} µm")
    1.0 rad, 25 µm
    """
    array = check_pictures(pictures)
    check_options(pixel_um, origin, array.shape[-1])
    stack = array.reshape(-1, *array.shape[-2:])
    count = max(1, CHUNK // stack[0].size)
    fits = [fit_stack(stack[first : first + count]) for first in range(0, len(stack), count)]
    return assemble(fits, pixel_um, origin, single=array.ndim == 2)


def check_options(pixel_um: float, origin: str | float, columns: float = math.inf) -> None:
    check_number("pixel_um", pixel_um, above=0)
    if isinstance(origin, Real):
        check_number("origin (a column)", origin, at_least=0, at_most=columns - 1)
    elif origin not in ("ensemble", "shot"):
        raise InputError(f"origin must be 'ensemble', 'shot' or a column, got {origin!r}.")


def check_pictures(pictures: object, name: str = "pictures") -> np.ndarray:
    array = real_array(pictures, name)
    if array.ndim not in (2, 3) or array.size == 0 or array.shape[-1] < column.MIN_COLUMNS:
        raise InputError(
            f"{name} must have shape (rows, columns) or (shots, rows, columns), with at least "
            f"{column.MIN_COLUMNS} columns across the fringes; got {array.shape}."
        )
    return array


def fit_stack(pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The raw fits (shots, rows, 11), NaN where faint, and each shot's reference column."""
    values, level, scale = normalise(pictures)
    starts = find_starts(values)
    fits = column.fit_rows(values, starts)
    fits[..., column.WIDTH] = np.abs(fits[..., column.WIDTH])
    fits[~_accepted(fits, starts)] = np.nan
    if len(few := np.flatnonzero(~_has_many_fringes(values, fits))):
        together, shapes = fit_together(values[few], starts[few])
        together[~_accepted(together, shapes)] = np.nan
        # Rows that were fitted alone stand only where the picture has many fringes after all.
        taken = shapes[:, column.WAVENUMBER] * shapes[:, column.WIDTH] < MANY_FRINGES_KW
        taken |= _count(together) > _count(fits[few])
        fits[few[taken]], starts[few[taken]] = together[taken], shapes[taken]
    fits[..., : column.CENTRE] *= scale[:, None, None]
    fits[..., column.BACKGROUND] += level[:, None]
    return fits, starts[:, column.CENTRE]


def assemble(
    stacks: Iterable[tuple[np.ndarray, np.ndarray]],
    pixel_um: float,
    origin: str | float,
    single: bool = False,
) -> Fringes:
    """Join the results of `fit_stack`, and carry every phase to the origin."""
    fits, reference = (np.concatenate(parts) for parts in zip(*stacks, strict=True))
    origins = _origins(fits, origin)
    shift = (origins - reference)[:, None]
    k, cosine, sine = (
        fits[..., index] for index in (column.WAVENUMBER, column.COSINE, column.SINE)
    )
    arrays = {
        "phase": unwrap(wrap(np.arctan2(-sine, cosine) + k * shift)),
        "phase_error": _phase_error(fits, shift),
        "contrast": _contrast(fits),
        "period_um": 2 * np.pi * pixel_um / k,
        "amplitude": fits[..., column.AMPLITUDE],
        "background": fits[..., column.BACKGROUND],
        "centre": fits[..., column.CENTRE],
        "width_um": fits[..., column.WIDTH] * pixel_um,
        "r_squared": fits[..., column.R_SQUARED],
        "origin": origins,
    }
    kept = {name: values[0] if single else values for name, values in arrays.items()}
    return Fringes(**kept, pixel_um=float(pixel_um))


def _origins(fits: np.ndarray, origin: str | float) -> np.ndarray:
    if not isinstance(origin, str):
        return np.full(len(fits), float(origin))
    # Bright rows locate the cloud best.
    weight = fits[..., column.AMPLITUDE] ** 2
    centres = mean_known(weight * fits[..., column.CENTRE]) / mean_known(weight)
    rows = np.sum(~np.isnan(weight), axis=1)
    if origin == "shot" or not rows.any():
        return centres
    # One picture of something else must not shift the phase of all the others.
    usual = np.quantile(centres[rows > 0], 0.5, weights=rows[rows > 0], method="inverted_cdf")
    near = np.abs(centres - usual) < np.nanmedian(fits[..., column.WIDTH])
    return np.full(len(fits), np.average(centres[near], weights=rows[near]))


def _count(fits: np.ndarray) -> np.ndarray:
    return np.sum(~np.isnan(fits[..., column.WIDTH]), axis=1)


def _has_many_fringes(pictures: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """Whether the fits of most of a picture's brightest rows say so."""
    brightest = np.argsort(-mean_known(pictures), axis=1)[:, :16]
    kw = np.take_along_axis(fits[..., column.WAVENUMBER] * fits[..., column.WIDTH], brightest, 1)
    return np.mean(kw > MANY_FRINGES_KW, axis=1) > 0.75


def _accepted(fits: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Rows with a significant fringe, of the picture's period, in the picture's cloud."""
    k, width, contrast = fits[..., column.WAVENUMBER], fits[..., column.WIDTH], _contrast(fits)
    starts = starts[:, None, :]
    moved = fits[..., column.CENTRE] - starts[..., column.CENTRE]
    return (
        (_phase_error(fits, moved) < MAX_PHASE_ERROR)
        & (contrast > 0.01)
        & (contrast < 2)
        & (k * width > LEAST_KW)
        & (k < np.pi)
        & (np.abs(k - starts[..., column.WAVENUMBER]) < 0.3 * k)
        & (width < 4 * starts[..., column.WIDTH])
        & (np.abs(moved) < starts[..., column.WIDTH])
    )


def _contrast(fits: np.ndarray) -> np.ndarray:
    fringe = np.hypot(fits[..., column.COSINE], fits[..., column.SINE])
    with np.errstate(divide="ignore", invalid="ignore"):
        return fringe / fits[..., column.AMPLITUDE]


def _phase_error(fits: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The error of φ + k · shift."""
    slope = 2 * fits[..., column.COVARIANCE] + shift * fits[..., column.WAVENUMBER_VARIANCE]
    return np.sqrt(np.abs(fits[..., column.PHASE_VARIANCE] + shift * slope))
