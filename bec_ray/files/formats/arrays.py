"""Arrays as programs dump them: .npy, .npz and JSON. Nothing is ever unpickled."""

import json
import zipfile
from typing import IO, BinaryIO

import numpy as np
from numpy.lib import format as npy

from bec_ray.core.errors import InputError
from bec_ray.files.formats.contents import Contents, Limits, Reading, Stored

_PICKLED = "it holds pickled objects, which are never loaded. Save numeric arrays."
_NOT_MARKS = bytes(set(range(256)) - set(b",[]{"))


def read_npy(stream: BinaryIO, how: Reading) -> Contents:
    contents = Contents()
    if not _add(contents, "", stream):
        raise InputError(_PICKLED)
    return contents


def read_npz(stream: BinaryIO, how: Reading) -> Contents:
    contents = Contents()
    archive = how.stack.enter_context(zipfile.ZipFile(stream))
    members = [name for name in archive.namelist() if name.endswith(".npy")]
    if not members:
        raise InputError("it is a zip archive or a workbook, not .npz. Unpack it, or save CSV.")
    pickled = [name for name in members if not _add(contents, name[:-4], archive.open(name))]
    if pickled and not contents.arrays:
        raise InputError(_PICKLED)
    contents.notes += [f"{name[:-4]} is pickled, and was left out." for name in pickled]
    return contents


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


def read_json(stream: BinaryIO, how: Reading) -> Contents:
    """An array, or an object of named arrays, with null for a missing value."""
    _check_size(stream, how.limits)
    text, contents = stream.read(), Contents()
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}.") from None
    for name, value in values.items() if isinstance(values, dict) else [("", values)]:
        what = repr(name[:40]) if name else "it"
        if not isinstance(value, list):
            raise InputError(f"{what} is not an array. Keywords go in the query, or in flags.")
        try:
            contents.add(name, np.array(value, float))
        except ValueError, TypeError, OverflowError:
            raise InputError(f"{what} must hold numbers, in rows of one length.") from None
    return contents


def _check_size(stream: BinaryIO, limits: Limits) -> None:
    """By its punctuation, in which ]] ends each 2D array."""
    counts, last = dict.fromkeys((b",", b"[", b"{", b"]]"), 0), b""
    for block in iter(lambda: stream.read(2**22), b""):
        marks = block.translate(None, _NOT_MARKS)
        for mark in counts:
            counts[mark] += (last[: len(mark) - 1] + marks).count(mark)
        last = marks[-1:] or last
    stream.seek(0)
    limits.check_count(max(counts.values()))
    planes, rows = max(counts[b"]]"], 1), max(counts[b"["], 2)
    height = max(rows // planes - 1, 1)
    limits.check((height, (counts[b","] + 1) // planes // height))
