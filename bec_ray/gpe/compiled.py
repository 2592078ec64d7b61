"""Split steps in a fixed trap without damping, compiled for the CPU.

The kinetic step is one filter along x and one along y, which commute. So a strip of lines stays in
the cache for the end of one kinetic step, the local step, and the start of the next. Then it is
transposed, once for each stage.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from bec_ray.core.vectors import VECTOR_BYTES, aligned_zeros, whole_vectors
from bec_ray.gpe.field import MEND_EVERY, Field
from bec_ray.gpe.simd import RADICES, advance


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
        side = advance(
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
