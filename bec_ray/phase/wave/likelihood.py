"""How well a field explains the image; and the likeliest field, centre and cutoff near a guess."""

from dataclasses import dataclass

import numpy as np

from bec_ray.pgpe.basis import hermite_functions, mode_energies, mode_mask, quadrature, synthesise
from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.expansion import density_functions
from bec_ray.phase.wave.search import NoiseProfile, Search, time_average

_PROBE_X0 = 0.04
_DESCENT = 40  # iterations


class Likelihood:
    """The excess of a field's squared residual over that of the best density with its cutoff.

    It is taken through the camera and the pixels' weights.
    The density at the quadrature nodes fixes it everywhere. With even weights, the comparison
    needs the expansion's coefficients only, so its cost does not grow with the image.
    """

    def __init__(self, cloud: ExpandedCloud) -> None:
        expansion = cloud.expansion
        nodes, weights = quadrature(2 * cloud.count)
        analysis = density_functions(expansion.order + 1, nodes) * weights
        self._basis = hermite_functions(cloud.count, nodes)
        self._mask = mode_mask(cloud.count + 1)
        self._x, self._y = expansion.x.r @ analysis, expansion.y.r @ analysis
        self._target = expansion.coefficients
        self._weights = 1.0 if expansion.weights is None else expansion.weights
        if expansion.weights is not None:
            self._x, self._y = expansion.x.q @ self._x, expansion.y.q @ self._y
            self._target = expansion.pixels(self._target)
        # A field has as many real parameters as twice its modes, less the global phase.
        freedom = expansion.sizes.sum() - 2 * self._mask.sum() + 1
        self.freedom = max(int(freedom), 0)

    def excess(self, modes: np.ndarray) -> tuple[float, np.ndarray]:
        """The excess, and its gradient in the real and imaginary parts of the amplitudes."""
        psi = synthesise(modes, self._basis, self._basis)
        residual = self._y @ (psi.real**2 + psi.imag**2) @ self._x.T - self._target
        weighted = self._weights * residual
        force = 4 * (self._y.T @ weighted @ self._x) * psi
        gradient = synthesise(force, self._basis.T, self._basis.T) * self._mask
        return float(np.vdot(weighted, residual)), gradient

    def polish(
        self, modes: np.ndarray, iterations: int, ridge: np.ndarray | float = 0
    ) -> np.ndarray:
        """Descend to the nearest minimum of the excess plus Σ ridge |c|²."""
        from scipy.optimize import minimize

        unit, start = np.linalg.norm(modes), self.excess(modes)[0]

        def unpacked(flat: np.ndarray) -> np.ndarray:
            full = np.zeros_like(modes)
            full[self._mask] = unit * flat.view(complex)
            return full

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            trial = unpacked(flat)
            value, gradient = self.excess(trial)
            value, gradient = (
                value + np.vdot(trial, ridge * trial).real,
                gradient + 2 * ridge * trial,
            )
            return value / start, gradient[self._mask].view(float) * unit / start

        flat = (modes[self._mask] / unit).view(float)
        options = {"maxiter": iterations, "ftol": 1e-7, "gtol": 0}
        return unpacked(minimize(objective, flat, jac=True, method="L-BFGS-B", options=options).x)


@dataclass(frozen=True)
class Trial:
    """The likeliest field near a guess, for one centre and cutoff."""

    cloud: ExpandedCloud
    modes: np.ndarray
    misfit: float  # χ² per degree of freedom, above that of the best density with this cutoff
    cost: float  # minus the log-posterior


def relax(cloud: ExpandedCloud, guess: np.ndarray, profile: NoiseProfile) -> Trial:
    search = Search(cloud, profile)
    search.resume(guess)
    for search.softness, iterations in ((1.5, 100), (4.0, 200)):
        search.wander(iterations, 0.1)
    return polish(cloud, search.modes(), _DESCENT)


def polish(cloud: ExpandedCloud, guess: np.ndarray, iterations: int) -> Trial:
    """Descend on the true likelihood, with thermal occupations as a Gaussian prior."""
    likelihood, count = Likelihood(cloud), cloud.count
    precision = mode_energies(count + 1) / (count * (cloud.occupation or 1))
    modes = likelihood.polish(guess, iterations, 2 * cloud.noise * precision)
    excess = likelihood.excess(modes)[0] / cloud.noise
    cost = (excess + cloud.expansion.unexplained / cloud.noise) / 2
    cost += float((precision * abs(modes) ** 2).sum())
    return Trial(cloud, modes, excess / likelihood.freedom, cost)


def follow(trial: Trial, cloud: ExpandedCloud) -> Trial:
    """The trial about another cloud's centre, after a short descent."""
    return polish(cloud, carry(trial.modes, trial.cloud, cloud), _DESCENT)


def recentre(trial: Trial) -> Trial:
    """One Newton step on the cost. It is as steep in every direction, so x and y share one.

    The field does not fully follow each probe, so the step falls short, and is safe to repeat.
    """

    def at(shift: np.ndarray) -> Trial:
        return follow(trial, trial.cloud.moved(shift[0], shift[1]))

    here = polish(trial.cloud, trial.modes, _DESCENT)
    around = [at(sign * _PROBE_X0) for sign in np.r_[np.eye(2), -np.eye(2)]]
    ahead, behind = np.reshape([other.cost for other in around], (2, 2))
    curvature = max((ahead + behind).mean() - 2 * here.cost, abs(ahead - behind).max() / 4, 1e-9)
    return at(_PROBE_X0 * (behind - ahead) / (2 * curvature))


def recut(trial: Trial, more: int, profile: NoiseProfile, random: np.random.Generator) -> Trial:
    """The trial with `more` shells of modes, once a search has had time to fill them."""
    cloud = trial.cloud.moved(0, 0, more)
    start = carry(trial.modes, trial.cloud, cloud)
    return recentre(relax(cloud, time_average(Search(cloud, profile), random, 60, start), profile))


def filling(modes: np.ndarray) -> float:
    """The top shell's occupation over that of the three below it.

    In a search's mean it is about 0.9, or 0.3 if the true field has no such shell.
    """
    shells = np.fliplr(abs(modes) ** 2)
    top, *below = (shells.diagonal(depth).mean() for depth in range(4))
    return float(top / np.mean(below))


def offset(modes: np.ndarray) -> np.ndarray:
    """The true centre (x, y), if the last shell holds only what leaks from the one below."""
    below, last = (np.fliplr(modes).diagonal(depth) for depth in (1, 0))
    ladder = np.sqrt(np.arange(1, len(last)) / 2)
    leaks = np.array([np.r_[0, ladder * below], np.r_[ladder[::-1] * below, 0]])
    return np.linalg.lstsq((leaks @ leaks.conj().T).real, (leaks.conj() @ last).real)[0]


def carry(modes: np.ndarray, old: ExpandedCloud, new: ExpandedCloud) -> np.ndarray:
    """Amplitudes (..., M, M) about one cloud's centre, as those about another's."""
    shift = np.subtract(new.expansion.centre, old.expansion.centre) * old.expansion.camera.pixel_x0
    nodes, weights = (np.sqrt(2) * values for values in quadrature(new.count + old.count))
    along_x, along_y = (
        (hermite_functions(new.count, nodes) * weights) @ hermite_functions(old.count, nodes + s).T
        for s in shift
    )
    return np.asarray(along_x @ modes @ along_y.T * mode_mask(new.count + 1))
