"""The width of the vector registers that numba compiles for, and arrays that suit them."""

import math

import numpy as np
from numba import config
from numba.core import codegen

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
