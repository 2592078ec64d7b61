"""TIFF, with stacks, and PNG, at their full bit depth."""

import logging
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import add
from typing import Any, BinaryIO

import numpy as np

from bec_ray.files.formats.contents import Contents, Stored


@contextmanager
def read_png(stream: BinaryIO, **_: Any) -> Iterator[Contents]:
    import imagecodecs

    data = stream.read()
    if b"IEND" not in data[-64:]:
        raise EOFError("its end is missing")
    columns, rows, _depth, kind = struct.unpack(">IIBB", data[16:26])
    channels = {0: (), 2: (3,), 3: (3,), 4: (2,), 6: (4,)}[kind]

    def load() -> np.ndarray:
        picture: np.ndarray = imagecodecs.png_decode(data)
        return picture[..., 0] if kind == 0 and picture.ndim == 3 else picture

    yield Contents([Stored("", (rows, columns, *channels), load, colour=bool(channels))])


@contextmanager
def read_tiff(stream: BinaryIO, **_: Any) -> Iterator[Contents]:
    import tifffile

    with _lost_pages_raise(), tifffile.TiffFile(stream, _multifile=False) as tiff:
        series, last = tiff.series, tiff.pages[-1]
        if max(map(add, last.dataoffsets, last.databytecounts)) > tiff.filehandle.size:
            raise EOFError("its end is missing")
        arrays = [
            Stored(str(number), part.shape, partial(part.asarray), colour=part.axes[-1] == "S")
            for number, part in enumerate(series)
        ]
        # A program that appends its frames one by one makes a series of each.
        if len(arrays) > 1 and len({part.shape for part in series}) == 1:
            shape = len(series), *series[0].shape
            arrays = [
                Stored("", shape, lambda: np.stack([s.asarray() for s in series]), arrays[0].colour)
            ]
        yield Contents(arrays)


@contextmanager
def _lost_pages_raise() -> Iterator[None]:
    """tifffile only logs that pages are missing, and atoms alone would then pass for a density."""

    def check(record: logging.LogRecord) -> bool:
        if re.search("page|corrupted|failed to reshape|missing", record.getMessage()):
            raise EOFError("pages are missing")
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(check)
    try:
        yield
    finally:
        logger.removeFilter(check)
