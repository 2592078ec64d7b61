"""An image as a background plus density modes, for one choice of the trap's centre.

The density of a field with n_x + n_y < M lies exactly in the modes χₖ(x) χₗ(y) with
k + l ≤ 2(M − 1), where χₖ(x) = 2^¼ φₖ(√2 x). The modes with k + l = s form shell s. Making the χ
orthonormal over the pixels, in order of degree, keeps this true for any frame and any camera.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bec_ray.imaging.camera import Camera
from bec_ray.pgpe.basis import hermite_functions, pixel_axes


def density_functions(count: int, x: np.ndarray) -> np.ndarray:
    """χₖ(x) for k < count, shape (count, len(x))."""
    return 2**0.25 * hermite_functions(count, np.sqrt(2) * x)


@dataclass(frozen=True)
class Axis:
    """What the pixels at `x` record of the χₖ, factored as q @ r with orthonormal columns in q."""

    x: np.ndarray
    q: np.ndarray
    r: np.ndarray

    def up_to(self, shell: int) -> "Axis":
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

    @property
    def unexplained(self) -> float:
        """The weighted sum of the squared residuals."""
        return self._solution[2]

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

    def up_to(self, order: int) -> "Expansion":
        x, y = self.x.up_to(order), self.y.up_to(order)
        return Expansion(self.image, self.weights, self.camera, self.centre, order, x, y)

    def pixels(self, coefficients: np.ndarray) -> np.ndarray:
        return np.asarray(self.y.q @ coefficients @ self.x.q.T)

    @cached_property
    def _solution(self) -> tuple[np.ndarray, float, float]:
        weights = 1.0 if self.weights is None else self.weights
        of_image, of_one = self._project(self.image), self._project(np.ones_like(self.image))
        residual, rest_of_one = self.image - self.pixels(of_image), 1 - self.pixels(of_one)
        # In a tight crop the modes can mimic a constant, and the darkest pixel is a better guide.
        doubt = 1e-12 * self.image.size
        background = (np.vdot(weights * rest_of_one, residual) + doubt * self.image.min()) / (
            np.vdot(weights * rest_of_one, rest_of_one) + doubt
        )
        residual -= background * rest_of_one
        unexplained = np.vdot(weights * residual, residual)
        return of_image - background * of_one, float(background), float(unexplained)

    def _project(self, values: np.ndarray) -> np.ndarray:
        def transpose(image: np.ndarray) -> np.ndarray:
            return np.asarray(self.y.q.T @ image @ self.x.q * (self.shells <= self.order))

        if self.weights is None:
            return transpose(values)
        from scipy.sparse.linalg import LinearOperator, cg

        weights, shape = self.weights, self.shells.shape
        normal = LinearOperator(
            (self.shells.size,) * 2,
            lambda flat: transpose(weights * self.pixels(flat.reshape(shape))).ravel(),
            dtype=float,
        )
        start = transpose(values).ravel()
        flat, _ = cg(normal, transpose(weights * values).ravel(), start, rtol=1e-9, maxiter=100)
        return np.reshape(flat, shape)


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
