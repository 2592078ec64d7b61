"""How well a field explains the image, through the camera and the pixels' weights."""

import numpy as np

from bec_ray.pgpe.basis import hermite_functions, mode_mask, quadrature, synthesise
from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.expansion import density_functions


class Likelihood:
    """The excess of a field's squared residual over that of the best density with its cutoff.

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
