"""A search in which the density is a variable of its own, for images that hide its ripples.

The state is a field x and a density y. One constraint is linear: x lies in the modes, and y looks
like the image through the camera. The other holds at each node: y = |x|². Reflect-reflect between
the two never takes its own guess at the hidden ripples for a measurement, as `Search` does. It is
poor at ordering a random start, but from a rough field it can reach the true one.

The constants were tuned on training images with 1% noise and a blur of 0.2.
"""

import numpy as np
from numba import njit

from bec_ray.pgpe.transform import Transform, from_grid, scale, squared, to_grid
from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.grid import Grid, Wiener, mirror_in_place, quadrants, refilled, restore
from bec_ray.phase.wave.search import mean_field

# The noise of a component that is half trusted, over the peak density, in x₀. Noise stirs.
_TEMPERATURES = np.geomspace(0.155, 0.112, 5)
_SNAPSHOTS, _STEP = 25, 192  # at each temperature, and the iterations between them
CYCLE = len(_TEMPERATURES) * _SNAPSHOTS * _STEP
_STIFFNESS, _EVENNESS = 0.07, 0.7  # the metric is |δx|² + w δy², with w ∝ 1/⟨ρ⟩^evenness
_DAMPING, _DAMPING_POWER = 0.13, 0.63
_FIELD_STEP, _DENSITY_STEP = 0.61, 0.28
_FIELD_REFLECTION, _DENSITY_REFLECTION = 1.04, 1.28
_FILTER_EVERY = 4  # iterations


class LiftedSearch:
    def __init__(self, cloud: ExpandedCloud, modes: np.ndarray) -> None:
        from scipy.ndimage import gaussian_filter

        self._grid = grid = Grid(cloud.count, 1.3)  # an aliased filter would be unstable
        density = np.maximum(restore(cloud, grid.nodes).density, 0)
        total, smooth = density.sum(), gaussian_filter(density, 1 / np.diff(grid.nodes)[0])
        self._total, self._peak = total, smooth.max()
        weights = _STIFFNESS * total / self._peak / (smooth / self._peak + 0.03) ** _EVENNESS
        self._weights, self._y = quadrants(weights).ravel(), quadrants(density / total).ravel()
        self._x, self._blocks = grid.state(grid.field(modes))
        self._gains = grid.gains(_DAMPING, _DAMPING_POWER)

    def cycle(self, cloud: ExpandedCloud) -> np.ndarray:
        """Search on, from hot to cool. Returns the mean amplitudes (M, M) of the last third.

        The cloud's centre may have moved a little since the last cycle.
        """
        fixed = self._grid.transform, self._gains, self._weights
        snapshots = []
        for temperature in _TEMPERATURES * self._peak:
            wiener = Wiener.of(restore(cloud, self._grid.nodes, temperature**2), self._total)
            for _ in range(_SNAPSHOTS):
                _reflect(*fixed, wiener, self._blocks, self._x.ravel(), self._y)
                snapshots.append(self._grid.modes(self._blocks))
        mean = mean_field(np.array(snapshots[-len(snapshots) // 3 :]), snapshots[-1])
        return np.asarray(np.sqrt(self._total) * mean)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _reflect(
    t: Transform,
    gains: np.ndarray,
    weights: np.ndarray,
    wiener: Wiener,
    blocks: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
) -> None:
    c, seen = blocks.ravel(), y
    for iteration in range(_STEP):
        to_grid(t, blocks)
        mirror_in_place(t.grid)
        if iteration % _FILTER_EVERY == 0:
            seen = refilled(wiener, y)
        _step(t.grid.ravel(), x, seen, y, weights)
        mirror_in_place(t.grid)
        from_grid(t, blocks)
        for i in range(c.size):
            c[i] = scale(gains[i], c[i])


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _step(p: np.ndarray, x: np.ndarray, seen: np.ndarray, y: np.ndarray, w: np.ndarray) -> None:
    """Reflect (x, y) in (p, seen), project that on y = |x|², and step. `p` ends as the new x."""
    single = np.float32
    for i in range(x.size):
        r = p[i] + scale(single(_FIELD_REFLECTION), p[i] - x[i])
        rho = seen[i] + single(_DENSITY_REFLECTION) * (seen[i] - y[i])
        size, linear = np.sqrt(squared(r) + single(1e-20)), single(1) - single(2) * w[i] * rho
        # Newton's method, from above, for the least (a − |r|)² + w (a² − ρ)².
        a = max(size, np.sqrt(max(rho, single(0))))
        for _ in range(2):
            a = (single(4) * w[i] * a * a * a + size) / (single(6) * w[i] * a * a + linear)
        p[i] = x[i] = x[i] + scale(single(_FIELD_STEP), scale(a / size, r) - p[i])
        y[i] += single(_DENSITY_STEP) * (a * a - seen[i])
