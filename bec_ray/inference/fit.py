"""The method of simulated moments: Gauss–Newton steps on the mean summaries of an ensemble.

With r the difference of the data's mean summaries from the model's, C their covariance in one
simulated shot and J their slopes, the fit minimises χ² = n rᵀC⁻¹r plus the priors' terms. For N
shots and M simulated ones, 1/n = 1/N + 1/M, so the intervals include the simulation's own noise.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from bec_ray.inference.forward import Optics, Simulator
from bec_ray.inference.intervals import Region, best_region
from bec_ray.inference.parameters import (
    BLUR,
    COUNTING,
    LAMBDA_T_UM,
    SCATTER,
    SHAPE,
    STATE,
    Spectrum,
)
from bec_ray.inference.summaries import Summaries, whitening

_BLOCK = 768
_SEARCH_STEPS = 8
_USUAL_POINTS = 300  # a grid of more points gets fewer shots, which bounds the time
# For each parameter: the offset that gives its slope, and its longest step. See `Problem.units`.
_OFFSET = np.array([0.1, 0.02, 0.15, 0.15, 0.1, 0.1, 0.15, 0.03, 1, 0.1])
_REACH = np.array([0.7, 0.05, 0.4, 0.6, 0.3, 0.4, 0.7, 0.05, 4, 0.8])


@dataclass(frozen=True)
class Problem:
    """An ensemble's mean summaries, and what is known beforehand. A width of 0 fixes a value."""

    mean: np.ndarray
    shots: int
    summaries: Summaries
    optics: Optics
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
        units[BLUR] = parameters[BLUR] + self.optics.pupil_um**2 + self.optics.pixel_um**2 / 12
        units[SHAPE] = self.spectrum.shape_step(parameters)
        return units

    def bounded(self, parameters: np.ndarray) -> np.ndarray:
        """The nearest parameters that can be simulated."""
        widest = 10 * self.prior[BLUR] + self.optics.pupil_um**2
        low = math.log(0.02), 0, -0.3, 0, -0.5, math.log(3), -0.6, 0, 0, self.spectrum.least_level
        high = 0, 0.2, 1, widest, 1, math.log(60), 3, 0.12, 1 - 1e-6, np.inf
        parameters = np.where(self.width > 0, np.clip(parameters, low, high), parameters)
        q, lambda_t_um = self.spectrum.state(parameters)
        length = float(np.clip(lambda_t_um, *LAMBDA_T_UM))
        parameters[STATE] = self.spectrum.of(q * math.sqrt(length / lambda_t_um), length)
        return parameters

    def simulator(self, parameters: np.ndarray, shots: int) -> partial[Simulator]:
        """Makes each block of about this many shots, or fewer on a long grid."""
        grid = self.optics.grid(parameters, self.spectrum.state(parameters)[1])
        count = 6 * max(16, round(min(1, _USUAL_POINTS / grid.points) * shots / 6))
        return partial(Simulator, self.optics, self.spectrum, grid, count, self.seed)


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


def polish(problem: Problem, point: np.ndarray) -> tuple[Fit, bool]:
    """The fit, from simulations large enough to add little to its errors; and if it settled."""
    blocks = int(np.clip(12 * problem.shots / _BLOCK, 8, 40))
    # The flight costs several times as much as the field.
    slope_blocks = (2 if problem.optics.flight else 4) * (2 if problem.shots > 600 else 1)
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
