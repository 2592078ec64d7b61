"""An image as a background plus density modes, for one choice of the trap's centre.

The density of a field with n_x + n_y < M lies exactly in the modes χₖ(x) χₗ(y) with
k + l ≤ 2(M − 1), where χₖ(x) = 2^¼ φₖ(√2 x). The modes with k + l = s form shell s. Making the χ
orthonormal over the pixels, in order of degree, keeps this true for any frame and any camera.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from bec_ray.imaging.camera import Camera
from bec_ray.pgpe.basis import (
    hermite_functions,
    mode_energies,
    mode_mask,
    pixel_axes,
    quadrature,
    synthesise,
)

_DRAWS = 24


def density_functions(count: int, x: np.ndarray) -> np.ndarray:
    """χₖ(x) for k < count, shape (count, len(x))."""
    return 2**0.25 * hermite_functions(count, np.sqrt(2) * x)


@dataclass(frozen=True)
class Axis:
    """What the pixels at `x` record of the χₖ, factored as q @ r with orthonormal columns in q."""

    x: np.ndarray
    q: np.ndarray
    r: np.ndarray

    def up_to(self, shell: int) -> Axis:
        return Axis(self.x, self.q[:, : shell + 1], self.r[: shell + 1, : shell + 1])


@dataclass(frozen=True)
class Expansion:
    """The weighted least-squares fit of `image` by the shells up to `order`, plus a constant.

    `weights` is None where all pixels count alike.
    """

    image: np.ndarray
    weights: np.ndarray | None
    camera: Camera
    centre: tuple[float, float]
    order: int
    x: Axis
    y: Axis

    @cached_property
    def shells(self) -> np.ndarray:
        """The shell of each coefficient. Coefficients are indexed [l, k], as images are."""
        return np.arange(self.y.q.shape[1])[:, None] + np.arange(self.x.q.shape[1])

    @property
    def coefficients(self) -> np.ndarray:
        return self._solution[0]

    @property
    def background(self) -> float:
        return self._solution[1]

    @cached_property
    def unexplained(self) -> float:
        """The weighted sum of the squared residuals."""
        residual = self.image - self.background - self.pixels(self.coefficients)
        return float(
            np.vdot(residual if self.weights is None else self.weights * residual, residual)
        )

    @cached_property
    def power(self) -> np.ndarray:
        """The sum of the squared coefficients in each shell."""
        return self.by_shell(self.coefficients**2)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of coefficients in each shell."""
        return self.by_shell(np.ones(self.shells.shape))

    def by_shell(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.shells.ravel(), values.ravel(), self.order + 1)[: self.order + 1]

    def up_to(self, order: int) -> Expansion:
        x, y = self.x.up_to(order), self.y.up_to(order)
        return Expansion(self.image, self.weights, self.camera, self.centre, order, x, y)

    def moved(self, x: float, y: float, more_shells: int = 0) -> Expansion:
        """About a centre that is (x, y) oscillator lengths away."""
        (column, row), pixel_x0 = self.centre, self.camera.pixel_x0
        centre = float(column + x / pixel_x0), float(row + y / pixel_x0)
        return expand(self.image, self.weights, self.camera, centre, self.order + more_shells)

    def inpainted(self, missing: np.ndarray) -> Expansion:
        """With the `missing` pixels drawn toward the fit. A few steps leave large holes smooth."""
        filled = self
        for _ in range(12):
            model = filled.background + filled.pixels(filled.coefficients)
            filled = replace(filled, image=np.where(missing, model, self.image))
        return filled

    def pixels(self, coefficients: np.ndarray) -> np.ndarray:
        return np.asarray(self.y.q @ coefficients @ self.x.q.T)

    @cached_property
    def _solution(self) -> tuple[np.ndarray, float]:
        image, weights = self.image, self.weights
        if weights is None:
            overlaps = np.outer(self.y.q.sum(axis=0), self.x.q.sum(axis=0)) * self._kept
            of_image, of_one = self._transpose(image), overlaps
            total, count = image.sum(), float(image.size)
        else:
            overlaps = self._transpose(weights)
            of_image, of_one = self._fit(image, weights), self._fit(np.ones_like(image), weights)
            total, count = np.vdot(weights, image), weights.sum()
        # In a tight crop the modes can mimic a constant, and the darkest pixel is a better guide.
        doubt = 1e-9 * count
        background = (total - np.vdot(overlaps, of_image) + doubt * image.min()) / (
            count - np.vdot(overlaps, of_one) + doubt
        )
        return of_image - background * of_one, float(background)

    @cached_property
    def _kept(self) -> np.ndarray:
        return self.shells <= self.order

    def _transpose(self, image: np.ndarray) -> np.ndarray:
        return np.asarray(self.y.q.T @ image @ self.x.q * self._kept)

    def _fit(self, image: np.ndarray, weights: np.ndarray) -> np.ndarray:
        from scipy.sparse.linalg import LinearOperator, cg

        def normal(flat: np.ndarray) -> np.ndarray:
            return self._transpose(weights * self.pixels(flat.reshape(self.shells.shape))).ravel()

        operator = LinearOperator((self.shells.size,) * 2, normal, dtype=float)
        right, start = self._transpose(weights * image).ravel(), self._transpose(image).ravel()
        return np.reshape(cg(operator, right, start, rtol=1e-10, maxiter=100)[0], self.shells.shape)


def expand(
    image: np.ndarray,
    weights: np.ndarray | None,
    camera: Camera,
    centre: tuple[float, float],
    order: int,
) -> Expansion:
    x, y = (
        Axis(x, *np.linalg.qr(camera.observe(lambda at: density_functions(order + 1, at), x).T))
        for x in pixel_axes(image.shape, camera.pixel_x0, centre)
    )
    return Expansion(image, weights, camera, centre, order, x, y)


@lru_cache(maxsize=4)
def thermal_densities(count: int) -> np.ndarray:
    """Densities as coefficients of χₗ(y) χₖ(x), (draws, 2M − 1, 2M − 1), for M = count.

    They are of Gaussian fields with thermal occupations, ∝ 1/ε. A mode of the top shell holds 1 on
    average, so the densities scale with its occupation.
    """
    normal = np.random.default_rng(0).normal(size=(_DRAWS, count, 2 * count)).view(complex)
    modes = normal * np.sqrt(mode_mask(count + 1) * count / mode_energies(count + 1) / 2)
    nodes, weights = quadrature(2 * count)
    basis, analysis = hermite_functions(count, nodes), density_functions(2 * count - 1, nodes)
    density = abs(synthesise(modes, basis, basis)) ** 2
    return np.asarray((analysis * weights) @ density @ (analysis * weights).T)
