"""TIFF, PNG, PGM, BMP and JPEG, as the camera's counts, and the way up that they are shown."""

import logging
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from operator import add
from typing import Any, BinaryIO

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.files.formats.contents import Contents, Reading, Stored, read_values

_ORIENTATION = 274  # the tag, in TIFF and in Exif
_PGM = re.compile(rb"P([25])" + rb"(?:\s|#[^\n]*\n)+(\d+)" * 3 + rb"\s")


def read_png(stream: BinaryIO, how: Reading) -> Contents:
    import imagecodecs

    columns, rows, depth, kind = struct.unpack(">16xIIBB", stream.read(26))
    stream.seek(max(stream.seek(0, 2) - 64, 0))
    if b"IEND" not in stream.read():
        raise EOFError("its end is missing")
    channels = {0: (), 2: (3,), 3: (3,), 4: (2,), 6: (4,)}[kind]

    def load() -> np.ndarray:
        stream.seek(0)
        data = stream.read()
        picture: np.ndarray = imagecodecs.png_decode(data)
        picture = picture[..., 0] if kind == 0 and picture.ndim == 3 else picture
        bits = _png_chunk(data, b"sBIT")
        return _unstretched(picture, bits[0]) if bits and kind != 3 and depth >= 8 else picture

    return Contents([Stored("", (rows, columns, *channels), load, colour=bool(channels))])


def _png_chunk(data: bytes, wanted: bytes) -> bytes:
    at, kind = 8, b""
    while kind != b"IDAT":
        size, kind = struct.unpack_from(">I4s", data, at)
        if kind == wanted:
            return data[at + 8 : at + 8 + size]
        at += size + 12
    return b""


def _unstretched(picture: np.ndarray, bits: int) -> np.ndarray:
    """The counts of a camera of so many bits. Some writers state those, but never stretch."""
    shift, top = 8 * picture.itemsize - bits, np.iinfo(picture.dtype).max
    if bits == 0 or shift <= 0:
        return picture
    counts = picture >> shift
    if picture.max() >> bits or (counts << shift == picture).all():
        return counts
    return counts if (abs(counts * (top / (2**bits - 1)) - picture) <= 1).all() else picture


def read_pgm(stream: BinaryIO, how: Reading) -> Contents:
    """Picture libraries stretch the counts to full scale, by a factor that each file may choose."""
    if not (header := _PGM.match(stream.read(2**16))):
        raise EOFError("its header is incomplete")
    kind, columns, rows, top = map(int, header.groups())

    def load() -> np.ndarray:
        if kind == 5:
            return read_values(stream, header.end(), ">u2" if top > 255 else "u1", (rows, columns))
        stream.seek(header.end())
        return np.array(re.sub(rb"#.*", b"", stream.read()).split(), int).reshape(rows, columns)

    return Contents([Stored("", (rows, columns), load)])


def read_bmp(stream: BinaryIO, how: Reading) -> Contents:
    from PIL.BmpImagePlugin import BmpImageFile

    return Contents([_of_pillow(BmpImageFile(stream))])


def read_jpeg(stream: BinaryIO, how: Reading) -> Contents:
    from PIL.JpegImagePlugin import JpegImageFile

    note = "JPEG is lossy, and its blocks can hide or imitate cores. Save TIFF or PNG if you can."
    return Contents([_of_pillow(JpegImageFile(stream))], notes=[note])


def _of_pillow(picture: Any) -> Stored:
    colour = picture.mode != "L"
    shape = picture.height, picture.width, *[3] * colour
    stored = Stored(
        "", shape, lambda: np.asarray(picture.convert("RGB") if colour else picture), colour
    )
    return _upright(stored, picture.getexif().get(_ORIENTATION, 1), 0)


def _upright(stored: Stored, orientation: int, row_axis: int) -> Stored:
    """The picture as an orientation tag shows it. Half of the eight would reverse every charge."""
    rows, columns, shape = row_axis, row_axis + 1, list(stored.shape)
    turned = orientation in (5, 6, 7, 8)
    flips = [rows] * (orientation in (3, 4, 7, 8)) + [columns] * (orientation in (2, 3, 6, 7))
    if turned:
        shape[rows], shape[columns] = shape[columns], shape[rows]

    def load() -> np.ndarray:
        return np.flip(stored.load().swapaxes(rows, columns if turned else rows), tuple(flips))

    return Stored(stored.name, tuple(shape), load, stored.colour)


def read_tiff(stream: BinaryIO, how: Reading) -> Contents:
    import tifffile

    how.stack.enter_context(_lost_pages_raise())
    tiff = how.stack.enter_context(tifffile.TiffFile(stream, _multifile=False))
    series, last = tiff.series, tiff.pages[-1]
    if max(map(add, last.dataoffsets, last.databytecounts, strict=True)) > tiff.filehandle.size:
        raise EOFError("its end is missing")
    parts = [_of_series(str(n), part, tiff.is_imagej) for n, part in enumerate(series)]
    # A program that appends its frames one by one makes a series of each.
    if len(parts) > 1 and len({part.shape for part in parts}) == 1:
        shape, colour = (len(parts), *parts[0].shape), parts[0].colour
        return Contents([Stored("", shape, lambda: np.stack([p.load() for p in parts]), colour)])
    return Contents(parts)


def _of_series(name: str, series: Any, of_imagej: bool) -> Stored:
    page = series.keyframe
    # ImageJ keeps the counts as they are, and states its display's colours in the same tags.
    meaning = "" if of_imagej else getattr(page.photometric, "name", "")
    palette = _palette(page.colormap) if meaning == "PALETTE" else None
    coloured = palette is not None and palette.ndim == 2

    def load() -> np.ndarray:
        values: np.ndarray = series.asarray()
        if meaning == "MINISWHITE" and values.dtype.kind not in "ub":
            raise InputError("it says that zero is white, but not what black is. Save the counts.")
        if meaning == "MINISWHITE":
            return np.asarray(2**page.bitspersample - 1 - values)
        return values if palette is None else palette[values]

    shape, colour = (*series.shape, *[3] * coloured), coloured or series.axes[-1] == "S"
    rows = series.axes.find("YX") if "YX" in series.axes else len(series.shape) - 2
    orientation = int(page.tags.valueof(_ORIENTATION, 1))
    stored = Stored(name, shape, load, colour)
    return stored if orientation == 1 else _upright(stored, orientation, rows)


def _palette(colours: np.ndarray) -> np.ndarray:
    """Each index's grey, or else its colour. TIFF stretches levels of 8 bits to 16."""
    if not (colours % 257).any() or not (colours % 256).any():
        colours = colours >> 8
    return colours[0] if (colours == colours[0]).all() else colours.T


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
