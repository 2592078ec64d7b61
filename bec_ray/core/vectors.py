"""Vector registers: their width, arrays that suit them, and their code in numba's intrinsics."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen

# numba's cache tells kernels apart by these features. A width that followed anything else would
# let one machine pad its arrays for 32 bytes, and load another's kernels for 64.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES.split(",") else 32


def whole_vectors(count: int, dtype: np.dtype) -> int:
    """The least multiple of the vector length that holds `count` items of `dtype`."""
    lanes = VECTOR_BYTES // dtype.itemsize
    return -(-count // lanes) * lanes


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


@dataclass(frozen=True)
class Vector:
    """A register of reals, whose arithmetic writes the instructions for it."""

    builder: Any
    value: Any

    def _apply(self, operation: Callable[..., Any], other: Vector | float) -> Vector:
        right = other.value if isinstance(other, Vector) else self.value.type(float(other))
        # Multiplications fuse with additions. NaNs still propagate, so a blow-up is seen.
        return Vector(self.builder, operation(self.value, right, flags=("contract", "nsz")))

    def __add__(self, other: Vector | float) -> Vector:
        return self._apply(self.builder.fadd, other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._apply(self.builder.fsub, other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._apply(self.builder.fmul, other)

    def shuffle(self, other: Vector, picks: list[int]) -> Vector:
        """The lanes `picks` of this vector and then the other."""
        mask = ir.VectorType(ir.IntType(32), len(picks))(picks)
        return Vector(self.builder, self.builder.shuffle_vector(self.value, other.value, mask))


class Memory:
    """An array that an intrinsic was given. A complex number fills two lanes."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        real = getattr(kind.dtype, "underlying_float", kind.dtype)
        self.context, self.builder, self.kind, self.bytes = (
            context,
            builder,
            kind,
            real.bitwidth // 8,
        )
        self.lanes = VECTOR_BYTES // self.bytes
        self.vector = ir.VectorType(context.get_value_type(real), self.lanes)
        self.array = context.make_array(kind)(context, builder, array)

    @classmethod
    def each(cls, context: Any, builder: Any, signature: Any, values: Any) -> list[Self]:
        """The arrays among an intrinsic's arguments."""
        pairs = zip(signature.args, values, strict=True)
        return [cls(context, builder, *pair) for pair in pairs if isinstance(pair[0], types.Array)]

    def item(self, *index: Any) -> Any:
        """The address of one entry."""
        return cgutils.get_item_pointer(self.context, self.builder, self.kind, self.array, index)

    def load(self, start: Any, offset: Any) -> Vector:
        """The vector that lies `offset` whole vectors after the address `start`."""
        return Vector(self.builder, self.builder.load(self._at(start, offset), align=self.bytes))

    def store(self, start: Any, offset: Any, vector: Vector) -> None:
        self.builder.store(vector.value, self._at(start, offset), self.bytes)

    def repeat(self, address: Any) -> Vector:
        """One entry, real or complex, over and over."""
        parts = self.kind.dtype.bitwidth // (8 * self.bytes)
        pointer = self.builder.bitcast(
            address, ir.VectorType(self.vector.element, parts).as_pointer()
        )
        entry = Vector(self.builder, self.builder.load(pointer, align=self.bytes))
        return entry.shuffle(entry, [lane % parts for lane in range(self.lanes)])

    def _at(self, start: Any, offset: Any) -> Any:
        return self.builder.gep(self.builder.bitcast(start, self.vector.as_pointer()), [offset])


def cases(
    builder: Any, selectors: Sequence[Any], *choices: Sequence[int]
) -> Iterator[tuple[int, ...]]:
    """Each combination of the `choices`, all below 256, for the loop's body to write code for.

    That code runs where the `selectors` have those values, so it can be unrolled for them.
    """
    key = reduce(lambda high, low: builder.add(builder.shl(high, high.type(8)), low), selectors)
    switch = builder.switch(key, done := builder.append_basic_block())
    for choice in product(*choices):
        switch.add_case(int.from_bytes(choice), block := builder.append_basic_block())
        builder.position_at_end(block)
        yield choice
        builder.branch(done)
    builder.position_at_end(done)
