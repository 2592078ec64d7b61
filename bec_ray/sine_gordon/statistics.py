"""Statistics of an ensemble of shots, each with an 80% bootstrap interval.

Every function takes phases of shape (shots, pixels) in radians, wrapped or not. NaN marks a
missing pixel, which is left out. Whole shots are resampled, since a shot's pixels are correlated.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bec_ray.core.errors import InputError, check_integer, check_number
from bec_ray.core.estimates import Curve, Estimate, summarise
from bec_ray.sine_gordon.phases import as_phases, wrap

MAX_GROUPS = 1024  # more shots than this are resampled in random groups, which is as good


class DriftDiffusion(NamedTuple):
    phase: np.ndarray  # the centres of the bins
    drift: Estimate  # ⟨Δφ⟩/Δx in rad/µm: A(φ), for an ideal field and small pixels
    diffusion: Estimate  # Var Δφ / 2Δx in rad²/µm: D = 2/λ_T, likewise


class Bootstrap:
    """Shots dealt into groups, and how often each resample draws each group."""

    def __init__(self, phases: np.ndarray, resamples: int, seed: int) -> None:
        check_integer("resamples", resamples, at_least=10, at_most=10_000)
        if len(phases) < 2:
            raise InputError("An interval needs at least 2 shots. Give phases as (shots, pixels).")
        rng = np.random.default_rng(check_integer("seed", seed))
        groups = min(len(phases), MAX_GROUPS)
        self.phases, self.order = phases, rng.permutation(len(phases))
        draws = rng.multinomial(groups, np.full(groups, 1 / groups), resamples)
        self.weights = np.vstack([np.ones(groups), draws])  # row 0 is the data as it is

    def layers(self) -> list[np.ndarray]:
        """Indices of shots, one from each group; the last layer may reach only the first groups."""
        groups = self.weights.shape[1]
        return np.split(self.order, range(groups, len(self.order), groups))

    def sums(self, per_shot: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The sum over shots of `per_shot`, which gives (shots, …), for each row of `weights`."""
        first, *others = self.layers()
        total = per_shot(self.phases[first]).astype(float)
        for layer in others:
            total[: len(layer)] += per_shot(self.phases[layer])
        return np.tensordot(self.weights, total, axes=1)

    def mean(self, values: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The mean of `values`, which gives (shots, …, n), over shots and its last axis."""

        def total_and_count(phases: np.ndarray) -> np.ndarray:
            terms = values(phases)
            return np.stack([np.nansum(terms, axis=-1), np.sum(~np.isnan(terms), axis=-1)], axis=-1)

        sums = self.sums(total_and_count)
        return _ratio(sums[..., 0], sums[..., 1])


def coherence_factor(phases: np.ndarray, *, resamples: int = 1000, seed: int = 0) -> Estimate:
    """⟨cos φ⟩ over shots and pixels.

    >>> coherence_factor(np.zeros((10, 35)))
    Estimate(value=1.0, low=1.0, high=1.0)
    """
    return summarise(Bootstrap(as_phases(phases), resamples, seed).mean(np.cos))


def circular_mean(phases: np.ndarray, *, resamples: int = 1000, seed: int = 0) -> Estimate:
    """arg ⟨exp iφ⟩. It is 0 for coupled gases unless the phases carry an offset."""
    means = Bootstrap(as_phases(phases), resamples, seed).mean(
        lambda phi: np.stack([np.cos(phi), np.sin(phi)], axis=1)
    )
    angles = np.arctan2(means[:, 1], means[:, 0])
    return summarise(angles[0] + wrap(angles - angles[0]))


def phase_histogram(
    phases: np.ndarray,
    *,
    bins: int = 41,
    limit: float = np.pi,
    resamples: int = 1000,
    seed: int = 0,
) -> Curve:
    """The probability density of φ, per radian, from −`limit` to `limit`.

    Up to a limit of π the phases are wrapped. Beyond it they are unwrapped, with each shot's
    central pixel within ±π, so that windings show as side peaks at ±2π.
    """
    values = wrap if check_number("limit", limit, above=0) <= np.pi else np.asarray
    return _histogram(Bootstrap(as_phases(phases), resamples, seed), values, bins, limit)


def increments(phases: np.ndarray, distance: int = 1) -> np.ndarray:
    """φ_i − φ_(i − distance) of the unwrapped phases: (shots, pixels − distance)."""
    return _differences(as_phases(phases), distance)


def increment_histogram(
    phases: np.ndarray,
    distance: int = 1,
    *,
    bins: int = 41,
    limit: float = np.pi,
    resamples: int = 1000,
    seed: int = 0,
) -> Curve:
    """The probability density of the increments over `distance` pixels, per radian."""
    bootstrap = Bootstrap(as_phases(phases), resamples, seed)
    return _histogram(bootstrap, lambda phi: _differences(phi, distance), bins, limit)


def drift_and_diffusion(
    phases: np.ndarray, pixel_um: float, *, bins: int = 21, resamples: int = 1000, seed: int = 0
) -> DriftDiffusion:
    """The mean and variance of the step to the next pixel, against the present phase (wrapped).

    A bin with fewer than two steps in it is NaN.
    """
    check_number("pixel_um", pixel_um, above=0)
    centres = _bin_centres(bins, np.pi)

    def powers(phi: np.ndarray) -> np.ndarray:
        step = _differences(phi, 1)
        present = np.where(np.isnan(step), np.nan, wrap(phi[:, :-1]))
        return np.stack([_binned(present, bins, np.pi, w) for w in (None, step, step**2)], axis=-1)

    sums = Bootstrap(as_phases(phases), resamples, seed).sums(powers)
    count, first, second = np.moveaxis(sums, -1, 0)
    count[count < 2] = np.nan
    variance = (second - first**2 / count) / (count - 1)
    return DriftDiffusion(
        centres, summarise(first / count / pixel_um), summarise(variance / (2 * pixel_um))
    )


def correlation(
    phases: np.ndarray, pixel_um: float, *, resamples: int = 1000, seed: int = 0
) -> Curve:
    """The circular two-point correlation ⟨cos(φ(x + d) − φ(x))⟩ against the distance d in µm."""
    check_number("pixel_um", pixel_um, above=0)
    checked = as_phases(phases)
    pixels = checked.shape[1]

    def lagged_sums(phi: np.ndarray) -> np.ndarray:
        known = ~np.isnan(phi)
        signals = np.stack([np.where(known, np.exp(1j * phi), 0), known], axis=1)
        return np.fft.ifft(np.abs(np.fft.fft(signals, 2 * pixels)) ** 2)[..., :pixels].real

    sums = Bootstrap(checked, resamples, seed).sums(lagged_sums)
    return Curve(np.arange(pixels) * pixel_um, summarise(_ratio(sums[:, 0], np.rint(sums[:, 1]))))


def _differences(phases: np.ndarray, distance: int) -> np.ndarray:
    check_integer("distance (in pixels)", distance, at_least=1, at_most=phases.shape[1] - 1)
    return phases[:, distance:] - phases[:, :-distance]


def _histogram(
    bootstrap: Bootstrap, values: Callable[[np.ndarray], np.ndarray], bins: int, limit: float
) -> Curve:
    """Values beyond the limit count towards the total, so that densities can be compared."""
    centres = _bin_centres(bins, limit)

    def counts(phi: np.ndarray) -> np.ndarray:
        terms = values(phi)
        return np.column_stack([_binned(terms, bins, limit), np.sum(~np.isnan(terms), axis=1)])

    sums = bootstrap.sums(counts)
    return Curve(centres, summarise(_ratio(sums[:, :-1], sums[:, -1:] * 2 * limit / bins)))


def _bin_centres(bins: int, limit: float) -> np.ndarray:
    check_integer("bins", bins, at_least=1, at_most=10_000)
    return (2 * np.arange(bins) + 1 - bins) * check_number("limit", limit, above=0) / bins


def _binned(
    values: np.ndarray, bins: int, limit: float, weights: np.ndarray | None = None
) -> np.ndarray:
    """Each shot's histogram: (shots, bins)."""
    inside = np.abs(values) <= limit
    index = np.minimum(((values[inside] + limit) * bins / (2 * limit)).astype(int), bins - 1)
    index += bins * np.nonzero(inside)[0]
    counts = np.bincount(index, None if weights is None else weights[inside], len(values) * bins)
    return counts.reshape(-1, bins)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)
