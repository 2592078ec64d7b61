"""The decay of the vortex number with the hold time."""

from dataclasses import astuple, dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from bec_ray.core.errors import InputError
from bec_ray.core.estimates import Estimate, summarise
from bec_ray.turbulence.number import count_of
from bec_ray.turbulence.shots import Shots, configurations

Model = Literal["both", "one-body", "two-body"]
_FREE = {"both": [0, 1, 2], "one-body": [0, 1], "two-body": [0, 2]}  # of N₀, Γ₁ and Γ₂
_RESAMPLES = 1000


@dataclass(frozen=True)
class Decay:
    """dN/dt = −Γ₁N − Γ₂N². Times and rates are in the unit of the given times.

    Attributes:
        start: the first time, at which N is `initial`.
        one_body, two_body: Γ₁, as of vortices that drift out, and Γ₂, as of pairs that annihilate.
        half_life: how long N takes to fall to half of `initial`.
        p_value: of the mean numbers' χ² about the curve. Under 0.01, the law does not fit. It is
            NaN unless the shots repeat each time.
    """

    start: float
    initial: Estimate
    one_body: Estimate
    two_body: Estimate
    half_life: Estimate
    p_value: float

    def at(self, times: ArrayLike) -> np.ndarray:
        """The fitted number."""
        rates = self.initial.value, self.one_body.value, self.two_body.value
        return _number(np.asarray(times, float) - self.start, *rates)


def fit_decay(times: ArrayLike, shots: Shots, model: Model = "both") -> Decay:
    """Fit N(t) = N₀ e^(−Γ₁t) / (1 + N₀Γ₂(1 − e^(−Γ₁t))/Γ₁), with t from the first time.

    Args:
        times: of each shot. One that is None or NaN is left out, as is an undetermined shot.
        shots: whose numbers are corrected as by `vortex_number`; or plain numbers; or a list
            with a group of shots for each time.
        model: "one-body" holds Γ₂ at 0, and "two-body" Γ₁.

    It maximises Poisson's likelihood. The intervals come from refits to means that scatter as the
    shots do about the curve, so they do not rely on that distribution.
    """
    from scipy.optimize import approx_fprime, least_squares, nnls
    from scipy.special import chdtrc

    if not isinstance(model, str) or model not in _FREE:
        raise InputError(f"model must be one of {', '.join(_FREE)}, got {model!r}.")
    free, (times, counts, doubts) = _FREE[model], _points(times, shots)
    holds, group, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if len(holds) < len(free) or len(times) <= len(free) or not counts.any():
        raise InputError(
            f"A fit of the decay needs vortices, and over {len(free)} shots at {len(free)} times "
            f"or more. There are {len(times)} at {len(holds)}."
        )
    means, shift = (np.bincount(group, each) / sizes for each in (counts, doubts))
    span, top = np.ptp(holds), means.max()
    units = np.array([top, 1 / span, 1 / (span * top)])

    def rates(scaled: np.ndarray) -> np.ndarray:
        return np.bincount(free, scaled, minlength=3) * units

    def law(scaled: np.ndarray) -> np.ndarray:
        return _number(holds - holds[0], *rates(scaled)) + 1e-12

    def residuals(scaled: np.ndarray) -> np.ndarray:
        """The signed roots of Poisson's deviance."""
        excess = np.maximum(means / (curve := law(scaled)) - 1, -1 + 1e-15)
        deviance = curve * ((1 + excess) * np.log1p(excess) - excess)
        return np.asarray(np.sign(excess) * np.sqrt(2 * sizes * deviance.clip(0)))

    best = least_squares(residuals, np.ones(len(free)), bounds=(0, np.inf), method="dogbox").x
    curve = law(best)
    scatter = (
        np.bincount(group, (counts - curve[group]) ** 2) * len(times) / (len(times) - len(free))
    )
    noise = np.random.default_rng(0).normal(size=(_RESAMPLES, len(holds) + 1))
    drawn = noise[:, 1:] * np.sqrt(scatter) / sizes + noise[:, :1] * shift
    # Each refit is linear about the best one, but keeps its rates from being negative.
    weights = np.sqrt(sizes / curve)
    slopes = weights[:, None] * approx_fprime(best, law)
    fits = [best, *(nnls(slopes, slopes @ best + weights * each)[0] for each in drawn)]
    initial, first, second = np.transpose(list(map(rates, fits)))
    within = np.bincount(group, (counts - means[group]) ** 2) / np.maximum(sizes - 1, 1)
    squares = sizes * (means - curve) ** 2 / np.maximum(within, 1 / sizes)
    testable = sizes.min() >= 5 and len(holds) > len(free)
    return Decay(
        float(holds[0]),
        summarise(initial),
        summarise(first),
        summarise(second),
        _half_life(initial, first, second),
        float(chdtrc(len(holds) - len(free), squares.sum())) if testable else np.nan,
    )


def _number(time: np.ndarray, initial: float, first: float, second: float) -> np.ndarray:
    from scipy.special import exprel

    return np.asarray(
        initial * np.exp(-first * time) / (1 + initial * second * time * exprel(-first * time))
    )


def _half_life(initial: np.ndarray, first: np.ndarray, second: np.ndarray) -> Estimate:
    """ln(1 + x)/Γ₁ with x = Γ₁/(Γ₁ + N₀Γ₂), which stays finite as either rate vanishes."""
    total = np.maximum(first + initial * second, 1e-200)
    x = np.maximum(first / total, 1e-300)
    found = astuple(summarise(np.log1p(x) / x / total))
    return Estimate(*(each if each < 1e100 else np.inf for each in found))


def _points(times: Any, shots: Shots) -> np.ndarray:
    """(3, shots): the time, the corrected count, and the doubt of its correction."""
    try:
        holds = np.array(times, float)
    except TypeError, ValueError:
        raise InputError("times must be numbers, one for each shot.") from None
    if (numbers := _plain_numbers(shots)) is not None:
        groups = [[(number, 0.0)] for number in numbers]
    else:
        groups = [
            [count_of(shot)[:2] for shot in configurations(each) if shot is not None]
            for each in (shots if isinstance(shots, list | tuple) else configurations(shots))
        ]
    if holds.shape != (len(groups),):
        raise InputError(f"times must have a value for each of the {len(groups)} shots.")
    rows = [(hold, *count) for hold, own in zip(holds, groups, strict=True) for count in own]
    points = np.reshape(rows, (-1, 3))
    if (points[:, 1] < 0).any():
        raise InputError("A number of vortices must not be negative.")
    return points[np.isfinite(points).all(axis=1)].T


def _plain_numbers(shots: Shots) -> np.ndarray | None:
    """A list or a column of counts."""
    is_list = isinstance(shots, list | tuple) and all(isinstance(n, Real | None) for n in shots)
    is_column = (
        hasattr(shots, "__array__")
        and np.ndim(shots) == 1
        and np.asarray(shots).dtype.kind in "iuf"
    )
    return np.asarray(shots, float) if is_list or is_column else None
