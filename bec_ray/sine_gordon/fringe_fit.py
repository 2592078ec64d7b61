"""From interference pictures to phases, with their errors and flags."""

import math
from collections.abc import Iterable
from numbers import Real

import numpy as np

from bec_ray.core.errors import InputError, check_number
from bec_ray.sine_gordon import row_fit as column
from bec_ray.sine_gordon.few_fringes import LEAST_KW, fit_together
from bec_ray.sine_gordon.fringe_search import find_starts, mean_known, normalise
from bec_ray.sine_gordon.fringes import Fringes
from bec_ray.sine_gordon.phases import real_array, unwrap, wrap

MAX_PHASE_ERROR = 0.25  # rad. A fringe below 4σ is one that noise alone can imitate.
MANY_FRINGES_KW = 5.5  # from this k w up, each row can fix its own envelope and period
CHUNK = 2**17  # pixels fitted at a time, which keeps the search's arrays in cache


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
    fits[~_trustworthy(fits, starts)] = np.nan
    if len(few := np.flatnonzero(~_has_many_fringes(values, fits))):
        together, shapes = fit_together(values[few], starts[few])
        together[~_trustworthy(together, shapes)] = np.nan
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


def _trustworthy(fits: np.ndarray, starts: np.ndarray) -> np.ndarray:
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
