"""The shot that a field at release would give, and the gradient of its misfit.

    ψ = (A + |∇A| w) Π_k (X_k + i q_k Y_k)/√(r_k² + ξ_k²) exp(a + iφ + iφ_wall)

A is the network's amplitude, and w moves its walls. The phonons a and φ have thermal spectra. ψ is
flown by split steps, as in `gpe.fly`, and its density blurred by a Gaussian. This is a tuned
special case of the forward model, with its own adjoint, and a test holds the two together.
Lengths are in µm with ħ = m = 1, and the density is 1 at its peak.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import fft
from scipy.ndimage import binary_fill_holes, distance_transform_edt, label, maximum_position

from bec_ray.core.flows import WallFlow
from bec_ray.phase.flight import kernels
from bec_ray.phase.flight.maps import Vortices
from bec_ray.phase.flow.frame import sample

# Of the phonons' prior. It is at the cold end, since stronger phonons can stand in for a vortex.
PHASE_SPACE_DENSITY = 300.0
_BUMPS, _WALLS = (0.025, 8.0), (0.5, 5.0)  # the RMS and the length, in ξ, of errors in A and of w
_BANDS, _DARKEST = 3, 0.1  # of the noise, and the least density that it is taken to have
_THIN = 0.1  # of A, where the gas ends
GAIN, BACKGROUND, MU, BLUR = range(4)


@dataclass(frozen=True)
class Release:
    """A flight for `time` out of a trap of axial frequency `axial`, as `gpe.fly` has them."""

    time: float
    axial: float
    slow: bool

    def kicks(self, steps: int) -> tuple[np.ndarray, float]:
        """The times between kicks of equal interaction, and ∫dt/b over the whole flight."""
        clock = np.linspace(0, 12, 4001)
        times = np.sinh(2**0.5 * clock) / 8**0.5 + clock / 2 if self.slow else np.sinh(clock)
        end = float(np.interp(self.axial * self.time, times, clock))
        marks = np.interp(np.linspace(0, end, 2 * steps + 1), clock, times) / self.axial
        middles = (marks[:-1:2] + 4 * marks[1::2] + marks[2::2]) / 6
        return np.diff(np.r_[0, middles, self.time]), end / self.axial


@dataclass(frozen=True, eq=False)
class State:
    """`waves` are the modes of φ, a and w over their prior's deviations, as (3, modes) complex.

    `settings` are ln(gain), the background, ln μ and ln(blur). A fit gives the `cost`, the
    number of `evaluations` that it took, and the field `psi` at release in the last of them.
    """

    vortices: Vortices
    waves: np.ndarray
    settings: np.ndarray
    cost: float = np.inf
    psi: np.ndarray = field(default_factory=lambda: np.zeros(0))
    evaluations: int = 0


@dataclass(frozen=True, eq=False)
class Model:
    """A shot with its noise, and the gas that is to explain it.

    Attributes:
        image, weights, pixel_axes: the shot with a peak density near 1, and its pixels' (x, y).
        amplitude, axes, walls: A on a periodic grid, that grid's (x, y), and the flow in it.
        mu: about the chemical potential, which sets the cores' size and the priors.
        prior: the (mean, deviation) of each of a state's settings.
        white, counting: the noise's variance in a pixel, and that of the atoms at a density of 1
            before they are blurred. `density` is roughly the image without noise.
        kicks: split steps for each radian of the interaction, beyond the first two.
        fringes: the power that the probe's fringes add to each of the image's Fourier modes.
    """

    image: np.ndarray
    weights: np.ndarray
    pixel_axes: tuple[np.ndarray, np.ndarray]
    amplitude: np.ndarray
    axes: tuple[np.ndarray, np.ndarray]
    walls: WallFlow
    release: Release
    mu: float
    prior: np.ndarray
    white: float
    counting: float
    density: np.ndarray
    kicks: float = 3.0
    fringes: np.ndarray | float = 0.0

    @property
    def step(self) -> float:
        return float(self.axes[0][1] - self.axes[0][0])

    @property
    def pixel(self) -> float:
        return float(self.pixel_axes[0][1] - self.pixel_axes[0][0])

    def points(self, places: np.ndarray) -> np.ndarray:
        return (places - complex(self.axes[0][0], self.axes[1][0])) / self.step

    @cached_property
    def middle(self) -> complex:
        """The cloud's centre of mass at release."""
        grid = self.axes[0] + 1j * self.axes[1][:, None]
        return complex(np.average(grid, weights=self.amplitude**2))

    def in_gas(self, places: np.ndarray) -> np.ndarray:
        return sample(self.amplitude, self.points(places)) > _THIN

    @cached_property
    def outline(self) -> np.ndarray:
        """The gas with its holes."""
        return np.asarray(binary_fill_holes(self.amplitude > _THIN))

    @cached_property
    def holes(self) -> np.ndarray:
        """The middle of each hole, where a vortex stands for a quantum of the current around it."""
        numbers, count = label(self.outline & (self.amplitude <= _THIN))
        middles = maximum_position(distance_transform_edt(numbers), numbers, range(1, count + 1))
        return np.array([complex(self.axes[0][i], self.axes[1][j]) for j, i in middles], complex)

    def hole_of(self, places: np.ndarray) -> np.ndarray:
        return np.asarray(self.holes[abs(places[:, None] - self.holes).argmin(axis=1)])

    def transfer(self, squares: np.ndarray) -> np.ndarray:
        """The share of the power that the blur passes, at these k²."""
        return np.asarray(np.exp(-squares * np.exp(2 * self.prior[BLUR, 0])))

    @cached_property
    def _bands(self) -> tuple[np.ndarray, np.ndarray]:
        """Filters G and weights L, for which Σ G L G is near the inverse of the noise's covariance.

        In each band, the atoms have about the same share of the noise, which a thin place lacks.
        """
        atoms = self.counting * self.transfer(squared_wave_numbers(self.image.shape, self.pixel))
        rest = self.white + self.fringes
        level = np.log1p(atoms / rest)
        nodes = np.linspace(0, level.max() + 1e-6, _BANDS)[:, None, None]
        hats = (1 - abs(level - nodes) / nodes[1]).clip(0)
        filters = np.sqrt(hats / (rest + atoms))
        weights = 1 / (1 + np.expm1(-nodes) * (1 - self.density.clip(_DARKEST)))
        return filters.astype(np.float32), weights.astype(np.float32)

    def weighed(self, residual: np.ndarray) -> np.ndarray:
        """C⁻¹ r, where C is the covariance of the noise."""
        (filters, weights), shape, known = self._bands, residual.shape, np.sqrt(self.weights)
        parts = fft.irfft2(fft.rfft2(residual * known) * filters, shape) * weights
        return np.asarray(fft.irfft2((fft.rfft2(parts) * filters).sum(axis=0), shape) * known)

    @cached_property
    def modes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Which modes are kept, their weights in a real field, their deviations and stiffness."""
        squares = squared_wave_numbers(self.amplitude.shape, self.step)
        kept = np.flatnonzero((squares > 0) & (squares < min(4 * self.mu, 9 / self.step**2)))
        halves = np.where(kept % squares.shape[1], 2**-0.5, 1)
        squares, heat = squares.ravel()[kept], 2 * np.pi / PHASE_SPACE_DENSITY

        def smooth(size: float, length: float) -> np.ndarray:
            area = length**2 / self.mu
            return np.asarray(size**2 * 2 * np.pi * area * np.exp(-squares * area / 2))

        thermal = heat / (squares + 4 * self.mu)
        spectra = np.array([heat / squares, thermal + smooth(*_BUMPS), smooth(*_WALLS) / self.mu])
        passed, turn = self.transfer(squares), squares * self.release.time / 2
        seen = passed / ((self.white + self.counting * passed) * self.pixel**2)
        response = np.array(
            [2.5 * np.minimum(turn**2, 0.6), 2 + 0 * turn, 0.3 * self.mu + 0 * turn]
        )
        deviations = np.sqrt(spectra) / self.step
        return kept, halves, deviations, 1 + spectra * response * seen

    def windowed(self, waves: np.ndarray, window: np.ndarray) -> np.ndarray:
        """The `waves` of fields that have been multiplied by a window on the grid."""
        (kept, halves, *_), (rows, columns) = self.modes, window.shape
        spectra = np.zeros((len(waves), rows, columns // 2 + 1), complex)
        spectra.reshape(len(waves), -1)[:, kept] = waves * halves
        spectra = fft.rfft2(fft.irfft2(spectra, window.shape) * window)
        return (spectra.reshape(len(waves), -1)[:, kept] / halves).astype(np.complex64)

    def start(self, vortices: Vortices) -> State:
        return State(vortices, np.zeros((3, len(self.modes[0])), np.complex64), self.prior[:, 0])

    @cached_property
    def slope(self) -> np.ndarray:
        return np.hypot(*np.gradient(self.amplitude, self.step))

    @cached_property
    def steps(self) -> tuple[np.ndarray, float]:
        """The free propagators between the kicks, and ∫dt/b for one kick."""
        steps = 2 + round(self.kicks * self.mu * self.release.kicks(1)[1])
        drifts, exposure = self.release.kicks(min(steps, 16))
        squares = squared_wave_numbers(self.amplitude.shape, self.step, real=False)
        return _phasor(-drifts[:, None, None] * squares / 2), exposure / (len(drifts) - 1)

    def fitted(self, state: State, rounds: int, goal: float = np.inf) -> State:
        """After so many steps of L-BFGS, or once a cost of `goal` is out of reach.

        The wall's flow is that of the vortices at the start.
        """
        problem = Problem(self, state)
        best, costs = _minimise(problem, rounds, goal)
        return replace(
            problem.state(best), cost=costs[-1], psi=problem.released, evaluations=len(costs)
        )


class Problem:
    """The cost of the states near one, as a function of their scaled differences from it."""

    def __init__(self, model: Model, start: State) -> None:
        self.model, self.start, vortices = model, start, start.vortices
        at = model.points(vortices.places)
        self.wall = model.walls.phase(at, vortices.charges).astype(np.float32)
        self.cores = 1 / (model.mu * sample(model.amplitude, at).clip(0.4) ** 2 * model.step**2)
        kept, halves, deviations, stiffness = model.modes
        self.forward = (deviations * halves).astype(np.float32)
        self.backward = (deviations / halves).astype(np.float32)
        # Roughly a standard deviation of each unknown, tuned so that L-BFGS converges quickly.
        noise = (model.white + 0.5 * model.counting) ** 0.5 * model.pixel
        area = float((model.amplitude**2).sum()) ** 0.5 * model.step
        settings = np.minimum(np.array([1, 1, 12, 10]) * noise / area, model.prior[:, 1])
        scales = (
            np.repeat(stiffness**-0.3 * [[0.67], [0.67], [1.5]], 2),
            np.full(2 * len(at), 0.7 * noise),
            0.44 * settings,
        )
        self.scales, self.kept = np.concatenate(scales).astype(np.float32), kept

    def state(self, change: np.ndarray) -> State:
        start, change = self.start, change * self.scales
        waves, places = np.split(change[:-4].view(np.complex64), [start.waves.size])
        vortices = Vortices(start.vortices.places + places, start.vortices.charges)
        return State(vortices, start.waves + waves.reshape(3, -1), start.settings + change[-4:])

    def fields(self, state: State) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        """ψ over its amplitude; ψ at release, after each kick and at last; the kicks' factors."""
        model, shape = self.model, self.model.amplitude.shape
        spectra = np.zeros((3, shape[0], shape[1] // 2 + 1), np.complex64)
        spectra.reshape(3, -1)[:, self.kept] = state.waves * self.forward
        phase, gain, shift = fft.irfft2(spectra, shape, norm="ortho")
        unit = _phasor(phase + self.wall) * np.exp(gain.clip(-3, 2))
        kernels.multiply_cores(unit, model.walls.inside, self._cores(state))
        fields, kicks = [unit * (model.amplitude + model.slope * shift)], []
        drifts, exposure = model.steps
        strength = np.float32(exposure * np.exp(state.settings[MU]))
        for index, drift in enumerate(drifts):
            psi = fft.ifft2(fft.fft2(fields[-1]) * drift, overwrite_x=True)
            if index < len(drifts) - 1:
                kicks.append(_phasor(-strength * _squared(psi)))
                psi *= kicks[-1]
            fields.append(psi)
        return unit, fields, kicks

    def _cores(self, state: State) -> np.ndarray:
        at = self.model.points(state.vortices.places)
        return np.array([at.real, at.imag, state.vortices.charges, self.cores], np.float32)

    def lenses(self, state: State, axes: tuple[np.ndarray, np.ndarray]) -> list[np.ndarray]:
        """Along x and y: the matrix (pixels, points) of the blur, and its slope in ln(blur)."""
        blur, matrices = np.exp(state.settings[BLUR]), []
        for pixels, points in zip(axes, self.model.axes, strict=True):
            squares = (((pixels[:, None] - points) / blur) ** 2).clip(0, 60).astype(np.float32)
            bell = np.exp(-squares / 2) * np.float32(self.model.step / (2 * np.pi) ** 0.5 / blur)
            matrices.append(np.array([bell, bell * (squares - 1)]))
        return matrices

    def image(self, state: State, axes: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        across, down = self.lenses(state, axes)
        seen = down[0] @ _squared(self.fields(state)[1][-1]) @ across[0].T
        return np.asarray(np.exp(state.settings[GAIN]) * seen + state.settings[BACKGROUND])

    def __call__(self, change: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log of the posterior, and its gradient."""
        model, state = self.model, self.state(change)
        unit, fields, kicks = self.fields(state)
        self.released = fields[0]
        across, down = self.lenses(state, model.pixel_axes)
        gain, background = math.exp(state.settings[GAIN]), float(state.settings[BACKGROUND])
        density = gain * _squared(fields[-1])
        half = down[0] @ density
        seen = half @ across[0].T
        residual = seen + background - model.image
        pull = model.weighed(residual)
        misses = (state.settings - model.prior[:, 0]) / model.prior[:, 1]
        cost = (residual * pull).sum(dtype=float) + _squared(state.waves).sum(dtype=float)

        sideways, by_mu = pull @ across[0], 0.0
        by_blur = np.vdot(pull @ across[1], half) + np.vdot(down[1].T @ sideways, density)
        adjoint = 2 * gain * (down[0].T @ sideways) * fields[-1]
        drifts, exposure = model.steps
        strength = np.float32(exposure * np.exp(state.settings[MU]))
        for index in reversed(range(len(drifts))):
            if index < len(kicks):
                by_mu += kernels.undo_kick(adjoint, fields[index + 1], kicks[index], strength)
            adjoint = fft.ifft2(fft.fft2(adjoint) * drifts[index].conj(), overwrite_x=True)
        by_amplitude = adjoint.conj() * unit
        by_log = adjoint.conj() * fields[0]
        by_fields = np.array([-by_log.imag, by_log.real, by_amplitude.real * model.slope])
        by_waves = fft.rfft2(by_fields, norm="ortho").reshape(3, -1)[:, self.kept] * self.backward
        by_places = kernels.by_places(by_log, model.walls.inside, self._cores(state)) / model.step
        by_settings = np.array([np.vdot(pull, seen), pull.sum(), by_mu, by_blur])
        gradient = np.concatenate(
            [
                (by_waves + state.waves).ravel().view(np.float32),
                by_places.ravel(),
                by_settings + misses / model.prior[:, 1],
            ],
            dtype=np.float32,
        )
        return float(cost + misses @ misses) / 2, gradient * self.scales


def squared_wave_numbers(shape: tuple[int, ...], step: float, *, real: bool = True) -> np.ndarray:
    across = (fft.rfftfreq if real else fft.fftfreq)(shape[1], step)
    return np.asarray((2 * np.pi) ** 2 * (across**2 + fft.fftfreq(shape[0], step)[:, None] ** 2))


def _squared(psi: np.ndarray) -> np.ndarray:
    return np.asarray(psi.real**2 + psi.imag**2)


def _phasor(angle: np.ndarray) -> np.ndarray:
    """exp(i angle). numpy's real sine and cosine are many times faster than its complex `exp`."""
    angle, phasor = angle.astype(np.float32, copy=False), np.empty(angle.shape, np.complex64)
    phasor.real, phasor.imag = np.cos(angle), np.sin(angle)
    return phasor


def _minimise(problem: Problem, rounds: int, goal: float) -> tuple[np.ndarray, list[float]]:
    """L-BFGS in single precision, unlike scipy's, and the least cost after each evaluation."""
    at = np.zeros_like(problem.scales)
    (cost, slope), scale, reach = problem(at), 0.4, 1.0
    history: list[tuple[np.ndarray, np.ndarray, float]] = []
    costs = [cost]
    # The gains shrink geometrically, so what is left is under twice the last four.
    while len(costs) < rounds and (len(costs) < 5 or cost - 2 * (costs[-5] - cost) < goal):
        step, shares = -slope, []
        for moved, bent, product in reversed(history):
            shares.append(moved @ step / product)
            step -= shares[-1] * bent
        step *= scale
        for (moved, bent, product), share in zip(history, reversed(shares), strict=True):
            step += (share - bent @ step / product) * moved
        step *= reach / max(1.0, float(abs(step).max()) / 8)  # a wild step could overflow
        trial, new = problem(at + step)
        if (product := (bent := new - slope) @ step) > 0 and trial < cost:
            history, scale = [*history[-7:], (step, bent, product)], product / (bent @ bent)
        if trial < cost:
            at, cost, slope, reach = at + step, trial, new, min(2 * reach, 1.0)
        else:
            reach /= 4
        costs.append(cost)
    return at, costs
