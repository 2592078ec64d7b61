"""Split steps in a fixed trap without damping, compiled for the CPU.

The kinetic step is one filter along x and one along y, which commute. So a strip of lines stays in
the cache for the end of one kinetic step, the local step, and the start of the next. Then it is
transposed, once for each stage.

A strip is real, (points, 2, lanes): the real and imaginary parts of as many of the grid's lines as
a vector holds. Every lane takes the same transform, so no butterfly needs a shuffle.
"""

import cmath
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from bec_ray.core.vectors import VECTOR_BYTES, Memory, Vector, aligned_zeros, cases, whole_vectors
from bec_ray.gpe.field import MEND_EVERY, Field

# Larger butterflies save passes with the 32 registers of AVX-512, and spill from the 16 of AVX2.
RADICES = (16, 8, 4, 2, 3, 5) if VECTOR_BYTES == 64 else (4, 2, 3, 5)
_TOGETHER = 4  # points in one local step, whose series would otherwise wait on their own terms
FORWARD, FILTER, INVERSE = range(3)


def radices(length: int) -> list[int]:
    """The passes of a transform, or none if the length has a prime factor above 5."""
    found = []
    for radix in RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found if length == 1 else []


def split_steps(
    field: Field,
    trap: Tensor,
    g: Tensor,
    h: Tensor,
    steps: int,
    shares: tuple[tuple[float, ...], tuple[float, ...]],
) -> Field:
    """`steps` of length h, with the `shares` of the kinetic and local stages. All broadcast."""
    arrays = np.broadcast_arrays(*(values.numpy(force=True) for values in (field.psi, trap, g, h)))
    end, real = np.empty(arrays[0].shape, arrays[0].dtype), arrays[1].dtype
    # The last kinetic share serves the two ends, and twice it lies between two steps.
    moves, rests = np.array([2 * shares[0][0], *shares[0][1:]]), np.array(shares[1])
    lengths, lanes = end.shape[-2:], VECTOR_BYTES // real.itemsize
    passes = tuple(np.array(radices(n)) for n in lengths)
    roots = tuple(np.exp(-2j * np.pi * np.arange(n) / n).astype(end.dtype) for n in lengths)
    energies = [_kinetic_energies(n, field.step) for n in lengths]

    def run(index: tuple[int, ...]) -> None:
        psi, floor, coupling, dt = (array[index] for array in arrays)
        filters = (np.exp(-1j * float(dt[0, 0]) * np.outer(moves, e)) / len(e) for e in energies)
        strips = _strips(psi.real, psi.imag), _strips(*[np.zeros_like(floor).T] * 2)
        side = _advance(
            strips,
            (_strips(floor), _strips(floor.T)),
            passes,
            tuple(table.view(real) for table in roots),
            tuple(table.astype(end.dtype).view(real) for table in filters),
            coupling[0, 0],
            (rests * dt[0, 0] / (2 * np.pi)).astype(real),
            steps,
            MEND_EVERY,
        )
        target = end[index].T if side else end[index]
        lines = strips[side].transpose(2, 1, 0, 3).reshape(2, -1, len(strips[side]) * lanes)
        target.real, target.imag = lines[:, : target.shape[0], : target.shape[1]]

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(run, np.ndindex(end.shape[:-2])))
    return Field(torch.from_numpy(end), field.step)


def _kinetic_energies(length: int, step: float) -> np.ndarray:
    """k²/2, in the order in which the forward passes leave the waves."""
    k = 2 * math.pi * np.fft.fftfreq(length, step)
    return np.asarray(k.reshape(radices(length)[::-1]).T.ravel() ** 2 / 2)


def _strips(*parts: np.ndarray) -> np.ndarray:
    """Arrays of (rows, columns) as (strips, rows, parts, lanes), padded to whole vectors."""
    (rows, columns), dtype = parts[0].shape, parts[0].dtype
    lanes = VECTOR_BYTES // dtype.itemsize
    height, width = whole_vectors(rows, dtype), whole_vectors(columns, dtype)
    padded = np.zeros((len(parts), height, width), dtype)
    for layer, part in zip(padded, parts, strict=True):
        layer[:rows, :columns] = part
    strips = aligned_zeros((width // lanes, height, len(parts), lanes), dtype)
    strips[:] = padded.reshape(len(parts), height, -1, lanes).transpose(2, 1, 0, 3)
    return strips


@dataclass(frozen=True)
class _Complex:
    real: Vector
    imag: Vector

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


class _Pairs(Memory):
    """A contiguous real array, as complex points that are each two whole vectors."""

    def _pair(self, index: Any) -> list[Any]:
        first = self.builder.add(index, index)
        return [first, self.builder.add(first, index.type(1))]

    def __getitem__(self, index: Any) -> _Complex:
        return _Complex(*(self.load(self.array.data, at) for at in self._pair(index)))

    def __setitem__(self, index: Any, z: _Complex) -> None:
        for at, part in zip(self._pair(index), (z.real, z.imag), strict=True):
            self.store(self.array.data, at, part)

    def constant(self, index: Any) -> _Complex:
        """A complex number from a flat table of them, in every lane."""
        return _Complex(*(self.repeat(self.item(at)) for at in self._pair(index)))


@intrinsic
def _butterflies(
    _: Any, strip: Any, table: Any, blocks: Any, stride: Any, radix: Any, mode: Any
) -> Any:
    """One pass of a transform in place, over `blocks` of radix × stride points.

    FORWARD passes decimate in frequency, INVERSE ones in time, and for both `table` holds the
    roots of unity. The innermost pass is a FILTER: forward, times the `table`, and back.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data, factors = _Pairs.each(context, builder, signature, values)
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

        for size, kind in cases(builder, (radix, mode), RADICES, (FORWARD, FILTER, INVERSE)):
            with cgutils.for_range(builder, blocks) as b, cgutils.for_range(builder, stride) as p:
                emit(size, kind, b.index, p.index)

    return types.void(strip, table, *[types.intp] * 4), generate


@intrinsic
def _turn(_: Any, strip: Any, trap: Any, point: Any, coupling: Any, time: Any) -> Any:
    """Multiply _TOGETHER points by exp(−2πi time (trap + coupling |ψ|²)), from `point` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data, floor = _Pairs.each(context, builder, signature, values)
        points = [builder.add(values[2], values[2].type(k)) for k in range(_TOGETHER)]
        coupling, time = (data.repeat(cgutils.alloca_once_value(builder, v)) for v in values[3:])
        name, kind = f"llvm.rint.v{data.lanes}f{8 * data.bytes}", data.vector
        rint = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        halves = []
        for point in points:
            z, level = data[point], floor.load(floor.array.data, point)
            turns = ((z.real * z.real + z.imag * z.imag) * coupling + level) * time
            halves.append((Vector(builder, builder.call(rint, [turns.value])) - turns) * math.pi)
        squares, series = [half * half for half in halves], []
        for odd in (0, 1):  # Taylor's series, to rounding for a half angle within ±π/2
            orders = range(11 if data.bytes == 8 else 7)
            *terms, second, last = ((-1) ** n / math.factorial(2 * n + odd) for n in orders)
            totals = [square * last + second for square in squares]
            for term in reversed(terms):
                totals = [a * square + term for a, square in zip(totals, squares, strict=True)]
            series.append(totals)
        for point, half, cosine, ratio in zip(points, halves, *series, strict=True):
            sine = ratio * half
            data[point] *= _Complex(sine * sine * -2 + 1, sine * cosine * 2)

    return types.void(strip, trap, types.intp, strip.dtype, strip.dtype), generate


@intrinsic
def _transpose(_: Any, source: Any, target: Any, start: Any, end: Any) -> Any:
    """Copy the square at the point `start` of one strip to `end` of another, transposed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        old, new = _Pairs.each(context, builder, signature, values)
        lanes = old.lanes
        read, write = ([builder.add(v, v.type(k)) for k in range(lanes)] for v in values[2:])
        rows, bit = [old[index] for index in read], 1
        while bit < lanes:  # each round swaps one bit of the row with that bit of the lane
            low = [lanes + j - bit if j & bit else j for j in range(lanes)]
            for i in (i for i in range(lanes) if not i & bit):
                a, b = rows[i], rows[i + bit]
                rows[i], rows[i + bit] = (
                    _Complex(a.real.shuffle(b.real, picks), a.imag.shuffle(b.imag, picks))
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


_Sides = tuple[np.ndarray, ...]  # for the lines along y, and for those along x


@njit(nogil=True, cache=True, _nrt=False)
def _advance(
    strips: _Sides,
    traps: _Sides,
    passes: _Sides,
    roots: _Sides,
    filters: _Sides,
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
                for point in range(0, len(strip), _TOGETHER):
                    _turn(strip, trap, point, coupling, time)
            _filter(strip, passes[side], roots[side], factors[after])
            for other in range(len(target)):
                _transpose(strip, target[other], other * lanes, index * lanes)
    return (stages + 1) % 2
