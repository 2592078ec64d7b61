"""The field at release, from that of a thermal gas after a flight out of a round harmonic trap.

In the frame that grows as b = √(1 + t²), and without that frame's chirp exp(i t r²/2), a flight
of time t is motion in the trap for arctan t, with the coupling C/√(1 + ω_z²t²). Its collisions
throw atoms beyond the cutoff. Evolving the true field back returns them, and evolving its
conjugate throws out more. The same test fixes the field's smooth phase, which no image shows,
and the trap's centre.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy.optimize import minimize

from bec_ray.pgpe.basis import hermite_functions, hermite_slopes, synthesise
from bec_ray.phase.wave.posterior import Posterior

_KICKS = 20
_DEGREE = 6  # of a smooth phase
_FLOOR = 0.05  # the least occupation, over that near the cutoff: the fit's own error
_PHASE_STEP, _SHIFT_STEP = 0.22, 0.0045  # in which the cost is about as stiff along each
_Pull = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Release:
    """The `flown` field at the nodes, and minus the log-prior of that field at release.

    The `shift` is the trap's centre (y, x), from that of the nodes.
    """

    flown: np.ndarray
    shift: np.ndarray
    cost: float


class Flight:
    """Split steps at the nodes of Gauss's rule, on which each is unitary. Times are in 1/ω."""

    def __init__(self, posterior: Posterior, time: float, axial: float, coupling: float) -> None:
        top = max(posterior.modes.tops)
        self._floor = _FLOOR * posterior.occupations[0, int(0.8 * posterior.modes.tops[1])]
        count, size = int(1.7 * top) + 6, np.sqrt(top) / 2
        self._offsets = [(axis.nodes - axis.centre, axis.step) for axis in posterior.axes]
        self._waves = [hermite_functions(_DEGREE, x / size) for x, _ in self._offsets]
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

    def back(self, flown: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, _Pull]:
        """The amplitudes at release, and the map from a gradient in them to the arguments'."""
        (down, across), gauss, history = self._bases(shift, hermite_functions), self._gauss, []
        modes = synthesise(flown.T, across.T, down.T).astype(np.complex64) * self._turns[0]
        for turn, strength in zip(self._turns[1:], self._strengths, strict=True):
            psi = synthesise(modes, gauss, gauss)
            phase = strength * (psi.real**2 + psi.imag**2)
            history.append((turn, strength, psi, kick := np.cos(phase) - 1j * np.sin(phase)))
            modes = synthesise(psi * kick, gauss.T, gauss.T) * turn

        def pull(force: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            force = force.astype(np.complex64)
            for turn, strength, psi, kick in reversed(history):
                force = synthesise(force * turn.conj(), gauss, gauss) * kick.conj()
                force += 2 * strength * (force.conj() * psi).imag * psi
                force = synthesise(force, gauss.T, gauss.T)
            force = (force * self._turns[0].conj()).T
            d_dy, d_dx = self._bases(shift, hermite_slopes)
            moved = synthesise(force, across, d_dy), synthesise(force, d_dx, down)
            on_shift = np.array([-np.vdot(each, flown).real for each in moved])
            return synthesise(force, across, down), on_shift

        return modes, pull

    def _bases(self, shift: np.ndarray, kind: Callable[..., np.ndarray]) -> list[np.ndarray]:
        axes = zip(self._offsets, shift, strict=True)
        return [kind(len(self._gauss), x - at) * step**0.5 for (x, step), at in axes]

    def _occupations(self, modes: np.ndarray) -> np.ndarray:
        """The mean over each shell."""
        shells = self._shells.ravel()
        means = np.bincount(shells, abs(modes.ravel()) ** 2) / np.bincount(shells)
        return np.asarray((means + self._floor)[self._shells])

    def _rephased(self, flown: np.ndarray) -> Release:
        precision = 1 / self._occupations(self.back(flown, np.zeros(2))[0])
        (down, across), order = self._waves, np.add.outer(np.arange(_DEGREE), np.arange(_DEGREE))
        scales = _PHASE_STEP * (order < _DEGREE) / np.sqrt(order + 1)

        def turned(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            phase = down.T @ (flat[2:].reshape(order.shape) * scales) @ across
            return flown * np.exp(1j * phase), _SHIFT_STEP * flat[:2]

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            field, shift = turned(flat)
            modes, pull = self.back(field, shift)
            force, on_shift = pull(2 * precision * modes)
            torque = down @ (force * field.conj()).imag @ across.T * scales
            cost = float((precision * abs(modes) ** 2).sum())
            return cost, np.r_[_SHIFT_STEP * on_shift, torque.ravel()]

        start, options = np.zeros(2 + order.size), {"maxiter": 30, "maxfun": 40}
        best = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        field, shift = turned(best.x)
        modes = self.back(field, shift)[0]
        return Release(field, shift, float(np.log(self._occupations(modes)).sum()))
