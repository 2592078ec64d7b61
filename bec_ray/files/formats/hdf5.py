"""HDF5, with labscript's layout: frames under /images, and scan variables on /globals."""

import json
import re
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

import h5py
import hdf5plugin  # noqa: F401  (which gives HDF5 the filters Blosc, LZ4, Zstandard and others)
import numpy as np

from bec_ray.files.formats.contents import Contents, Reading, Stored

_COMPLEX = (("real", "imag"), ("re", "im"))  # as MATLAB and others store a complex number
_NDSCAN_AXES = re.compile(r"datasets/ndscan\.(.*\.)?axes")


def read_hdf5(stream: BinaryIO, how: Reading) -> Contents:
    contents, file = Contents(), how.stack.enter_context(h5py.File(stream, "r"))
    items = dict(members(file))
    for group in (file, items.get("globals", file)):
        for name in group.attrs:
            with suppress(OSError, TypeError):  # a type that h5py cannot convert
                contents.add_variables([(name, group.attrs[name])])
    contents.failed += [""] * bool(np.any(file.attrs.get("failed_shot", False)))
    # A labscript shot also holds every device's instructions and traces.
    labscript = "globals" in items and any(name.startswith("images/") for name in items)
    for name, item in items.items():
        if _NDSCAN_AXES.fullmatch(name):
            contents.aliases |= _scanned_parameters(name, item)
        if labscript and not name.startswith("images/"):
            continue
        if np.any(item.attrs.get("failed_shot", False)):
            contents.failed.append(name)
        if isinstance(item, h5py.Dataset) and not item.size:
            contents.add(name, np.empty(0))
        elif not is_array(item):
            continue
        elif item.size == 1:
            contents.add(name, values_of(item))
        else:
            contents.arrays.append(Stored(name, item.shape, partial(values_of, item)))
    return contents


def _scanned_parameters(name: str, axes: h5py.Dataset) -> dict[str, str]:
    """ndscan numbers its axes, and says in JSON which parameter each one is."""
    with suppress(ValueError, TypeError, KeyError):
        return {
            f"{name.removesuffix('axes')}points.axis_{n}": axis["param"]["fqn"].rpartition(".")[2]
            for n, axis in enumerate(json.loads(axes[()]))
        }
    return {}


def members(file: h5py.File) -> list[tuple[str, Any]]:
    """Every group and dataset by its path. Links, which may lead to other files, are not taken."""
    found: list[tuple[str, Any]] = []
    file.visititems(lambda name, item: found.append((name, item)))
    return found


def values_of(item: h5py.Dataset) -> np.ndarray:
    values = np.asarray(item)
    return values[names[0]] + 1j * values[names[1]] if (names := values.dtype.names) else values


def is_array(item: Any) -> bool:
    """Whether it is a numeric dataset whose values are in this file."""
    return bool(
        isinstance(item, h5py.Dataset)
        and (item.dtype.kind in "iufc" or item.dtype.names in _COMPLEX)
        and item.size
        and not (item.is_virtual or item.external)
    )
