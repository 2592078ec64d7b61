"""The method of simulated moments: Gauss–Newton steps on the mean summaries of an ensemble.

With r the difference of the data's mean summaries from the model's, C their covariance in one
simulated shot and J their slopes, the fit minimises χ² = n rᵀC⁻¹r plus the priors' terms. For N
shots and M simulated ones, 1/n = 1/N + 1/M, so the intervals include the simulation's own noise.
"""

import math
from dataclasses import dataclass

import numpy as np

from bec_ray.inference.forward import (
    BLUR,
    COUPLING,
    SCATTER,
    Optics,
    Simulator,
    from_q,
)
from bec_ray.inference.summaries import Summaries, whitening

MAX_Q = 30.0
LAMBDA_T_UM = (4.0, 200.0)
_BLOCK = 768
_SEARCH_STEPS = 6
# Without and with the flight. A grid of more points gets fewer shots, which bounds the time.
_USUAL_POINTS = (2000, 500)
# For each parameter: the offset that gives its slope, and its longest step.
_OFFSET = np.array([0.1, 0.08, 0.1, 0.25, 0.15, 0.03])
_REACH = np.array([0.7, 0.3, 0.4, 1.2, 0.6, 0.05])


@dataclass(frozen=True)
class Problem:
    """An ensemble's mean summaries, and what is known beforehand. A width of 0 fixes a value."""

    mean: np.ndarray
    shots: int
    summaries: Summaries
    optics: Optics
    prior: np.ndarray
    width: np.ndarray
    seed: int

    @property
    def free(self) -> np.ndarray:
        return np.flatnonzero(self.width)

    def bounded(self, parameters: np.ndarray) -> np.ndarray:
        blur = self.prior[BLUR]
        low = math.log(0.02), blur - 1.2, math.log(3), 0, math.log(LAMBDA_T_UM[0]), 0
        high = 0, blur + 1.2, math.log(60), from_q(MAX_Q), math.log(LAMBDA_T_UM[1]), 0.12
        return np.where(self.width > 0, np.clip(parameters, low, high), parameters)


@dataclass(frozen=True)
class Fit:
    """The model, made linear about a point, and the best parameters that this gives.

    `residual`, the columns of `slopes`, and the rows of `simulated` are whitened.
    """

    parameters: np.ndarray
    errors: np.ndarray  # 1σ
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
        fit = _linearise(problem, point, _BLOCK, _BLOCK, final=False)
        own_noise = math.sqrt(fit.weight / len(fit.simulated))
        point, settled = _advance(problem, point, fit, 0.25, max(0.5, 2 * own_noise))
        if settled:
            break
    return point, fit.chi_squared


def polish(problem: Problem, point: np.ndarray) -> tuple[Fit, bool]:
    """The fit, from simulations large enough to add little to its errors; and if it settled."""
    shots = int(np.clip(10 * problem.shots, 8 * _BLOCK, 32 * _BLOCK))
    # The flight costs ten times as much as the field.
    slope_shots = (2 if problem.optics.flight else 4) * _BLOCK
    for tolerance in ((0.1, 1.5), (0.25, 3)):
        fit = _linearise(problem, point, shots, slope_shots, final=True)
        point, settled = _advance(problem, point, fit, *tolerance)
        if settled:
            break
    return fit, settled


def _advance(
    problem: Problem, point: np.ndarray, fit: Fit, share: float, errors: float
) -> tuple[np.ndarray, bool]:
    """The next point, and whether the step was within `share` of the longest, or `errors` σ."""
    step = problem.bounded(fit.parameters) - point
    settled = np.all(np.abs(step) < np.maximum(share * _REACH, errors * fit.errors))
    return point + step / max(np.abs(step / _REACH).max(), 1), bool(settled)


def _linearise(
    problem: Problem, point: np.ndarray, shots: int, slope_shots: int, final: bool
) -> Fit:
    grid = problem.optics.grid(point)
    thrift = min(1, _USUAL_POINTS[problem.optics.flight] / grid.points)
    block = 6 * max(48, round(thrift * _BLOCK / 6))
    blocks, slopes = [], []
    for number in range(math.ceil(shots * thrift / block)):
        # The last step must not meet the noise that the search has already fitted.
        simulate = Simulator(problem.optics, grid, block, problem.seed, number + 100 * final)
        phase = simulate(point)
        blocks.append(problem.summaries(phase))
        if number * block < slope_shots * thrift:
            slopes.append(_slopes(problem, simulate, point, blocks[-1].mean(0), final))
    simulated = np.concatenate(blocks).astype(float)
    centre, white, free = simulated.mean(0), whitening(simulated), problem.free
    raw_slopes = np.mean(slopes, axis=0)
    residual, slope = (problem.mean - centre) @ white, white.T @ raw_slopes
    weight = 1 / (1 / problem.shots + 1 / len(simulated))
    stiffness, pull = problem.width[free] ** -2.0, (problem.prior - point)[free]
    covariance = np.linalg.inv(weight * slope.T @ slope + np.diag(stiffness))
    step = covariance @ (weight * slope.T @ residual + stiffness * pull)
    parameters, errors = point.copy(), np.zeros(len(point))
    parameters[free] += step
    errors[free] = np.sqrt(np.diag(covariance))
    chi_squared = weight * np.sum((residual - slope @ step) ** 2) + stiffness @ (pull - step) ** 2
    unit = np.linalg.norm(np.linalg.inv(white), axis=0) / math.sqrt(weight)
    deviations = (problem.mean - centre - raw_slopes @ step) / unit
    return Fit(
        parameters, errors, residual, slope, (simulated - centre) @ white, weight,
        float(chi_squared), deviations, phase,
    )  # fmt: skip


def _slopes(
    problem: Problem, simulate: Simulator, point: np.ndarray, centre: np.ndarray, final: bool
) -> np.ndarray:
    def mean_at(index: int, offset: float) -> np.ndarray:
        moved = point + offset * (np.arange(len(point)) == index)
        return problem.summaries(simulate(moved)).mean(0) if offset else centre

    columns = []
    for index in problem.free:
        up = _OFFSET[index]
        down = up if final and index != SCATTER else 0.0
        if index == COUPLING:
            down = min(down, point[index])
        columns.append((mean_at(index, up) - mean_at(index, -down)) / (up + down))
    return np.transpose(columns)
