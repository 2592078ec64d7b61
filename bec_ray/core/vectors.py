"""The width of the host's vector registers, and arrays that suit them."""

import math

import numpy as np
from llvmlite import binding

VECTOR_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32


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
