"""A measured value with its interval, which is an 80% one throughout bec-ray."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

INTERVAL = (0.1, 0.9)


@dataclass(frozen=True)
class Estimate:
    """A value and its 80% interval: floats, or arrays of one shape."""

    value: Any
    low: Any
    high: Any


class Curve(NamedTuple):
    """An estimate `y` at each `x`."""

    x: np.ndarray
    y: Estimate


def summarise(values: np.ndarray) -> Estimate:
    """The data's own value, in row 0, with the percentiles of the resamples below it."""
    resampled = np.where(np.isnan(values[1:]).all(axis=0), 0.0, values[1:])
    low, high = np.where(np.isnan(values[0]), np.nan, np.nanquantile(resampled, INTERVAL, axis=0))
    return estimate(values[0], low, high)


def estimate(value: Any, low: Any, high: Any) -> Estimate:
    """With plain floats in place of arrays that have no axes."""
    return Estimate(*(each if np.ndim(each) else float(each) for each in (value, low, high)))


def mean_over_shots(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean along the first axis without any NaN, and half of its interval by Student's t.

    The mean of no shot is NaN. One shot shows no scatter, so its interval has no width.
    """
    from scipy.special import stdtrit

    count = np.isfinite(values).sum(axis=0)
    with np.errstate(invalid="ignore"):
        mean = np.nansum(values, axis=0) / count
        freedom = np.maximum(count - 1, 1)
        variance = np.nansum((values - mean) ** 2, axis=0) / (count * freedom)
    return mean, stdtrit(freedom, INTERVAL[1]) * np.sqrt(variance)
