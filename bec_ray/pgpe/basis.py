"""The eigenstates of the 2D oscillator below an energy cutoff, in oscillator units.

Mode (n_x, n_y) has energy ε = n_x + n_y + 1, and is kept if ε < e_cut. Amplitudes are stored in
a square array of side M = e_cut − 1, indexed [n_x, n_y], that is zero where n_x + n_y ≥ M.
"""

from functools import cache

import numpy as np
from numba import njit

from bec_ray.core.errors import InputError, check_integer, check_number

MAX_E_CUT = 160


def check_e_cut(e_cut: object) -> int:
    return check_integer("e_cut", e_cut, at_least=2, at_most=MAX_E_CUT)


def mode_energies(e_cut: int) -> np.ndarray:
    """ε = n_x + n_y + 1 for every entry of a mode array, shape (M, M)."""
    n = np.arange(e_cut - 1)
    return n[:, None] + n + 1.0


def mode_mask(e_cut: int) -> np.ndarray:
    """True for the M(M + 1)/2 modes below the cutoff, shape (M, M)."""
    return mode_energies(e_cut) < e_cut


def as_modes(modes: object, e_cut: int | None = None) -> np.ndarray:
    """`modes` as a complex array of shape (..., M, M), single precision if it came so."""
    array = np.asarray(modes)
    if array.dtype.kind not in "iufc":
        raise InputError(f"modes must hold numbers, got {array.dtype}.")
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        raise InputError(f"modes must have shape (..., e_cut - 1, e_cut - 1), got {array.shape}.")
    e_cut = check_e_cut(array.shape[-1] + 1 if e_cut is None else e_cut)
    if array.shape[-1] != e_cut - 1:
        raise InputError(
            f"modes must have shape (..., {e_cut - 1}, {e_cut - 1}) for e_cut={e_cut}, "
            f"got {array.shape}."
        )
    if not np.isfinite(array).all():
        raise InputError("modes must be finite, but hold NaN or infinity.")
    mask = mode_mask(e_cut)
    # Other programs leave rounding errors above the cutoff.
    if abs(array[..., ~mask]).max(initial=0) > 1e-7 * abs(array).max(initial=0):
        raise InputError(
            f"modes must be zero where n_x + n_y + 1 >= e_cut = {e_cut}. "
            "Multiply them by pgpe.mode_mask(e_cut)."
        )
    single = array.dtype in (np.float32, np.complex64)
    return (array * mask).astype(np.complex64 if single else np.complex128, copy=False)


@njit(nogil=True, cache=True)
def hermite_functions(count: int, x: np.ndarray) -> np.ndarray:
    """φₙ(x) = Hₙ(x) exp(−x²/2) / √(2ⁿ n! √π) for n < count, shape (count, len(x))."""
    values = np.zeros((count + 1, len(x)))  # the spare last row stands for φ₋₁ = 0
    for i in range(len(x)):
        values[0, i] = np.pi**-0.25 * np.exp(-0.5 * x[i] ** 2)
    for n in range(1, count):
        up, down = np.sqrt(2 / n), np.sqrt((n - 1) / n)
        for i in range(len(x)):
            values[n, i] = up * x[i] * values[n - 1, i] - down * values[n - 2, i]
    return values[:count]


def hermite_slopes(count: int, x: np.ndarray) -> np.ndarray:
    """dφₙ/dx = x φₙ − √(2n + 2) φₙ₊₁ for n < count, shape (count, len(x))."""
    values = hermite_functions(count + 1, x)
    return x * values[:-1] - np.sqrt(2.0 * np.arange(1, count + 1))[:, None] * values[1:]


@cache
def quadrature(nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights with ∫ f dx = Σ wᵢ f(xᵢ) for f = exp(−2x²) × a polynomial.

    The rule is exact below degree 2 × nodes, so 2M − 1 nodes suffice for any four modes.
    """
    roots = np.linalg.eigvalsh(np.diag(np.sqrt(np.arange(1, nodes) / 2), -1))
    roots = (roots - roots[::-1]) / 2
    # Christoffel's formula includes the factor exp(x²), which would overflow if taken alone.
    weights = 1 / (hermite_functions(nodes, roots) ** 2).sum(axis=0)
    return roots / np.sqrt(2), weights / np.sqrt(2)


def pixel_axes(
    shape: tuple[int, ...], pixel_x0: float, centre: tuple[float, float] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The x of each column and the y of each row, in oscillator lengths from the trap's centre.

    `centre` is (column, row) in pixels; by default it is the middle of the image.
    """
    check_number("pixel_x0", pixel_x0, above=0)
    rows, columns = shape
    x, y = ((columns - 1) / 2, (rows - 1) / 2) if centre is None else centre
    return (np.arange(columns) - x) * pixel_x0, (np.arange(rows) - y) * pixel_x0


def synthesise(modes: np.ndarray, along_x: np.ndarray, along_y: np.ndarray) -> np.ndarray:
    """Σ c[n_x, n_y] along_x[n_x, column] along_y[n_y, row], shape (..., rows, columns)."""
    real = modes.real.dtype
    lines = np.ascontiguousarray(modes.swapaxes(-1, -2) @ along_x.astype(real))
    # As pairs of reals, the large product costs half of what a complex one would.
    field: np.ndarray = (along_y.T.astype(real) @ lines.view(real)).view(lines.dtype)
    return field


def render(
    modes: np.ndarray,
    shape: tuple[int, int] = (256, 256),
    pixel_x0: float = 24 / 256,
    centre: tuple[float, float] | None = None,
) -> np.ndarray:
    """The field ψ at the centres of an image's pixels, shape (..., rows, columns).

    >>> ground = np.ones((1, 1))
    >>> round(float((abs(render(ground, (64, 64), 0.2)) ** 2).sum() * 0.2**2), 6)
    1.0
    """
    modes = as_modes(modes)
    x, y = pixel_axes(shape, pixel_x0, centre)
    count = modes.shape[-1]
    return synthesise(modes, hermite_functions(count, x), hermite_functions(count, y))


def render_slopes(
    modes: np.ndarray,
    shape: tuple[int, int] = (256, 256),
    pixel_x0: float = 24 / 256,
    centre: tuple[float, float] | None = None,
) -> np.ndarray:
    """∂ψ/∂x and ∂ψ/∂y at the same points as `render`, shape (..., 2, rows, columns)."""
    modes = as_modes(modes)
    x, y = pixel_axes(shape, pixel_x0, centre)
    count = modes.shape[-1]
    d_dx = synthesise(modes, hermite_slopes(count, x), hermite_functions(count, y))
    d_dy = synthesise(modes, hermite_functions(count, x), hermite_slopes(count, y))
    return np.stack([d_dx, d_dy], axis=-3)
