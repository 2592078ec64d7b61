"""The compiled loops of the general fit, on real planes.

Values at the nodes are quadrants, (4, rows, columns), and amplitudes are blocks of one parity each,
as in `pgpe.transform`. A field has eight planes: the real parts, and then the imaginary ones.
"""

from typing import NamedTuple, Self

import numpy as np
from numba import njit

from bec_ray.core.vectors import aligned_zeros, whole_vectors
from bec_ray.pgpe.transform import multiply
from bec_ray.phase.wave.grid import REAL, mirror_in_place

_REFILL_EVERY = 6  # iterations
single = np.float32


class Separable(NamedTuple):
    """Products of functions of y and of x, which are even and odd in turn."""

    y_out: np.ndarray
    x_out: np.ndarray
    y_back: np.ndarray
    x_back: np.ndarray
    lines: np.ndarray

    @classmethod
    def of(cls, down: np.ndarray, across: np.ndarray) -> Self:
        """From their values (functions, nodes) at nodes that are symmetric about 0."""

        def halves(values: np.ndarray, turned: bool) -> np.ndarray:
            half = np.pad(values[:, values.shape[1] // 2 :], [(0, len(values) % 2), (0, 0)])
            # Products of smaller entries would be slow subnormal numbers.
            parts = np.array([half[::2], half[1::2]])
            return padded((parts * (abs(parts) > 1e-12)).swapaxes(1, 1 + turned))

        sides = [max(len(values) + 1, values.shape[1]) // 2 for values in (down, across)]
        matrices = halves(down, True), halves(across, False), halves(down, False)
        return cls(*matrices, halves(across, True), padded(np.zeros(sides)))

    def blocks(self, amplitudes: np.ndarray) -> np.ndarray:
        """Real amplitudes [n_y, n_x] as four blocks."""
        blocks = aligned_zeros((4, self.y_back.shape[1], self.x_back.shape[2]), REAL)
        for q, block in enumerate(blocks):
            part = amplitudes[q // 2 :: 2, q % 2 :: 2]
            block[: part.shape[0], : part.shape[1]] = part
        return blocks


def padded(values: np.ndarray) -> np.ndarray:
    """In single precision, with rows of whole vectors."""
    result = aligned_zeros((*values.shape[:-1], whole_vectors(values.shape[-1], REAL)), REAL)
    result[..., : values.shape[-1]] = values
    return result


class Filter(NamedTuple):
    """A factor on each cosine mode of the grid; or none, if it is not `active`."""

    cosines: Separable
    gains: np.ndarray
    spectrum: np.ndarray
    active: bool


@njit(nogil=True, cache=True, _nrt=False)
def _product(
    out: np.ndarray, y: np.ndarray, x: np.ndarray, source: np.ndarray, lines: np.ndarray
) -> None:
    rows = source.shape[1]
    for q in range(len(source)):
        multiply(lines, source[q], x[q % 2], rows, x.shape[1], x.shape[2], 0, 0)
        multiply(out[q], y[q // 2 % 2], lines, y.shape[1], rows, x.shape[2], 0, 0)


@njit(nogil=True, cache=True, fastmath=True)
def _mirror(planes: np.ndarray) -> None:
    for first in range(0, len(planes), 4):
        mirror_in_place(planes[first : first + 4])


@njit(nogil=True, cache=True)
def _to_nodes(t: Separable, blocks: np.ndarray, planes: np.ndarray) -> None:
    _product(planes, t.y_out, t.x_out, blocks, t.lines)
    _mirror(planes)


@njit(nogil=True, cache=True)
def _to_blocks(t: Separable, planes: np.ndarray, blocks: np.ndarray) -> None:
    """It overwrites the planes."""
    _mirror(planes)
    _product(blocks, t.y_back, t.x_back, planes, t.lines)


@njit(nogil=True, cache=True, fastmath=True)
def _filter(f: Filter, planes: np.ndarray) -> None:
    if f.active:
        _to_blocks(f.cosines, planes, f.spectrum)
        spectrum, gains = f.spectrum.ravel(), f.gains.ravel()
        for i in range(spectrum.size):
            spectrum[i] *= gains[i]
        _to_nodes(f.cosines, f.spectrum, planes)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def reflect(
    t: Separable,
    blocks: np.ndarray,
    gains: np.ndarray,
    state: np.ndarray,
    measured: np.ndarray,
    error: np.ndarray,
    softness: float,
    unseen: Filter,
    planes: np.ndarray,
    iterations: int,
) -> None:
    """Reflect-reflect as in `search`, in place. The field fills in the `unseen` ripples."""
    c, gain, rho, sigma = blocks.ravel(), gains.ravel(), measured.ravel(), error.ravel()
    p, q, x, y = planes[:4].ravel(), planes[4:].ravel(), state[:4].ravel(), state[4:].ravel()
    extra = np.zeros_like(measured)
    own, pull, slack = extra.ravel(), np.empty_like(rho), np.empty_like(rho)
    for iteration in range(iterations):
        _to_nodes(t, blocks, planes)
        if iteration == 0 or (unseen.active and iteration % _REFILL_EVERY == 0):
            if unseen.active:
                for i in range(own.size):
                    own[i] = p[i] * p[i] + q[i] * q[i]
                _filter(unseen, extra)
            for i in range(own.size):
                density = max(rho[i] + own[i], single(0))
                doubt = single(softness) * sigma[i] * sigma[i]
                slack[i] = doubt / (
                    doubt + single(4) * density + single(2) * min(sigma[i], single(0.05))
                )
                pull[i] = (single(1) - slack[i]) * np.sqrt(density)
        for i in range(p.size):
            a, b = single(2) * p[i] - x[i], single(2) * q[i] - y[i]
            factor = slack[i] + pull[i] / np.sqrt(a * a + b * b + single(1e-20))
            p[i] = x[i] = x[i] + single(0.5) * (factor * a - p[i])
            q[i] = y[i] = y[i] + single(0.5) * (factor * b - q[i])
        _to_blocks(t, planes, blocks)
        for i in range(c.size):
            c[i] *= gain[i]


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def photograph(
    planes: np.ndarray, lens: Filter, depth: float, image: np.ndarray, rates: np.ndarray
) -> None:
    """The `image` −ln(B exp(−a ρ))/a of a field, with a = `depth` and B the lens.

    The `rates` are the slopes of that exponential and of that logarithm. As exp(−x) it takes
    exp(−16 asinh(x/16)), which with its inverse needs only square roots, and so whole vectors.
    """
    p, q, m, a = planes[:4].ravel(), planes[4:].ravel(), image.ravel(), single(depth / 16)
    before, after, one = rates[0], rates[1], single(1)
    for i in range(m.size):
        m[i] = p[i] * p[i] + q[i] * q[i]
    if depth:
        for i in range(m.size):
            root = np.sqrt(one + a * m[i] * a * m[i])
            light = one / (root + a * m[i])
            for _ in range(4):
                light *= light
            m[i], before[i] = light, light / root
    _filter(lens, image)
    if depth:
        for i in range(m.size):
            light = max(m[i], single(0.01))
            root = np.sqrt(np.sqrt(np.sqrt(np.sqrt(light))))
            m[i] = (one / root - root) / (a + a)
            after[i] = single(0.5) * (one / root + root) / light


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def descend(
    t: Separable,
    blocks: np.ndarray,
    steps: np.ndarray,
    precision: np.ndarray,
    data: np.ndarray,
    weights: np.ndarray,
    lens: Filter,
    depth: float,
    planes: np.ndarray,
    frictions: np.ndarray,
) -> None:
    """Roll down Σ weights (image − data)²/2 + Σ precision |c|², a step for each friction."""
    c, step, stiff, y, w = (
        blocks.ravel(),
        steps.ravel(),
        precision.ravel(),
        data.ravel(),
        weights.ravel(),
    )
    image, force, speed = np.empty_like(data), np.empty_like(blocks), np.zeros_like(c)
    p, q, m, f = planes[:4].ravel(), planes[4:].ravel(), image.ravel(), force.ravel()
    rates = np.ones((2, m.size), single)
    before, after = rates[0], rates[1]
    for friction in frictions:
        _to_nodes(t, blocks, planes)
        photograph(planes, lens, depth, image, rates)
        for i in range(m.size):
            m[i] = w[i] * (m[i] - y[i]) * after[i]
        _filter(lens, image)
        for i in range(m.size):
            # A gross misfit would throw the field out of its well.
            push = min(max(m[i] * before[i], -w[i]), w[i])
            p[i] *= push
            q[i] *= push
        _to_blocks(t, planes, force)
        for i in range(c.size):
            speed[i] += -friction * speed[i] - step[i] * (f[i] + stiff[i] * c[i])
            c[i] += speed[i]
