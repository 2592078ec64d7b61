"""MATLAB files, with arrays indexed as MATLAB shows them.

A struct's field is named `data/od`, and a cell's element `phases{3}`.
"""

import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import scipy.io
from scipy.io.matlab import MatlabFunction, MatlabOpaque

from bec_ray.files.formats.contents import Contents, Stored, check_size

_NUMERIC = ("double", "single", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
_COMPRESSED, _OBJECT = 15, 17  # miCOMPRESSED, and mxOPAQUE_CLASS


@contextmanager
def read_v5(stream: BinaryIO, *, limit: int, **_: Any) -> Iterator[Contents]:
    """Versions 5 to 7."""

    def load(name: str) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            return np.asarray(scipy.io.loadmat(stream, variable_names=[name])[name])

    contents = Contents()
    for name, shape, kind, size in _variables(stream):
        stored = Stored(name, shape, partial(load, name))
        if kind in _NUMERIC and stored.size > 1:
            contents.arrays.append(stored)
        elif kind in (*_NUMERIC, "char", "cell", "struct"):
            check_size(size // 8, limit)  # no header gives the shapes within a cell or a struct
            _flatten(contents, name, load(name))
    yield contents


def _variables(stream: BinaryIO) -> list[tuple[str, tuple[int, ...], str, int]]:
    """Each variable's name, shape, class and decompressed bytes, from its first few.

    `whosmat` gives no sizes, and fails on a whole file that holds a datetime, string or table.
    """
    header = stream.read(128)
    tag = struct.Struct("<II" if header[126:] == b"IM" else ">II")
    end, at, found = stream.seek(0, 2), 128, []
    while at < end:
        stream.seek(at)
        start = stream.read(4096)
        kind, size = tag.unpack_from(start)
        at += 8 + size
        if kind == _COMPRESSED:
            start = zlib.decompressobj().decompress(start[8:], 4096)
        size, flags = tag.unpack_from(start)[1], tag.unpack_from(start, 16)[0]
        if flags & 0xFF != _OBJECT:
            ((name, shape, mat_class),) = scipy.io.whosmat(io.BytesIO(header + start[: 8 + size]))
            if not name.startswith("__"):  # where the objects' contents are kept
                found.append((name, shape, mat_class, size))
    if at > end:
        raise EOFError("its end is missing")
    return found


def _flatten(contents: Contents, name: str, value: np.ndarray) -> None:
    if not isinstance(value, np.ndarray) or isinstance(value, MatlabOpaque | MatlabFunction):
        return  # a sparse matrix, an object or a function
    if not value.dtype.hasobject:
        contents.add(name, value)
        return
    for number, item in enumerate(value.ravel("F"), start=1):
        element = name if value.dtype.names and value.size == 1 else f"{name}{{{number}}}"
        for field in value.dtype.names or ():
            _flatten(contents, f"{element}/{field}", item[field])
        if not value.dtype.names:
            _flatten(contents, element, item)


@contextmanager
def read_v73(stream: BinaryIO, **_: Any) -> Iterator[Contents]:
    """Version 7.3, which is HDF5 with the axes reversed."""
    import h5py

    from bec_ray.files.formats.hdf5 import is_array, members

    def add(name: str, item: Any) -> None:
        kind = np.bytes_(item.attrs.get("MATLAB_class", "double")).decode()
        if not isinstance(item, h5py.Dataset):
            return
        if item.attrs.get("MATLAB_empty"):
            contents.add(name, np.empty((0, 0)))
        elif h5py.check_ref_dtype(item.dtype) and item.size <= 10**5:
            for number, reference in enumerate(item[()].ravel(), start=1):
                add(f"{name}{{{number}}}", file[reference])
        elif is_array(item) and kind in _NUMERIC and item.size == 1:
            contents.add(name, item[()])
        elif is_array(item) and kind in _NUMERIC:
            contents.arrays.append(Stored(name, item.shape[::-1], lambda: item[()].T))

    contents = Contents()
    with h5py.File(stream, "r") as file:
        for name, item in members(file):
            if not name.startswith("#"):
                add(name, item)
        yield contents
