"""Andor's .sif, Princeton's .spe and Igor's .ibw, as (frames, rows, columns)."""

import re
import struct
from functools import partial
from typing import BinaryIO
from xml.etree import ElementTree

import numpy as np

from bec_ray.files.formats.contents import Contents, Reading, Stored, parse_value, read_values

_SIF_VALUES = ("ExposureTime", "ExperimentTime", "DetectorTemperature", "GainDAC")
_SPE_HEADER = 4100
_SPE_TYPES = {0: "<f4", 1: "<i4", 2: "<i2", 3: "<u2", 5: "<f8", 6: "u1", 8: "<u4"}


class _Ending:
    """A stream that raises at its end, where sif_parser would go on reading for ever."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.seek, self.tell = stream.seek, stream.tell
        self.readline = partial(stream.readline, 2**20)

    def read(self, size: int) -> bytes:
        if len(data := self._stream.read(size)) < size:
            raise EOFError("its end is missing")
        return data


def read_sif(stream: BinaryIO, how: Reading) -> Contents:
    from sif_parser._sif_open import _open  # the public functions need a file on disk

    _tiles, (columns, rows), frames, about = _open(_Ending(stream))
    shape = frames, rows, columns
    load = partial(read_values, stream, about["offset"], "<f4", shape)
    return Contents([Stored("", shape, load)], variables={key: about[key] for key in _SIF_VALUES})


def read_spe(stream: BinaryIO, how: Reading) -> Contents:
    """Versions 2 and 3. In 3, a footer says where each frame's regions and time stamps lie."""
    header = stream.read(_SPE_HEADER)
    places = ("H", 42), ("H", 656), ("h", 108), ("i", 1446), ("f", 1992), ("Q", 678)
    columns, rows, kind, frames, version, footer = (
        struct.unpack_from(f"<{code}", header, at)[0] for code, at in places
    )
    dtype = np.dtype(_SPE_TYPES[kind])
    stride = rows * columns * dtype.itemsize
    regions: list[tuple[int, ...]] = [(rows, columns, stride)]
    if version >= 3:
        stream.seek(footer)
        (frame,) = ElementTree.parse(stream).iterfind("{*}DataFormat/{*}DataBlock[@type='Frame']")
        frames, stride = (int(frame.attrib[key]) for key in ("count", "stride"))
        keys = "height", "width", "stride"
        regions = [tuple(int(block.attrib[key]) for key in keys) for block in frame]

    def load(start: int, shape: tuple[int, ...]) -> np.ndarray:
        places = (_SPE_HEADER + start + stride * number for number in range(frames))
        return np.stack([read_values(stream, at, dtype, shape) for at in places])

    contents, start = Contents(), 0
    for number, (rows, columns, size) in enumerate(regions, start=1):
        shape = frames, rows, columns
        contents.arrays.append(Stored(f"region{number}", shape, partial(load, start, shape[1:])))
        start += size
    return contents


def read_ibw(stream: BinaryIO, how: Reading) -> Contents:
    """Igor shows a wave's first dimension as x, so its axes are reversed. Its note gives values."""
    from igor2 import binarywave

    header = stream.read(148)
    stream.seek(0)
    sides = struct.unpack_from("<4i" if header[0] else ">4i", header, 132)
    how.limits.check([side for side in sides[::-1] if side])
    wave, contents = binarywave.load(stream)["wave"], Contents()
    contents.add(wave["wave_header"]["bname"].decode(errors="replace"), wave["wData"].T)
    pairs = re.findall(r"([^\r\n;:=]+)[:=]([^\r\n;]+)", wave["note"].decode(errors="replace"))
    contents.variables |= {name.strip(): parse_value(value.strip()) for name, value in pairs}
    return contents
