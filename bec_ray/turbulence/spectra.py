"""Kinetic spectra and the first-order coherence of fields, with ħ = m = 1.

The angles are integrated exactly, as in Bradley, Kumar, Pal and Yu, Phys. Rev. A 106, 043322
(2022), and their QuantumFluidSpectra.jl. So nothing is binned, and any wave number will do.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.special import j0

from bec_ray.core.errors import InputError, check_number
from bec_ray.core.estimates import Curve, Estimate, mean_over_shots
from bec_ray.files.readers import as_field
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.summary import result_files
from bec_ray.turbulence.runs import RunShot

_POINTS = 100


class Spectra(NamedTuple):
    """E(k) at each `k`. Its integral over k is that part of the kinetic energy."""

    k: np.ndarray
    incompressible: Estimate
    compressible: Estimate
    shots: int  # that have a field


def kinetic_spectra(fields: Any, step: float | None = None, k: ArrayLike | None = None) -> Spectra:
    """E(k) = (k/4π) ∫ C(r) J₀(kr) d²r, where C is the autocorrelation of one part of w = √n ∇φ.

    The incompressible part has no divergence, and holds the vortices and any uniform flow. The
    compressible part has no curl, and holds the sound. A lone vortex in the density n gives
    E = πn/k outside its core, and k⁻³ within it.

    Args:
        fields: complex arrays, `gpe.Field`s, results, folders of them, or a run that was read
            from one. A result gives any field at release, and is left out if it has no field.
        step: of an array's grid. A result's lengths are in µm, or else in oscillator lengths.
        k: wave numbers, in the inverse of that unit. By default they span the first field's grid.

    A field must be periodic, or vanish at its grid's edge. |ψ|² is taken for the density as it is.
    """

    def wave_numbers(side: int, step: float) -> np.ndarray:
        return np.geomspace(np.pi / (side * step), np.pi / step, _POINTS)

    points, mean, count = _mean(fields, step, "k", k, wave_numbers, _spectra)
    parts = (Estimate(*each) for each in np.moveaxis(mean, 1, 0))
    return Spectra(points, next(parts), next(parts), count)


def g1(
    fields: Any, step: float | None = None, r: ArrayLike | None = None, *, overlap: bool = False
) -> Curve:
    """g₁(r) = ∫ψ*(x) ψ(x + r) d²x / ∫|ψ|² d²x, averaged over the direction of r.

    That falls with r even for a flat phase, since a cloud is finite. With `overlap`, it is divided
    by the same for |ψ|, which leaves the phase's part, and is NaN beyond the cloud. The other
    arguments are as for `kinetic_spectra`.
    """

    def distances(side: int, step: float) -> np.ndarray:
        return np.linspace(0, side * step / 2, _POINTS)

    def coherence(psi: np.ndarray, step: float, r: np.ndarray) -> np.ndarray:
        own = _autocorrelation(psi, r / step)
        if not overlap:
            return own
        most = _autocorrelation(abs(psi), r / step)
        return own / np.where(most > 1e-3, most, np.nan)

    points, mean, _ = _mean(fields, step, "r", r, distances, coherence)
    return Curve(points, Estimate(*mean))


def _spectra(psi: np.ndarray, step: float, k: np.ndarray) -> np.ndarray:
    """(2, k): incompressible, and compressible."""
    k_y, k_x = (2 * np.pi * fft.fftfreq(length, step) for length in psi.shape)
    waves = np.array(np.meshgrid(k_x, k_y))
    current, amplitude = (psi.conj() * fft.ifft2(1j * waves * fft.fft2(psi))).imag, abs(psi)
    solid = amplitude > 1e-8 * amplitude.max()
    w = fft.fft2(np.divide(current, amplitude, out=np.zeros_like(current), where=solid))
    squares = (waves**2).sum(axis=0)
    along = waves * (waves * w).sum(axis=0) / np.where(squares, squares, 1)
    padded = [2 * length for length in psi.shape]  # so that no correlation wraps around
    power = (abs(fft.fft2(fft.ifft2([w - along, along]), padded)) ** 2).sum(axis=1)
    sums = _bessel_sums(fft.ifft2(power).real, k * step)
    return np.asarray(k * step**4 / (4 * np.pi) * sums.clip(0))


def _autocorrelation(psi: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    side = 2 * max(psi.shape)
    power = abs(fft.fft2(psi, (side, side))) ** 2
    found = _bessel_sums(power[None], 2 * np.pi * pixels / side)[0] / power.sum()
    return np.where(pixels < side / 2, found, np.nan)


def _bessel_sums(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Σ values J₀(factor × distance), for (…, rows, columns) in a Fourier transform's order."""
    down, across = (np.minimum(np.arange(n), n - np.arange(n)) ** 2 for n in values.shape[1:])
    squares = (down[:, None] + across).ravel()
    taken = np.flatnonzero(np.bincount(squares))
    rings = np.array([np.bincount(squares, each.ravel())[taken] for each in values])
    distances = np.sqrt(taken)
    return np.array([rings @ j0(factor * distances) for factor in factors]).T


def _mean(
    fields: Any,
    step: float | None,
    name: str,
    given: ArrayLike | None,
    default: Callable[[int, float], np.ndarray],
    measure: Callable[[np.ndarray, float, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray, int]:
    """The points; the mean of `measure` with its interval, as (3, …); and the fields' count."""
    points, values = None if given is None else _checked_points(name, given), []
    step = None if step is None else check_number("step", step, above=0)
    for psi, own in _fields(fields, step):
        points = default(max(psi.shape), own) if points is None else points
        values.append(measure(psi, own, points))
    if points is None or not values:
        raise InputError("No shot has a field. Give complex arrays, or results whose psi is known.")
    mean, half = mean_over_shots(np.array(values))
    return points, np.array([mean, mean - half, mean + half]), len(values)


def _checked_points(name: str, given: ArrayLike) -> np.ndarray:
    points = np.atleast_1d(given)
    if (
        points.dtype.kind not in "iuf"
        or points.ndim > 1
        or not (points.size and np.isfinite(points).all() and points.min() >= 0)
    ):
        raise InputError(f"{name} must be a list of numbers, none of them negative.")
    return points.astype(float)


def _fields(given: Any, step: float | None) -> Iterator[tuple[np.ndarray, float]]:
    """Each that is not empty, with its step."""
    if isinstance(given, str | os.PathLike):
        yield from _fields(map(Reconstruction.load, result_files(Path(given))), step)
    elif isinstance(given, RunShot):
        yield from _fields(given.stored or [], step)
    elif isinstance(given, Reconstruction):
        if given.psi_trap is not None and given.trap_axes_um is not None:
            yield from _fields(given.psi_trap, float(np.diff(given.trap_axes_um[0])[0]))
        else:
            yield from _fields(given.psi, given.pixel_um or given.pixel_x0)
    elif hasattr(given, "wave_numbers"):  # a gpe.Field, whose module loads torch
        yield from _fields(given.psi.numpy(force=True), float(given.step))
    elif getattr(given, "ndim", 0) == 2 and np.iscomplexobj(np.asarray(given)):
        if step is None:
            raise InputError("An array needs `step`, the distance between its points.")
        if (psi := as_field(given)).any():
            yield psi, step
    elif isinstance(given, Iterable) and getattr(given, "ndim", 3) > 2:
        for each in given:
            yield from _fields(each, step)
    else:
        raise InputError(
            "fields must be complex 2D arrays, results or folders of them. Give an image to "
            "bec_ray.reconstruct first, and a real field as psi + 0j."
        )
