"""MATLAB files, with arrays indexed as MATLAB shows them.

A struct's field is named `data/od`, and a cell's element `phases{3}`.
"""

import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from bec_ray.imaging.files.contents import Contents, Stored, check_size

_NUMERIC = ("double", "single", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
_COMPRESSED = 15


@contextmanager
def read_v5(stream: BinaryIO, *, limit: int, **_: Any) -> Iterator[Contents]:
    """Versions 5 to 7."""
    import scipy.io

    def load(name: str) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            return np.asarray(scipy.io.loadmat(stream, variable_names=[name])[name])

    contents, sizes = Contents(), _unpacked_bytes(stream)
    for (name, shape, kind), size in zip(scipy.io.whosmat(stream), sizes, strict=True):
        stored = Stored(name, shape, partial(load, name))
        if kind in _NUMERIC and stored.size > 1:
            contents.arrays.append(stored)
        elif kind in (*_NUMERIC, "char", "cell", "struct") and not name.startswith("__"):
            check_size(size // 8, limit)  # no header gives the shapes within a cell or a struct
            _flatten(contents, name, load(name))
    yield contents


def _unpacked_bytes(stream: BinaryIO) -> list[int]:
    """The size of each variable once it is decompressed, from its tag."""
    tag = struct.Struct("<II" if stream.read(128)[126:] == b"IM" else ">II")
    end, at, sizes = stream.seek(0, 2), 128, []
    while at < end:
        stream.seek(at)
        kind, size = tag.unpack(stream.read(8))
        at += 8 + size
        if kind == _COMPRESSED:
            size = tag.unpack(zlib.decompressobj().decompress(stream.read(1024), 8))[1]
        sizes.append(size)
    if at > end:
        raise EOFError("its end is missing")
    return sizes


def _flatten(contents: Contents, name: str, value: np.ndarray) -> None:
    if not isinstance(value, np.ndarray):  # a sparse matrix
        return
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

    from bec_ray.imaging.files.hdf5 import is_array, members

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
