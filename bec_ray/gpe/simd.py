"""Split steps, generated for the host's vector registers.

A strip is real, (points, 2, lanes): the real and imaginary parts of as many of the grid's lines as
a vector holds. Every lane takes the same transform, so no butterfly needs a shuffle. The kernels
share this file with their generators, since numba renews its cache only when their own file changes.
"""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from bec_ray.core.vectors import VECTOR_BYTES

RADICES = (16, 8, 4, 2, 3, 5)
FORWARD, FILTER, INVERSE = range(3)
_FUSED = ("contract", "nsz")


@dataclass(frozen=True)
class _Real:
    """A vector, whose arithmetic writes the instructions for it."""

    builder: Any
    value: Any

    def _apply(self, operation: Callable[..., Any], other: _Real | float) -> _Real:
        right = other.value if isinstance(other, _Real) else self.value.type(float(other))
        return _Real(self.builder, operation(self.value, right, flags=_FUSED))

    def __add__(self, other: _Real | float) -> _Real:
        return self._apply(self.builder.fadd, other)

    def __sub__(self, other: _Real | float) -> _Real:
        return self._apply(self.builder.fsub, other)

    def __mul__(self, other: _Real | float) -> _Real:
        return self._apply(self.builder.fmul, other)


@dataclass(frozen=True)
class _Complex:
    real: _Real
    imag: _Real

    def __add__(self, other: _Complex) -> _Complex:
        return _Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: _Complex) -> _Complex:
        return _Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: _Complex | complex) -> _Complex:
        a, b, c, d = self.real, self.imag, other.real, other.imag
        if isinstance(c, float) and isinstance(d, float):
            if abs(d) < 1e-15:
                return _Complex(a * c, b * c)
            if abs(c) < 1e-15:
                return _Complex(b * -d, a * d)
        return _Complex(a * c - b * d, a * d + b * c)


def _dft(z: list[_Complex], sign: int) -> list[_Complex]:
    """Σⱼ zⱼ exp(sign 2πi jk/n), written out."""
    n = len(z)
    roots = [cmath.exp(sign * 2j * math.pi * k / n) for k in range(n)]
    if n % 2 == 0:
        even, odd = _dft(z[::2], sign), _dft(z[1::2], sign)
        pairs = [(a, b * root) for a, b, root in zip(even, odd, roots, strict=False)]
        return [a + b for a, b in pairs] + [a - b for a, b in pairs]
    half = range(1, (n + 1) // 2)
    waves = [sum((z[j] + z[-j] for j in half), z[0])] * n
    for k in half:
        cosines = sum(((z[j] + z[-j]) * roots[j * k % n].real for j in half), z[0])
        first, *rest = ((z[j] - z[-j]) * (1j * roots[j * k % n].imag) for j in half)
        waves[k], waves[-k] = cosines + sum(rest, first), cosines - sum(rest, first)
    return waves


class _Memory:
    """A contiguous real array, addressed in whole vectors."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self.builder, self.bits = builder, kind.dtype.bitwidth
        self.lanes = 8 * VECTOR_BYTES // self.bits
        self.vector = ir.VectorType(context.get_value_type(kind.dtype), self.lanes)
        self.numbers = context.make_array(kind)(context, builder, array).data
        self.start = builder.bitcast(self.numbers, self.vector.as_pointer())

    def _pair(self, start: Any, index: Any) -> list[Any]:
        first = self.builder.gep(start, [self.builder.add(index, index)])
        return [first, self.builder.gep(first, [index.type(1)])]

    def read(self, address: Any) -> _Real:
        return _Real(self.builder, self.builder.load(address, align=self.bits // 8))

    def __getitem__(self, index: Any) -> _Complex:
        return _Complex(*map(self.read, self._pair(self.start, index)))

    def __setitem__(self, index: Any, z: _Complex) -> None:
        for part, address in zip((z.real, z.imag), self._pair(self.start, index), strict=True):
            self.builder.store(part.value, address, self.bits // 8)

    def spread(self, number: Any) -> _Real:
        """One number in every lane."""
        first = self.builder.insert_element(self.vector(None), number, ir.IntType(32)(0))
        return self.shuffle(lone := _Real(self.builder, first), lone, [0] * self.lanes)

    def constant(self, index: Any) -> _Complex:
        """A complex number from a table of them, in every lane."""
        return _Complex(
            *(self.spread(self.builder.load(a)) for a in self._pair(self.numbers, index))
        )

    def shuffle(self, a: _Real, b: _Real, picks: list[int]) -> _Real:
        mask = ir.VectorType(ir.IntType(32), self.lanes)(picks)
        return _Real(self.builder, self.builder.shuffle_vector(a.value, b.value, mask))


def _arrays(context: Any, builder: Any, signature: Any, values: Any) -> list[_Memory]:
    pairs = zip(signature.args, values, strict=True)
    return [_Memory(context, builder, *pair) for pair in pairs if isinstance(pair[0], types.Array)]


@intrinsic
def _butterflies(
    _: Any, strip: Any, table: Any, blocks: Any, stride: Any, radix: Any, mode: Any
) -> Any:
    """One pass of a transform in place, over `blocks` of radix × stride points.

    FORWARD passes decimate in frequency, INVERSE ones in time, and for both `table` holds the
    roots of unity. The innermost pass is a FILTER: forward, times the `table`, and back.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data, factors = _arrays(context, builder, signature, values)
        blocks, stride, radix, mode = values[2:]
        whole, add, times = stride.type, builder.add, builder.mul

        def emit(size: int, kind: int, block: Any, point: Any) -> None:
            first = add(times(times(block, stride), whole(size)), point)
            at = [add(first, times(stride, whole(k))) for k in range(size)]
            z = [data[index] for index in at]
            if kind != INVERSE:
                z = _dft(z, -1)
            for k in range(kind != FILTER, size):
                index = at[k] if kind == FILTER else times(times(point, blocks), whole(k))
                w = factors.constant(index)
                z[k] = z[k] * (_Complex(w.real, w.imag * -1) if kind == INVERSE else w)
            for index, value in zip(at, z if kind == FORWARD else _dft(z, 1), strict=True):
                data[index] = value

        done = builder.append_basic_block()
        switch = builder.switch(add(times(radix, whole(3)), mode), done)
        for size in RADICES:
            for kind in (FORWARD, FILTER, INVERSE):
                switch.add_case(3 * size + kind, case := builder.append_basic_block())
                builder.position_at_end(case)
                with (
                    cgutils.for_range(builder, blocks) as b,
                    cgutils.for_range(builder, stride) as p,
                ):
                    emit(size, kind, b.index, p.index)
                builder.branch(done)
        builder.position_at_end(done)

    return types.void(strip, table, *[types.intp] * 4), generate


@intrinsic
def _turn(_: Any, strip: Any, trap: Any, point: Any, coupling: Any, time: Any) -> Any:
    """Multiply one point by exp(−2πi time (trap + coupling |ψ|²)). `trap` is (points, lanes)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data, floor = _arrays(context, builder, signature, values)
        point, coupling, time = values[2], *map(data.spread, values[3:])
        z, level = data[point], floor.read(builder.gep(floor.start, [point]))
        turns = ((z.real * z.real + z.imag * z.imag) * coupling + level) * time
        name, kind = f"llvm.rint.v{data.lanes}f{data.bits}", data.vector
        rint = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        half = (_Real(builder, builder.call(rint, [turns.value])) - turns) * math.pi
        square, series = half * half, []
        for odd in (0, 1):  # Taylor's series, to rounding for a half angle within ±π/2
            orders = range(11 if data.bits == 64 else 7)
            *terms, last = ((-1) ** n / math.factorial(2 * n + odd) for n in orders)
            total = square * last + terms.pop()
            for term in reversed(terms):
                total = total * square + term
            series.append(total)
        cosine, sine = series[0], series[1] * half
        data[point] = z * _Complex(sine * sine * -2 + 1, sine * cosine * 2)

    return types.void(strip, trap, types.intp, strip.dtype, strip.dtype), generate


@intrinsic
def _transpose(_: Any, source: Any, target: Any, start: Any, end: Any) -> Any:
    """Copy the square at the point `start` of one strip to `end` of another, transposed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        old, new = _arrays(context, builder, signature, values)
        lanes = old.lanes
        read, write = ([builder.add(v, v.type(k)) for k in range(lanes)] for v in values[2:])
        rows, bit = [old[index] for index in read], 1
        while bit < lanes:  # each round swaps one bit of the row with that bit of the lane
            low = [lanes + j - bit if j & bit else j for j in range(lanes)]
            for i in (i for i in range(lanes) if not i & bit):
                a, b = rows[i], rows[i + bit]
                rows[i], rows[i + bit] = (
                    _Complex(old.shuffle(a.real, b.real, picks), old.shuffle(a.imag, b.imag, picks))
                    for picks in (low, [j + bit for j in low])
                )
            bit *= 2
        for index, row in zip(write, rows, strict=True):
            new[index] = row

    return types.void(source, target, types.intp, types.intp), generate


@njit(nogil=True, cache=True, _nrt=False)
def _filter(strip: np.ndarray, passes: np.ndarray, roots: np.ndarray, factors: np.ndarray) -> None:
    """Transform each line of a strip, multiply its waves by `factors`, and transform it back."""
    last, blocks, length = len(passes) - 1, 1, len(roots) // 2
    for level in range(2 * last + 1):
        radix = passes[last - abs(level - last)]
        mode = FORWARD if level < last else FILTER if level == last else INVERSE
        if mode == INVERSE:
            blocks //= radix
        table = factors if mode == FILTER else roots
        _butterflies(strip, table, blocks, length // (blocks * radix), radix, mode)
        if mode == FORWARD:
            blocks *= radix


@njit(nogil=True, cache=True, _nrt=False, fastmath={"reassoc", "contract"})
def _norm(values: np.ndarray) -> float:
    total = 0.0
    for value in values.flat:
        total += float(value) * float(value)
    return total


_Pair = tuple[np.ndarray, ...]  # for the lines along y, and for those along x


@njit(nogil=True, cache=True, _nrt=False)
def advance(
    strips: _Pair,
    traps: _Pair,
    passes: _Pair,
    roots: _Pair,
    filters: _Pair,
    coupling: float,
    times: np.ndarray,
    steps: int,
    mend_every: int,
) -> int:
    """Advance `strips[0]`, and return which of the two holds the result."""
    stages, lanes = steps * len(times), strips[0].shape[3]
    norm = _norm(strips[0])
    for stage in range(-1, stages + 1):
        side = (stage + 1) % 2
        source, target, factors = strips[side], strips[1 - side], filters[side]
        if stage % mend_every == 0 and norm > 0:
            gain, values = math.sqrt(norm / _norm(source)), source.flat
            for index in range(source.size):
                values[index] *= gain
        before = stage % len(times) if 0 < stage < stages else len(times)
        after = (stage + 1) % len(times) if 0 < stage + 1 < stages else len(times)
        for index in range(len(source)):
            strip, trap = source[index], traps[side][index]
            if stage >= 0:
                _filter(strip, passes[side], roots[side], factors[before])
            if stage == stages:
                continue
            if stage >= 0:
                time = times[stage % len(times)]
                for point in range(len(strip)):
                    _turn(strip, trap, point, coupling, time)
            _filter(strip, passes[side], roots[side], factors[after])
            for other in range(len(target)):
                _transpose(strip, target[other], other * lanes, index * lanes)
    return (stages + 1) % 2
