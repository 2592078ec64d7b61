"""NumPy's .npy and .npz. Nothing is ever unpickled."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from bec_ray.core.errors import InputError
from bec_ray.files.formats.contents import Contents, Stored

_PICKLED = "it holds pickled objects, which are never loaded. Save numeric arrays."


@contextmanager
def read_npy(stream: IO[bytes], **_: Any) -> Iterator[Contents]:
    contents = Contents()
    if not _add(contents, "", stream):
        raise InputError(_PICKLED)
    yield contents


@contextmanager
def read_npz(stream: IO[bytes], **_: Any) -> Iterator[Contents]:
    contents = Contents()
    with zipfile.ZipFile(stream) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        if not members:
            raise InputError("it is a zip archive or a workbook, not .npz. Unpack it, or save CSV.")
        pickled = [name for name in members if not _add(contents, name[:-4], archive.open(name))]
        if pickled and not contents.arrays:
            raise InputError(_PICKLED)
        contents.notes += [f"{name[:-4]} is pickled, and was left out." for name in pickled]
        yield contents


def _add(contents: Contents, name: str, stream: IO[bytes]) -> bool:
    """Add one .npy stream, unless it is pickled."""
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)

    def load() -> np.ndarray:
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)

    if dtype.hasobject:
        return False
    stored = Stored(name, shape, load)
    if stored.size == 1 and dtype.itemsize <= 4096:
        contents.add(name, load())
    elif dtype.kind in "iufc":
        contents.arrays.append(stored)
    elif dtype.kind == "b":
        contents.masks.append(stored)
    return True
