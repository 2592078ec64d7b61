"""The method of simulated moments: Gauss–Newton steps on the mean summaries of an ensemble.

With r the difference of the data's mean summaries from the model's, C their covariance in one
simulated shot and J their slopes, the fit minimises χ² = n rᵀC⁻¹r plus the priors' terms. For N
shots and M simulated ones, 1/n = 1/N + 1/M, so the intervals include the simulation's own noise.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit, ndtr, ndtri

from bec_ray.core.estimates import INTERVAL, Estimate
from bec_ray.inference.forward import (
    BLUR,
    COUNTING,
    LAMBDA_T_UM,
    SCATTER,
    SHAPE,
    STATE,
    Imaging,
    Simulator,
    Spectrum,
)
from bec_ray.inference.summaries import Summaries, whitening

_BLOCK = 768
_SEARCH_STEPS = 8
_USUAL_POINTS = 300  # a grid of more points gets fewer shots, which bounds the time
# For each parameter: the offset that gives its slope and its longest step, both in `Problem.units`,
# and the range that can be simulated. `Problem.bounded` narrows the ranges that end at infinity.
_OFFSET, _REACH, _LEAST, _MOST = np.transpose(
    [
        (0.1, 0.7, math.log(0.02), 0),  # NOISE
        (0.02, 0.05, 0, 0.2),  # COUNTING
        (0.15, 0.4, -0.3, 1),  # OPACITY
        (0.15, 0.6, 0, np.inf),  # BLUR
        (0.1, 0.3, -0.5, 1),  # BLUR_ORDER
        (0.1, 0.4, math.log(3), math.log(60)),  # FLIGHT
        (0.15, 0.7, -0.6, 3),  # DROP
        (0.03, 0.05, 0, 0.12),  # SCATTER
        (1, 4, 0, 1 - 1e-6),  # SHAPE
        (0.1, 0.8, -np.inf, np.inf),  # LEVEL
    ]
)
HALF_WIDTH = float(ndtri(INTERVAL[1]))  # of an 80% interval, in standard deviations
LENGTH_WIDTH = 0.7  # of the prior of ln λ_T
DRAWS = 1999
_LARGEST_DRAW = 1000  # shots; the mean of more is no further from Gaussian


@dataclass(frozen=True)
class Problem:
    """An ensemble's mean summaries, and what is known beforehand. A width of 0 fixes a value."""

    mean: np.ndarray
    shots: int
    summaries: Summaries
    imaging: Imaging
    spectrum: Spectrum
    prior: np.ndarray
    width: np.ndarray
    lambda_t_um: float  # the centre of its prior
    seed: int

    @property
    def free(self) -> np.ndarray:
        return np.flatnonzero(self.width)

    def units(self, parameters: np.ndarray) -> np.ndarray:
        """Of the steps in each parameter."""
        units = np.ones(len(parameters))
        units[BLUR] = parameters[BLUR] + self.imaging.pupil_um**2 + self.imaging.pixel_um**2 / 12
        units[SHAPE] = self.spectrum.shape_step(parameters)
        return units

    def bounded(self, parameters: np.ndarray) -> np.ndarray:
        """The nearest parameters that can be simulated."""
        low, high = _LEAST.copy(), _MOST.copy()
        low[STATE[1]] = self.spectrum.least_level
        high[BLUR] = 10 * self.prior[BLUR] + self.imaging.pupil_um**2
        parameters = np.where(self.width > 0, np.clip(parameters, low, high), parameters)
        q, lambda_t_um = self.spectrum.state(parameters)
        length = float(np.clip(lambda_t_um, *LAMBDA_T_UM))
        parameters[STATE] = self.spectrum.of(q * math.sqrt(length / lambda_t_um), length)
        return parameters

    def simulator(self, parameters: np.ndarray, shots: int) -> partial[Simulator]:
        """Makes each block of about this many shots, or fewer on a long grid."""
        grid = self.imaging.grid(parameters, self.spectrum.state(parameters)[1])
        count = 6 * max(16, round(min(1, _USUAL_POINTS / grid.points) * shots / 6))
        return partial(Simulator, self.imaging, self.spectrum, grid, count, self.seed)


@dataclass(frozen=True)
class Fit:
    """The model, made linear about a point, and the best parameters that this gives.

    `residual`, the columns of `slopes`, and the rows of `simulated` are whitened.
    """

    parameters: np.ndarray
    errors: np.ndarray  # 1σ
    region: Region
    residual: np.ndarray  # at the point
    slopes: np.ndarray  # (summaries, free parameters)
    simulated: np.ndarray  # (shots, summaries), about their mean
    weight: float  # n
    chi_squared: float  # at `parameters`, priors included
    deviations: np.ndarray  # of each summary, at `parameters`, in standard errors
    example: np.ndarray  # some simulated phases


def search(problem: Problem, start: np.ndarray) -> tuple[np.ndarray, float]:
    """Parameters near the best, from small simulations, and their χ²."""
    point = problem.bounded(start)
    for _ in range(_SEARCH_STEPS):
        fit = _linearise(problem, point, 1, 1, final=False)
        own_noise = math.sqrt(fit.weight / len(fit.simulated))
        point, settled = _advance(problem, point, fit, 0.25, max(0.5, 2 * own_noise))
        if settled:
            break
    return point, fit.chi_squared


def refine(problem: Problem, point: np.ndarray) -> tuple[Fit, bool]:
    """The fit, from simulations large enough to add little to its errors; and if it settled."""
    blocks = int(np.clip(12 * problem.shots / _BLOCK, 8, 40))
    # The flight costs several times as much as the field.
    slope_blocks = (2 if problem.imaging.flight else 4) * (2 if problem.shots > 600 else 1)
    for tolerance in ((0.1, 1), (0.2, 2), (0.3, 3)):
        fit = _linearise(problem, point, blocks, slope_blocks, final=True)
        point, settled = _advance(problem, point, fit, *tolerance)
        if settled:
            break
    return fit, settled


def _advance(
    problem: Problem, point: np.ndarray, fit: Fit, share: float, errors: float
) -> tuple[np.ndarray, bool]:
    """The next point, and whether the step was within `share` of the longest, or `errors` σ."""
    step, reach = problem.bounded(fit.parameters) - point, _REACH * problem.units(point)
    settled = np.all(np.abs(step) < np.maximum(share * reach, errors * fit.errors))
    return problem.bounded(point + step / max(np.abs(step / reach).max(), 1)), bool(settled)


def _linearise(
    problem: Problem, point: np.ndarray, blocks: int, slope_blocks: int, final: bool
) -> Fit:
    simulator, parts, slopes = problem.simulator(point, _BLOCK), [], []
    for number in range(blocks):
        # The last step must not meet the noise that the search has already fitted.
        simulate = simulator(number + 100 * final)
        phase = simulate(point)
        parts.append(problem.summaries(phase))
        if number < slope_blocks:
            slopes.append(_slopes(problem, simulate, point, parts[-1].mean(0), final))
    simulated = np.concatenate(parts).astype(float)
    centre, white, free = simulated.mean(0), whitening(simulated), problem.free
    raw_slopes = np.mean(slopes, axis=0)
    residual, slope = (problem.mean - centre) @ white, white.T @ raw_slopes
    weight = 1 / (1 / problem.shots + 1 / (Simulator.INDEPENDENT * len(simulated)))
    stiffness, pull = problem.width[free] ** -2.0, (problem.prior - point)[free]
    covariance = np.linalg.inv(weight * slope.T @ slope + np.diag(stiffness))
    step = covariance @ (weight * slope.T @ residual + stiffness * pull)
    # The prior of λ_T is not Gaussian in these parameters, so the last two are found on a grid.
    linear, own = point[STATE] + step[-2:], covariance[-2:, -2:]
    region = best_region(linear, own, problem.spectrum, problem.lambda_t_um)
    gain = covariance[:, -2:] @ np.linalg.inv(own)
    step += gain @ (region.best - linear)
    covariance += gain @ (region.covariance - own) @ gain.T
    parameters, errors = point.copy(), np.zeros(len(point))
    parameters[free] += step
    errors[free] = np.sqrt(np.diag(covariance).clip(min=1e-18))
    chi_squared = weight * np.sum((residual - slope @ step) ** 2) + stiffness @ (pull - step) ** 2
    unit = np.linalg.norm(np.linalg.inv(white), axis=0) / math.sqrt(weight)
    deviations = (problem.mean - centre - raw_slopes @ step) / unit
    return Fit(
        parameters, errors, region, residual, slope, (simulated - centre) @ white, weight,
        float(chi_squared) + region.penalty, deviations, phase,
    )  # fmt: skip


def _slopes(
    problem: Problem, simulate: Simulator, point: np.ndarray, centre: np.ndarray, final: bool
) -> np.ndarray:
    def mean_at(index: int, offset: float) -> np.ndarray:
        moved = point + offset * (np.arange(len(point)) == index)
        return problem.summaries(simulate(moved)).mean(0) if offset else centre

    columns, offsets = [], _OFFSET * problem.units(point)
    for index in problem.free:
        up = offsets[index]
        down = up if final and index not in (COUNTING, SCATTER) else 0.0
        if index in (BLUR, SHAPE):
            down = min(down, point[index])
        columns.append((mean_at(index, up) - mean_at(index, -down)) / (up + down))
    return np.transpose(columns)


@dataclass(frozen=True)
class Region:
    """The states whose χ² is within 1.28² of the least."""

    best: np.ndarray  # (shape, level)
    covariance: np.ndarray  # of a Gaussian that fills as much
    penalty: float  # the prior's term in χ², at the best
    q: Estimate  # its upper end is infinite where the noise could hide all of the gas's own
    lambda_t_um: Estimate


def best_region(
    centre: np.ndarray, covariance: np.ndarray, spectrum: Spectrum, lambda_t_um: float
) -> Region:
    """For a Gaussian likelihood of (shape, level), and a prior of ln λ_T around `lambda_t_um`."""
    error = math.sqrt(covariance[0, 0])
    shapes = np.r_[0, expit(np.linspace(-10, 10, 201)), centre[0] + error * np.linspace(-4, 4, 161)]
    shapes = np.unique(shapes.clip(0, expit(10)))[:, None]
    tilt = covariance[0, 1] / covariance[0, 0]
    likeliest = centre[1] + tilt * (shapes - centre[0])
    spread = math.sqrt(covariance[1, 1] - tilt * covariance[0, 1])
    levels = (likeliest + spread * np.linspace(-3, 3, 61)).clip(spectrum.least_level, 20)
    q, length = spectrum.scales(shapes, levels)
    penalty = (np.log(length / lambda_t_um) / LENGTH_WIDTH) ** 2
    total = ((shapes - centre[0]) / error) ** 2 + ((levels - likeliest) / spread) ** 2 + penalty
    best = np.unravel_index(total.argmin(), total.shape)
    inside = total <= total[best] + HALF_WIDTH**2
    states = np.stack(np.broadcast_arrays(shapes, levels), axis=-1)
    # A grid's points are not evenly spread, so the size comes from the region's ends.
    ends = states[inside]
    axis = (ends[ends[:, 0].argmax()] - ends[ends[:, 0].argmin()]) / (2 * HALF_WIDTH)
    unbounded = levels[inside].min() <= spectrum.least_level
    # Where the blur hides l_J, the likeliest λ_T is more often too high than too low. The median
    # is not, but it needs both ends of the region. Its prior is flat in asinh(Q²/4).
    (a, b), (c, d) = np.gradient(np.arcsinh(q**2 / 4)), np.gradient(np.log(length))
    weight = np.exp((total[best] - total) / 2) * np.abs(a * d - b * c)

    def estimate(values: np.ndarray) -> Estimate:
        low, high = values[inside].min(), values[inside].max()
        if unbounded or inside[0].any():
            return Estimate(float(values[best]), float(low), float(high))
        median = np.quantile(values.ravel(), 0.5, weights=weight.ravel(), method="inverted_cdf")
        return Estimate(float(median.clip(low, high)), float(low), float(high))

    return Region(
        best=states[best],
        covariance=np.outer(axis, axis) + np.diag([0, spread**2]),
        penalty=float(penalty[best]),
        q=replace(estimate(q), high=math.inf) if unbounded else estimate(q),
        lambda_t_um=estimate(length),
    )


def non_negative_interval(value: float, error: float) -> tuple[float, float]:
    """Feldman and Cousins' 80% interval for a mean μ ≥ 0, from one Gaussian measurement.

    It is value ± 1.28 error far from zero. Near zero it keeps its coverage, and is never empty.
    """
    x = value / error
    mu = np.linspace(max(x - 3, 1e-9), max(x, 0) + 3, 3001)
    ratio = (x - mu) ** 2 - min(x, 0) ** 2
    root = np.sqrt(ratio)
    tail = ndtr(-root) + ndtr(-np.where(root < mu, root, (ratio + mu**2) / (2 * mu)))
    inside = mu[tail >= 2 * INTERVAL[0]]
    return (0.0 if math.isclose(inside[0], 1e-9) else error * inside[0]), error * inside[-1]


def p_value(fit: Fit, shots: int, rng: np.random.Generator) -> float:
    """How often a thermal ensemble of this size fits as badly: 1/2000 at least.

    The statistic is the part of χ² that no change of a free parameter removes. Its distribution
    comes from ensembles drawn from the simulated shots, since rare thermal windings give it a
    longer tail than a χ² law has.
    """
    across = np.linalg.svd(fit.slopes).U[:, fit.slopes.shape[1] :]
    found = fit.weight * np.sum((fit.residual @ across) ** 2)
    single, size = (fit.simulated @ across).astype(np.float32), min(shots, _LARGEST_DRAW)
    sums = np.zeros((DRAWS, across.shape[1]), np.float32)
    for picks in rng.integers(len(single), size=(size, DRAWS)):
        sums += single.take(picks, axis=0)
    return float(1 + np.sum(np.square(sums).sum(axis=1) / size >= found)) / (DRAWS + 1)
