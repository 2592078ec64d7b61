"""The field at release, from that of a thermal gas after a flight out of a round harmonic trap.

In the frame that grows as b = √(1 + t²), and without that frame's chirp exp(i t r²/2), a flight
of time t is motion in the trap for arctan t, with the coupling C/√(1 + ω_z²t²). Its collisions
throw atoms beyond the cutoff. Evolving the true field back returns them, and evolving its
conjugate throws out more. The same test fixes the field's smooth phase, which no image shows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy.optimize import minimize

from bec_ray.pgpe.basis import hermite_functions, synthesise
from bec_ray.phase.wave.posterior import Posterior

_KICKS = 20
_DEGREE = 6  # of a smooth phase
_FLOOR = 0.05  # the least occupation, over that near the cutoff: the fit's own error


@dataclass(frozen=True)
class Release:
    """Amplitudes [n_y, n_x] at release, the `flown` field at the nodes, and minus its log-prior."""

    modes: np.ndarray
    flown: np.ndarray
    cost: float


class Flight:
    """Split steps at the nodes of Gauss's rule, on which each is unitary. Times are in 1/ω."""

    def __init__(self, posterior: Posterior, time: float, axial: float, coupling: float) -> None:
        top = max(posterior.modes.tops)
        self._floor = _FLOOR * posterior.occupations[0, int(0.8 * posterior.modes.tops[1])]
        count, size = int(1.7 * top) + 6, np.sqrt(top) / 2
        offsets = [(axis.nodes - axis.centre, axis.step) for axis in posterior.axes]
        self._bases = [hermite_functions(count, x) * step**0.5 for x, step in offsets]
        self._waves = [hermite_functions(_DEGREE, x / size) for x, _ in offsets]
        self._shells = np.add.outer(np.arange(count), np.arange(count))

        nodes = np.linalg.eigvalsh(np.diag(np.sqrt(np.arange(1, count) / 2), -1))
        functions = hermite_functions(count, nodes)
        weights = 1 / (functions**2).sum(axis=0)
        matrix = functions * np.sqrt(weights)
        self._gauss = (matrix * (abs(matrix) > 1e-12)).astype(np.float32)

        angles = np.linspace(0, np.arctan(time), 2001)
        rates = 1 / np.hypot(1, axial * np.tan(angles))
        # Steps are short where the coupling is strong, and never so long that they resonate.
        clock = np.sqrt(rates).cumsum()
        step = (clock / clock[-1] * _KICKS * (1 - 1e-9)).astype(int)
        doses = np.bincount(step, rates)
        times = np.r_[0, np.bincount(step, rates * angles) / doses, angles[-1]]
        turns = np.exp(1j * np.diff(times)[::-1, None, None] * self._shells)
        atoms = (posterior.data - posterior.level)[posterior.seen > 0.1].sum()
        strengths = doses[::-1, None, None] * angles[1] * coupling / np.outer(weights, weights)
        self._turns = turns.astype(np.complex64)
        self._strengths = (-strengths / atoms).astype(np.float32)

    def solve(self, flown: np.ndarray) -> tuple[Release, float]:
        """From a field at the nodes or its conjugate. Also the nats by which the other is worse."""
        best, other = sorted(map(self._rephased, (flown, flown.conj())), key=attrgetter("cost"))
        return best, other.cost - best.cost

    def back(self, flown: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """The amplitudes at release, and the map from a gradient in those to one in the field."""
        (down, across), gauss, history = self._bases, self._gauss, []
        modes = synthesise(flown.T, across.T, down.T).astype(np.complex64) * self._turns[0]
        for turn, strength in zip(self._turns[1:], self._strengths, strict=True):
            psi = synthesise(modes, gauss, gauss)
            phase = strength * (psi.real**2 + psi.imag**2)
            history.append((turn, strength, psi, kick := np.cos(phase) - 1j * np.sin(phase)))
            modes = synthesise(psi * kick, gauss.T, gauss.T) * turn

        def pull(force: np.ndarray) -> np.ndarray:
            force = force.astype(np.complex64)
            for turn, strength, psi, kick in reversed(history):
                force = synthesise(force * turn.conj(), gauss, gauss) * kick.conj()
                force += 2 * strength * (force.conj() * psi).imag * psi
                force = synthesise(force, gauss.T, gauss.T)
            return synthesise((force * self._turns[0].conj()).T, across, down)

        return modes, pull

    def _occupations(self, flown: np.ndarray) -> np.ndarray:
        """At release, as the mean over each shell."""
        shells, powers = self._shells.ravel(), abs(self.back(flown)[0].ravel()) ** 2
        means = np.bincount(shells, powers) / np.bincount(shells)
        return np.asarray((means + self._floor)[self._shells])

    def _rephased(self, flown: np.ndarray) -> Release:
        (down, across), precision = self._waves, 1 / self._occupations(flown)
        order = np.add.outer(np.arange(_DEGREE), np.arange(_DEGREE))
        scales = (order < _DEGREE) / np.sqrt(order + 1)

        def turned(flat: np.ndarray) -> np.ndarray:
            phase = down.T @ (flat.reshape(order.shape) * scales) @ across
            return np.asarray(flown * np.exp(1j * phase))

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            modes, pull = self.back(field := turned(flat))
            torque = (pull(2 * precision * modes) * field.conj()).imag
            cost = float((precision * abs(modes) ** 2).sum())
            return cost, (down @ torque @ across.T * scales).ravel()

        start, options = np.zeros(order.size), {"maxiter": 20, "maxfun": 30}
        field = turned(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)
        return Release(self.back(field)[0], field, float(np.log(self._occupations(field)).sum()))
