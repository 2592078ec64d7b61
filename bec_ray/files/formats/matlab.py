"""MATLAB files, with arrays indexed as MATLAB shows them.

A struct's field is named `data/od`, and a cell's element `phases{3}`.
"""

import io
import math
import struct
import warnings
import zlib
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import scipy.io
from scipy.io.matlab import MatlabFunction, MatlabOpaque

from bec_ray.files.formats.contents import Contents, Limits, Reading, Stored

_NUMERIC = ("double", "single", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
_MATRIX, _COMPRESSED = 14, 15  # kinds of element
_NUMERIC_CLASSES, _OBJECT = range(6, 16), 17  # classes of array


def read_v5(stream: BinaryIO, how: Reading) -> Contents:
    """Versions 5 to 7."""

    def load(name: str) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            return np.asarray(scipy.io.loadmat(stream, variable_names=[name])[name])

    contents = Contents()
    for name, shape, kind, size, at in _variables(stream):
        stored = Stored(name, shape, partial(load, name))
        if kind in _NUMERIC and stored.size > 1:
            contents.arrays.append(stored)
        elif kind == "logical":
            contents.masks.append(stored)
        elif kind in (*_NUMERIC, "char", "cell", "struct"):
            how.limits.check_count(size // 8)
            if size > min(how.limits.values, how.limits.pixels, how.limits.shots):
                _check_members(stream, at, how.limits)
            _flatten(contents, name, load(name))
    contents.arrays = [replace(stored, matlab=True) for stored in contents.arrays]
    return contents


def _variables(stream: BinaryIO) -> list[tuple[str, tuple[int, ...], str, int, int]]:
    """Each variable's name, shape, class, decompressed bytes and place, from its first few bytes.

    `whosmat` gives no sizes, and fails on a whole file that holds a datetime, string or table.
    """
    header = stream.read(128)
    tag = struct.Struct("<II" if header[126:] == b"IM" else ">II")
    end, at, found = stream.seek(0, 2), 128, []
    while at < end:
        stream.seek(at)
        start = stream.read(4096)
        kind, size = tag.unpack_from(start)
        place, at = at, at + 8 + size
        if kind == _COMPRESSED:
            start = zlib.decompressobj().decompress(start[8:], 4096)
        size, flags = tag.unpack_from(start)[1], tag.unpack_from(start, 16)[0]
        if flags & 0xFF != _OBJECT:
            ((name, shape, mat_class),) = scipy.io.whosmat(io.BytesIO(header + start[: 8 + size]))
            if not name.startswith("__"):  # where the objects' contents are kept
                found.append((name, shape, mat_class, size, place))
    if at > end:
        raise EOFError("its end is missing")
    return found


def _check_members(stream: BinaryIO, at: int, limits: Limits) -> None:
    """Check the header of each array in a cell or a struct, which scipy can only load whole."""
    stream.seek(126)
    order = "<" if stream.read(2) == b"IM" else ">"
    stream.seek(at)
    kind, size = struct.unpack(f"{order}II", stream.read(8))
    unpacker = zlib.decompressobj() if kind == _COMPRESSED else None

    def read(count: int) -> bytes:
        data = b"" if unpacker else stream.read(count)
        while unpacker and len(data) < count and not unpacker.eof:
            if not (packed := unpacker.unconsumed_tail or stream.read(2**16)):
                break
            data += unpacker.decompress(packed, count - len(data))
        return data

    def skip(count: int) -> None:
        for start in range(0, count, 2**22):
            read(min(2**22, count - start))

    def check(left: int) -> int:
        """The values in a matrix of `left` bytes: its flags, sides, name, and values or members."""
        flags, size = struct.unpack(f"{order}8xI8xI", read(24))
        if flags & 0xFF == _OBJECT:
            skip(left - 24)
            return 0
        shape = np.frombuffer(read(size + -size % 8)[:size], f"{order}i4").tolist()
        left, total = left - 24 - size - -size % 8, 0
        if flags & 0xFF in _NUMERIC_CLASSES:
            limits.check(shape)
            total = math.prod(shape)
        while left > 0:
            kind, size = struct.unpack(f"{order}II", read(8))
            size = 0 if kind >> 16 else size + -size % 8  # a short element lies within its tag
            if kind == _MATRIX and size:
                limits.check_count(total := total + check(size))
            else:
                skip(size)
            left -= 8 + size
        return total

    check(struct.unpack(f"{order}II", read(8))[1] if unpacker else size)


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


def read_v73(stream: BinaryIO, how: Reading) -> Contents:
    """Version 7.3, which is HDF5 with the axes reversed."""
    import h5py

    from bec_ray.files.formats.hdf5 import is_array, members, values_of

    def add(name: str, item: Any) -> None:
        kind = np.bytes_(item.attrs.get("MATLAB_class", "double")).decode()
        if not isinstance(item, h5py.Dataset):
            for field, member in members(item) if "{" in name else ():  # a struct in a cell
                add(f"{name}/{field}", member)
            return
        if item.attrs.get("MATLAB_empty"):
            contents.add(name, np.empty((0, 0)))
        elif h5py.check_ref_dtype(item.dtype) and item.size <= 10**5:
            for number, reference in enumerate(item[()].ravel(), start=1):
                add(f"{name}{{{number}}}", file[reference])
        elif is_array(item) and kind in _NUMERIC and item.size == 1:
            contents.add(name, values_of(item))
        elif is_array(item) and kind in _NUMERIC:
            contents.arrays.append(
                Stored(name, item.shape[::-1], lambda: values_of(item).T, matlab=True)
            )

    contents, file = Contents(), how.stack.enter_context(h5py.File(stream, "r"))
    for name, item in members(file):
        if not name.startswith("#"):
            add(name, item)
    return contents
