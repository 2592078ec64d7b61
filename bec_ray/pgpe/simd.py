"""Products of small matrices, one real and one complex, held in vector registers.

The transforms multiply matrices of a few dozen rows, where BLAS spends as long packing its
operands as multiplying them. The product here is generated for the target's vector width.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from bec_ray.core.vectors import VECTOR_BYTES

# 4 × 3 sums, 3 loads and 1 broadcast fill the 16 registers of AVX2.
_TILE_ROWS, _TILE_VECTORS = 4, 3


def _emit_tile(
    context: Any, builder: Any, kinds: Any, values: Any, rows: int, vectors: int
) -> None:
    """Code for one tile of `rows` × `vectors` sums, which never leave their registers."""
    out, a, b = (context.make_array(kinds[i])(context, builder, values[i]) for i in range(3))
    row, column, depth = values[3:6]
    real_bytes = kinds[0].dtype.bitwidth // 16
    real = ir.FloatType() if real_bytes == 4 else ir.DoubleType()
    lanes = VECTOR_BYTES // real_bytes
    vector = ir.VectorType(real, lanes)
    parts = 2 if isinstance(kinds[1].dtype, types.Complex) else 1
    item = ir.VectorType(real, parts)
    repeat = ir.Constant(ir.VectorType(ir.IntType(32), lanes), [i % parts for i in range(lanes)])
    multiply_add = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(vector, [vector] * 3),
        f"llvm.fmuladd.v{lanes}f{8 * real_bytes}",
    )

    def address(which: int, array: Any, i: Any, j: Any, kind: Any, offset: int = 0) -> Any:
        start = cgutils.get_item_pointer(context, builder, kinds[which], array, [i, j])
        return builder.gep(builder.bitcast(start, kind.as_pointer()), [row.type(offset)])

    tile_rows = [builder.add(row, row.type(r)) for r in range(rows)]
    sums = [
        [cgutils.alloca_once_value(builder, vector(None)) for _ in range(vectors)]
        for _ in tile_rows
    ]
    with cgutils.for_range(builder, depth) as loop:
        k = loop.index
        right = [
            builder.load(address(2, b, k, column, vector, v), align=real_bytes)
            for v in range(vectors)
        ]
        for i, row_sums in zip(tile_rows, sums, strict=True):
            entry = builder.load(address(1, a, i, k, item), align=real_bytes)
            left = builder.shuffle_vector(entry, entry, repeat)
            for factor, total in zip(right, row_sums, strict=True):
                builder.store(
                    builder.call(multiply_add, [left, factor, builder.load(total)]), total
                )
    for i, row_sums in zip(tile_rows, sums, strict=True):
        for v, total in enumerate(row_sums):
            builder.store(builder.load(total), address(0, out, i, column, vector, v), real_bytes)


@intrinsic
def _tile(_: Any, out: Any, a: Any, b: Any, row: Any, column: Any, depth: Any, shape: Any) -> Any:
    """Compute the tile at (row, column), where shape = 4 × its rows + its vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        done = builder.append_basic_block()
        switch = builder.switch(values[6], done)
        for rows in range(1, _TILE_ROWS + 1):
            for vectors in range(1, _TILE_VECTORS + 1):
                block = builder.append_basic_block()
                switch.add_case(4 * rows + vectors, block)
                builder.position_at_end(block)
                _emit_tile(context, builder, signature.args, values, rows, vectors)
                builder.branch(done)
        builder.position_at_end(done)

    return types.void(out, a, b, types.intp, types.intp, types.intp, types.intp), generate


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
            _tile(out, a, b, row, column, depth - depth_slope * row, 4 * height + width)
            column += width * lanes
            vectors -= width
        row += height
