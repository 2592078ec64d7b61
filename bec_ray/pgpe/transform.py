"""The tuned transform between mode amplitudes and a grid that is symmetric about the trap.

Each mode is even or odd in x and in y. Sorted into four blocks by parity, numbered
2 (n_y mod 2) + (n_x mod 2), modes need evaluating on one quadrant of the grid only, which halves
the arithmetic; `mirror` then gives all four quadrants. Skipping the modes above the cutoff halves
the first of the two products again.

The matrices have a few dozen rows, where BLAS spends as long packing its operands as multiplying
them. So their product is generated for the target's vector registers.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from bec_ray.core.vectors import VECTOR_BYTES, Memory, Vector, aligned_zeros, cases, whole_vectors

# 4 × 3 sums, 3 loads and 1 broadcast fill the 16 registers of AVX2.
_TILE_ROWS, _TILE_VECTORS = 4, 3


class Transform(NamedTuple):
    """Matrices and scratch space for one thread. `grid` is (4, y nodes, padded x nodes)."""

    sides: np.ndarray  # block q holds the modes [j, i] = [n_y // 2, n_x // 2] with i + j < sides[q]
    x_out: np.ndarray
    x_back: np.ndarray
    y_out: np.ndarray
    y_back: np.ndarray
    lines: np.ndarray
    grid: np.ndarray


def make_transform(values: np.ndarray, dtype: np.dtype) -> Transform:
    """A transform for basis functions whose values at the nodes x > 0 are `values`, (M, nodes)."""
    count, nodes = values.shape
    side = (count + 1) // 2
    width = whole_vectors(nodes, dtype)
    real = np.finfo(dtype).dtype
    # Entries this small change nothing, and their products would be slow subnormal numbers.
    values = np.where(abs(values) < np.finfo(real).eps ** 2, 0, values)
    x_out = aligned_zeros((2, side, width), dtype)
    x_back = aligned_zeros((2, nodes, whole_vectors(side, dtype)), dtype)
    y_out, y_back = aligned_zeros((2, nodes, side), real), aligned_zeros((2, side, nodes), real)
    for parity in (0, 1):
        part = values[parity::2]
        n = len(part)
        x_out[parity, :n, :nodes], x_back[parity, :, :n] = (1 + 1j) * part, (1 + 1j) * part.T
        y_out[parity, :, :n], y_back[parity, :n] = part.T, part
    sides = (count + 1 - np.array([0, 1, 1, 2])) // 2
    lines, grid = aligned_zeros((side, width), dtype), aligned_zeros((4, nodes, width), dtype)
    return Transform(sides, x_out, x_back, y_out, y_back, lines, grid)


def pack(modes: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """An (M, M) array indexed [n_x, n_y] as four padded blocks of parity."""
    side = (len(modes) + 1) // 2
    blocks = aligned_zeros((4, side, whole_vectors(side, dtype)), dtype)
    for q in range(4):
        part = modes[q % 2 :: 2, q // 2 :: 2].T
        blocks[q, : part.shape[0], : part.shape[1]] = part
    return blocks


def unpack(blocks: np.ndarray, count: int) -> np.ndarray:
    """The inverse of `pack`, for M = count."""
    modes = np.empty((count, count), blocks.dtype)
    for q in range(4):
        part = modes[q % 2 :: 2, q // 2 :: 2].T
        part[:] = blocks[q, : part.shape[0], : part.shape[1]]
    return modes


@intrinsic
def _tile(
    _: Any, out: Any, a: Any, b: Any, row: Any, column: Any, depth: Any, height: Any, width: Any
) -> Any:
    """The product's `height` rows and `width` vectors at (row, column), summed in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, a, b = Memory.each(context, builder, signature, values)
        row, column, depth, *shape = values[3:]
        limits = range(1, _TILE_ROWS + 1), range(1, _TILE_VECTORS + 1)
        for height, width in cases(builder, shape, *limits):
            rows = [builder.add(row, row.type(i)) for i in range(height)]
            offsets = [row.type(j) for j in range(width)]
            sums = [
                [cgutils.alloca_once_value(builder, out.vector(None)) for _ in offsets]
                for _ in rows
            ]
            with cgutils.for_range(builder, depth) as loop:
                right = [b.load(b.item(loop.index, column), j) for j in offsets]
                for i, totals in zip(rows, sums, strict=True):
                    left = a.repeat(a.item(i, loop.index))
                    for factor, total in zip(right, totals, strict=True):
                        more = left * factor + Vector(builder, builder.load(total))
                        builder.store(more.value, total)
            for i, totals in zip(rows, sums, strict=True):
                for j, total in zip(offsets, totals, strict=True):
                    out.store(out.item(i, column), j, Vector(builder, builder.load(total)))

    return types.void(out, a, b, *[types.intp] * 5), generate


# Nothing is allocated here or in the transforms. Without `_nrt=False`, counting references to
# their arrays would take half of a small transform's time.
@njit(nogil=True, cache=True, _nrt=False)
def multiply(
    out: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    rows: int,
    depth: int,
    columns: int,
    depth_slope: int,
    column_slope: int,
) -> None:
    """out[i, j] = Σₖ a[i, k] b[k, j], for i < rows, k < depth and j < columns.

    Either `a` is real and `b` complex, or `a` is complex and `b` holds a real matrix in both its
    real and imaginary parts. Rows of `out` and `b` are padded to whole vectors. A slope of 1
    shortens `depth` or `columns` by one with each row, which skips the empty half of a triangle;
    entries of `out` beyond the triangle are then undefined.
    """
    lanes = VECTOR_BYTES // out.itemsize
    row = 0
    while row < rows:
        # Thin tiles wait on their own sums, so the last few share the remainder evenly.
        left = rows - row
        height = 3 if left == 5 or left == 6 or left == 9 else min(left, _TILE_ROWS)
        vectors = (columns - column_slope * row + lanes - 1) // lanes
        column = 0
        while vectors > 0:
            width = 2 if vectors == 4 else min(vectors, _TILE_VECTORS)
            _tile(out, a, b, row, column, depth - depth_slope * row, height, width)
            column += width * lanes
            vectors -= width
        row += height


@njit(nogil=True, cache=True, _nrt=False)
def to_grid(t: Transform, blocks: np.ndarray) -> None:
    """Fill t.grid[q] with the part of the field that has parity q."""
    _, nodes, width = t.grid.shape
    for q in range(4):
        side = t.sides[q]
        multiply(t.lines, blocks[q], t.x_out[q % 2], side, side, width, 1, 0)
        multiply(t.grid[q], t.y_out[q // 2], t.lines, nodes, side, width, 0, 0)


@njit(nogil=True, cache=True, _nrt=False)
def from_grid(t: Transform, blocks: np.ndarray) -> None:
    """The transpose of `to_grid`. The caller must mask what lies above the cutoff."""
    _, nodes, width = t.grid.shape
    for q in range(4):
        side = t.sides[q]
        multiply(t.lines, t.y_back[q // 2], t.grid[q], side, nodes, width, 0, 0)
        multiply(blocks[q], t.lines, t.x_back[q % 2], side, nodes, side, 0, 1)


@njit(inline="always")
def mirror(a: complex, b: complex, c: complex, d: complex) -> tuple[complex, ...]:
    """The four parities at (x, y) as the values at (x, y), (−x, y), (x, −y) and (−x, −y).

    This is its own transpose, so it also takes four values to their sums by parity.
    """
    even_plus, even_minus, odd_plus, odd_minus = a + b, a - b, c + d, c - d
    return (
        even_plus + odd_plus,
        even_minus + odd_minus,
        even_plus - odd_plus,
        even_minus - odd_minus,
    )


@njit(inline="always")
def scale(factor: float, z: complex) -> complex:
    """A real times a complex number, which numba would otherwise multiply as two complex ones."""
    return complex(factor * z.real, factor * z.imag)


@njit(inline="always")
def squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag
