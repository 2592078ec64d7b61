"""The wave fit of an image with little noise: searches until a field's residual proves it."""

from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.likelihood import Likelihood
from bec_ray.phase.wave.search import Search

_ATTEMPTS, _ROUNDS, _ITERATIONS = 12, 80, 50  # their product bounds the time
_DAMPINGS = (0.22, 0.3, 0.15)  # too little leaves walls; too much disorders a hot cloud
# The top shell is the faintest part of the density, and the part that a wrong phase cannot hide
# in. Residuals are therefore measured against its power.
_CONVERGED, _PROVEN = 1e-4, 0.05


@dataclass(frozen=True)
class ExactFit:
    modes: np.ndarray
    excess: float


class ExactSolver:
    def __init__(self, cloud: ExpandedCloud, seed: int) -> None:
        self.cloud, self.iterations = cloud, 0
        self._search, self._likelihood = Search(cloud), Likelihood(cloud)
        self._random = np.random.default_rng(seed)
        self._top = cloud.expansion.power[-1]
        # The right field leaves a χ² of `freedom`, and the noise is known from six shells only.
        self._acceptable = 1.4 * cloud.noise * self._likelihood.freedom + _CONVERGED * self._top

    def solve(self) -> ExactFit:
        """Search from fresh starts until a field explains the image; else return the best."""
        fits: list[ExactFit] = []
        for damping in islice(cycle(_DAMPINGS), _ATTEMPTS):
            fits.append(self._attempt(damping))
            best = min(fits, key=lambda fit: fit.excess)
            # Where noise is uneven, the same small excess twice is as low as it goes.
            twice = (
                sum(fit.excess < min(1.1 * best.excess, _PROVEN * self._top) for fit in fits) > 1
            )
            if best.excess <= self._acceptable or twice:
                break
        return best

    def _attempt(self, damping: float) -> ExactFit:
        self._search.restart(self._random)
        threshold, fits = 5e-5 + 2 * self._search.noise_gap, []
        for done in range(1, _ROUNDS + 1):
            gap = self._search.wander(_ITERATIONS, damping)
            self.iterations += _ITERATIONS
            if gap < threshold or done % (_ROUNDS // 2) == 0:
                fits.append(self._refine())
                if fits[-1].excess <= self._acceptable or (threshold := threshold / 10) < 1e-8:
                    break
        return min(fits, key=lambda fit: fit.excess)

    def _refine(self) -> ExactFit:
        modes = self._search.settle()
        excess = self._likelihood.excess(modes)[0]
        # The working grid is exact for a clean image; any other needs the true likelihood.
        if not self._search.is_exact and self._acceptable < excess < 10 * self._top:
            modes = self._likelihood.polish(modes, 300)
            excess = self._likelihood.excess(modes)[0]
        return ExactFit(modes, excess)

    def residual(self, fit: ExactFit) -> float:
        """The root of the summed squared residuals, over that of the squared density."""
        expansion = self.cloud.expansion
        return float(np.sqrt((fit.excess + expansion.unexplained) / expansion.power.sum()))

    def is_proven(self, fit: ExactFit) -> bool:
        return fit.excess <= _PROVEN * self._top and self.residual(fit) < 0.02


def is_generic(modes: np.ndarray) -> bool:
    """Whether the top shell is spread over its modes, as a thermal field's is.

    A density fixes its field unless the field is a product, as of single vortices, when any
    factor may be conjugated. Such a field's top shell has one angular momentum, or one n_x.
    """
    count = len(modes)
    n_x = np.arange(count)
    top = modes[n_x, count - 1 - n_x]
    angular_momentum = np.diag(1j * np.sqrt(n_x[1:] * (count - n_x[1:])), -1)
    rotating = np.linalg.eigh(angular_momentum)[1].conj().T @ top
    largest_share = max(abs(top).max(), abs(rotating).max()) ** 2 / np.vdot(top, top).real
    return bool(count >= 8 and largest_share < 0.7)
