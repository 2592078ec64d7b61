"""The connected fourth moment M⁽⁴⁾, which measures how far the field is from Gaussian."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from numba import njit

from bec_ray.core.errors import InputError, check_integer
from bec_ray.core.estimates import Estimate, summarise
from bec_ray.sine_gordon.phases import as_phases
from bec_ray.sine_gordon.statistics import Bootstrap

MAX_PIXELS = 128  # the work grows as the fourth power
_CHUNK = 2048  # products that are resampled in one matrix product


@dataclass(frozen=True)
class FourthMoment(Estimate):
    shots: int  # the shots used: those with no missing pixel


def fourth_moment(
    phases: np.ndarray, *, reference: int | None = None, resamples: int = 1000, seed: int = 0
) -> FourthMoment:
    """M⁽⁴⁾ = Σ |⟨d₁ d₂ d₃ d₄⟩_c| / Σ |⟨d₁ d₂ d₃ d₄⟩|, over pixels j₁ ≤ j₂ ≤ j₃ ≤ j₄.

    Here d = φ_j − φ_reference, and the reference is the central pixel unless given. Noise adds to
    a sum of magnitudes, so even a Gaussian field gives a value above 0: compare ensembles of equal
    size. Resampling adds that bias a second time, so the interval is moved back by the shift of
    the resamples' median. Shots with a missing pixel are left out, and `shots` counts the rest.
    """
    checked = as_phases(phases)
    pixels = checked.shape[1]
    if not 2 <= pixels <= MAX_PIXELS:
        raise InputError(
            f"M⁽⁴⁾ takes 2 to {MAX_PIXELS} pixels, got {pixels}. Crop or bin the shots."
        )
    reference = pixels // 2 if reference is None else reference
    check_integer("reference", reference, at_most=pixels - 1)
    whole = checked[~np.isnan(checked).any(axis=1)]
    if len(whole) < 2:
        raise InputError(
            f"M⁽⁴⁾ needs at least 2 shots with no missing pixel, and has {len(whole)}. "
            "Crop the faint ends of the gas."
        )
    relative = np.delete(whole - whole[:, reference, None], reference, axis=1)
    values = _resampled(Bootstrap(relative, resamples, seed))
    values[1:] = np.maximum(values[1:] + values[0] - np.median(values[1:]), 0)
    found = summarise(values)
    return FourthMoment(found.value, found.low, found.high, len(whole))


def _resampled(bootstrap: Bootstrap) -> np.ndarray:
    """M⁽⁴⁾ for each row of the weights. Every moment of every resample is one matrix product."""
    n, layers = bootstrap.phases.shape[1], bootstrap.layers()
    # An extra pixel, which is 1 in every shot, lets a product of four stand for one of fewer.
    data = np.zeros((len(layers), n + 1, bootstrap.weights.shape[1]), np.float32)
    for slab, layer in zip(data, layers, strict=True):
        slab[:n, : len(layer)], slab[n, : len(layer)] = bootstrap.phases[layer].T, 1
    weights = bootstrap.weights.T
    weights = (weights / (data[:, n].sum(axis=0) @ weights)).astype(np.float32)

    def moments(factors: np.ndarray) -> np.ndarray:
        return _products(data, factors) @ weights

    # Moments up to the third, with rising pixels; `row` finds one by its pixels.
    triples = np.array(list(combinations_with_replacement(range(n + 1), 3)))
    row = np.zeros((n + 1,) * 3, np.int64)
    row[tuple(triples.T)] = np.arange(len(triples))
    lower = np.concatenate([moments(part) for part in _chunks(n, triples)])
    sums = np.zeros((2, weights.shape[1]))
    real = triples[triples[:, 2] < n]
    for first in range(n):
        for factors in _chunks(first, real[real[:, 0] >= first]):
            _accumulate(moments(factors), factors, lower, row, sums)
    return np.divide(sums[0], sums[1], out=np.zeros(len(sums[0])), where=sums[1] > 0)


def _chunks(first: int, triples: np.ndarray) -> list[np.ndarray]:
    factors = np.column_stack([np.full(len(triples), first), triples])
    return np.split(factors, range(_CHUNK, len(factors), _CHUNK))


@njit(cache=True, fastmath=True)
def _products(data: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Each group's sum of d_i d_j d_k d_l, for each row (i, j, k, l) of `factors`."""
    result = np.zeros((len(factors), data.shape[2]), np.float32)
    for start in range(0, len(factors), 32):  # few enough sums to stay in cache
        for layer in range(len(data)):
            slab = data[layer]  # indexing keeps it contiguous for numba; iterating does not
            for index in range(start, min(start + 32, len(factors))):
                i, j, k, m = factors[index]
                a, b, c, d, total = slab[i], slab[j], slab[k], slab[m], result[index]
                for group in range(len(total)):
                    total[group] += a[group] * b[group] * c[group] * d[group]
    return result


@njit(cache=True, fastmath=True)
def _accumulate(
    fourth: np.ndarray, factors: np.ndarray, lower: np.ndarray, row: np.ndarray, sums: np.ndarray
) -> None:
    """Add the magnitudes of the cumulants to sums[0], and those of the moments to sums[1]."""
    one = len(row) - 1
    connected, full = np.zeros(fourth.shape[1], np.float32), np.zeros(fourth.shape[1], np.float32)
    for index in range(len(factors)):
        i, j, k, m = factors[index]
        a, b = lower[row[i, one, one]], lower[row[j, one, one]]
        c, d = lower[row[k, one, one]], lower[row[m, one, one]]
        ab, ac, ad = lower[row[i, j, one]], lower[row[i, k, one]], lower[row[i, m, one]]
        bc, bd, cd = lower[row[j, k, one]], lower[row[j, m, one]], lower[row[k, m, one]]
        abc, abd = lower[row[i, j, k]], lower[row[i, j, m]]
        acd, bcd = lower[row[i, k, m]], lower[row[j, k, m]]
        abcd, two, six = fourth[index], np.float32(2), np.float32(6)
        for r in range(len(abcd)):
            a_b, c_d = a[r] * b[r], c[r] * d[r]
            threes = a[r] * bcd[r] + b[r] * acd[r] + c[r] * abd[r] + d[r] * abc[r]
            pairs = ab[r] * cd[r] + ac[r] * bd[r] + ad[r] * bc[r]
            mixed = (
                ab[r] * c_d
                + cd[r] * a_b
                + b[r] * (ac[r] * d[r] + ad[r] * c[r])
                + a[r] * (bc[r] * d[r] + bd[r] * c[r])
            )
            connected[r] += abs(abcd[r] - threes - pairs + two * mixed - six * a_b * c_d)
            full[r] += abs(abcd[r])
    sums[0] += connected
    sums[1] += full
