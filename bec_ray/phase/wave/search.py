"""The search for phases that put the measured amplitudes into the space of the kept modes.

With P the projection on the modes and a the amplitude, relaxed reflect-reflect (Elser) repeats

    p = P x;   r = 2p − x;   x ← x + β (r (1 + k (a/|r| − 1)) − p) + λ (p − x).

The trust k is 1 where a is exact, and 0 where it is unknown. Where a blur hides the density's
finest ripples, a takes those from |p|². While searching, λ = 0, and P also damps the high modes: a
wall between patches of ψ and of its conjugate then costs energy, and shrinks. To settle into the
nearest solution, the damping is off and λ > 0.

Through noise, a search that freezes keeps its walls. A warmer one moves among the fields that the
image allows, and its time average is close to their mean. Independent searches then say how far
that mean can be trusted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from bec_ray.pgpe.transform import Transform, from_grid, scale, squared, to_grid
from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.grid import Grid, Wiener, mirror_in_place, quadrants, refilled, restore

_MOSTLY_HIDDEN = 0.4
_REFILL_EVERY = 4  # iterations
# The noise's variance at each node, relative to its mean, from the nodes and their density.
NoiseProfile = Callable[[np.ndarray, np.ndarray], np.ndarray]
STEP = 100  # iterations between snapshots
_SOFTNESS = {
    False: (0.22, 0.5),
    True: (0.2, 0.3),
}  # first and last, without and with hidden ripples
DAMPING = {False: 0.1, True: 0.16}


class _Target(NamedTuple):
    """What the amplitudes are pulled toward, as flat quadrants: pull = k a and slack = 1 − k."""

    sigma: np.ndarray
    doubt: np.ndarray  # the density's variance over its usual error
    pull: np.ndarray
    slack: np.ndarray
    wiener: Wiener
    refills: bool


class Search:
    """The state x of a search for one cloud's field.

    `softness` d sets the trust, k = 1/(1 + d σ/(4ρ + 2σ)). It acts as an inverse temperature:
    the harder noisy amplitudes are enforced, the more their contradictions stir the field.
    """

    def __init__(self, cloud: ExpandedCloud, profile: NoiseProfile | None = None) -> None:
        self._grid = Grid(cloud.count)
        restored = restore(cloud, self._grid.nodes)
        total = np.maximum(restored.density, 0).sum()
        density, variance = np.maximum(restored.density, 0) / total, restored.variance / total**2
        usual = np.average(np.sqrt(variance), weights=density)
        if profile is not None:
            variance = variance * profile(self._grid.nodes, density * total)
        self._unit, self._amplitude = np.sqrt(total), np.sqrt(density)
        negligible = 1e-4 * np.average(density, weights=density)
        self.is_exact = bool(usual < 0.1 * negligible)
        self.refills = profile is not None and restored.hidden > _MOSTLY_HIDDEN
        grids = np.sqrt(variance), variance / (usual + negligible), density, density
        sigma, doubt, pull, slack = (quadrants(grid).ravel() for grid in grids)
        self._target = _Target(sigma, doubt, pull, slack, Wiener.of(restored, total), self.refills)
        self.softness = 0.6
        _aim(self._target, self._target.wiener.measured, np.float32(self.softness))
        spread = quadrants(variance / (4 * density + 2 * np.sqrt(variance))).ravel()
        self.noise_gap = float(((1 - slack) ** 2 * spread).sum())

    def restart(self, random: np.random.Generator) -> None:
        """Start from a rough phase that is biased toward flat, as a condensate's is."""
        turns = np.exp(2j * np.pi * random.random(self._amplitude.shape))
        self._x, self._blocks = self._grid.state(self._amplitude * (1 + turns))

    def resume(self, modes: np.ndarray) -> None:
        self._x, self._blocks = self._grid.state(self._grid.field(modes))

    def wander(self, iterations: int, damping: float) -> float:
        """Search on. Returns the squared gap between the two constraints, for a field of norm 1."""
        return self._iterate(self._x, self._blocks, iterations, damping, beta=0.5, leak=0)

    def modes(self) -> np.ndarray:
        """The amplitudes (M, M) where the search is now."""
        return np.asarray(self._unit * self._grid.modes(self._blocks))

    def force(self) -> np.ndarray:
        """Its mean over time is proportional to the error in the cloud's centre, as (x, y)."""
        return self._grid.force(self._x)

    def settle(self) -> np.ndarray:
        """The amplitudes of the nearest local solution. The search itself is unchanged."""
        x, blocks = self._x.copy(), self._blocks.copy()
        self._iterate(x, blocks, 10, damping=0, beta=0.5, leak=0.5)
        self._iterate(x, blocks, 250, damping=0, beta=1.4, leak=0.06)
        return np.asarray(self._unit * self._grid.modes(blocks))

    def _iterate(
        self,
        x: np.ndarray,
        blocks: np.ndarray,
        count: int,
        damping: float,
        beta: float,
        leak: float,
    ) -> float:
        gains = self._grid.gains(damping, 2)
        rates = np.array([beta, leak, self.softness], np.float32)
        return _reflect(self._grid.transform, blocks, gains, x, self._target, rates, count)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _reflect(
    t: Transform,
    blocks: np.ndarray,
    gains: np.ndarray,
    state: np.ndarray,
    target: _Target,
    rates: np.ndarray,
    iterations: int,
) -> float:
    """Iterate in place. Returns the last squared gap."""
    c, p, x = blocks.ravel(), t.grid.ravel(), state.ravel()
    pull, slack, beta, leak = target.pull, target.slack, rates[0], rates[1]
    gap, tiny = np.float32(0), np.float32(1e-20)
    _aim(target, target.wiener.measured, rates[2])
    for iteration in range(iterations):
        to_grid(t, blocks)
        mirror_in_place(t.grid)
        if target.refills and iteration % _REFILL_EVERY == 0:
            own = np.empty(x.size, np.float32)
            for i in range(x.size):
                own[i] = squared(p[i])
            _aim(target, refilled(target.wiener, own), rates[2])
        gap = np.float32(0)
        for i in range(x.size):
            inward = p[i] - x[i]
            r = p[i] + inward
            step = scale(slack[i] + pull[i] / np.sqrt(squared(r) + tiny), r) - p[i]
            p[i] = x[i] = x[i] + scale(beta, step) + scale(leak, inward)
            gap += squared(step)
        mirror_in_place(t.grid)
        from_grid(t, blocks)
        for i in range(c.size):
            c[i] = scale(gains[i], c[i])
    return float(gap)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _aim(target: _Target, density: np.ndarray, softness: float) -> None:
    zero, one, two, four = np.float32(0), np.float32(1), np.float32(2), np.float32(4)
    doubt, sigma, pull, slack = target.doubt, target.sigma, target.pull, target.slack
    for i in range(density.size):
        rho = max(density[i], zero)
        trust = one / (one + softness * doubt[i] / (four * rho + two * sigma[i]))
        pull[i], slack[i] = trust * np.sqrt(rho), one - trust


@dataclass(frozen=True)
class Consensus:
    modes: np.ndarray
    agreement: float  # the fidelity between the means of two halves of the searches


def time_average(
    search: Search, random: np.random.Generator, count: int, start: np.ndarray | None = None
) -> np.ndarray:
    """The mean of the later of `count` snapshots of one search, from `start` or from scratch."""
    if start is None:
        search.restart(random)
    else:
        search.resume(start)
    snapshots = []
    for softness in np.geomspace(*_SOFTNESS[search.refills], count):
        search.softness = softness
        search.wander(STEP, DAMPING[search.refills])
        snapshots.append(search.modes())
    return mean_field(np.array(snapshots[count // 3 :]), snapshots[-1])


def find_consensus(replicas: np.ndarray) -> Consensus:
    """The mean of independent answers (searches, M, M), in which outliers count less."""
    typical = max(replicas, key=lambda a: sum(overlap(a, b) for b in replicas))
    mean = mean_field(replicas, typical, robust=True)
    halves = [mean_field(half, mean, robust=True) for half in (replicas[::2], replicas[1::2])]
    return Consensus(mean, overlap(*halves))


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    """The fidelity of two fields, with the better of b and its conjugate."""
    return float(abs(np.vdot(align(b[None], a), a)) ** 2 / (np.vdot(a, a) * np.vdot(b, b)).real)


def align(fields: np.ndarray, guide: np.ndarray) -> np.ndarray:
    """Each field or its conjugate, at the global phase that is closest to the guide's."""
    direct, mirrored = np.tensordot(fields.conj(), guide, 2), np.tensordot(fields, guide, 2)
    flip = abs(mirrored) > abs(direct)
    turn = np.exp(1j * np.angle(np.where(flip, mirrored, direct)))
    return np.asarray(np.where(flip[:, None, None], fields.conj(), fields) * turn[:, None, None])


def mean_field(fields: np.ndarray, guide: np.ndarray, robust: bool = False) -> np.ndarray:
    """The mean of fields, each turned to match it. If `robust`, those far from it count less."""
    for _ in range(3):
        weights = [overlap(guide, field) ** 2 + 1e-12 for field in fields] if robust else None
        guide = np.average(align(fields, guide), axis=0, weights=weights)
    return guide
