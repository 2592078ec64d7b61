"""What a file holds, in one form for every format: arrays not yet loaded, and scalars."""

import codecs
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from bec_ray.core.errors import InputError, LimitError

Scalar = bool | int | float | str
Values = dict[str, Scalar]  # of a scan, by name
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
CELL = re.compile(r"\{(\d+)\}")  # in the name of an element of a MATLAB cell array
SMALLEST_SIDE = 12  # a shorter axis counts frames, channels or shots, and not pixels
_AXIS = re.compile(r"[xyz](s|[-_ ].*|axis|grid)?|rows?|columns?|pixels?", re.IGNORECASE)


@dataclass(frozen=True)
class Limits:
    """The most that one array may hold: in all, in one image, and along any one axis."""

    values: int
    pixels: float = math.inf
    shots: float = math.inf

    def check(self, shape: Sequence[int]) -> None:
        axes = [length for length in shape if length != 1]
        # An image lies along a stack's last two axes, unless a short one follows the first two.
        first = len(axes) > 2 and axes[2] < SMALLEST_SIDE <= min(axes[:2])
        pixels = math.prod(axes[:2] if first else axes[-2:])
        if pixels > self.pixels:
            raise LimitError(f"it is {describe(shape)}; the limit is 8192 × 8192. Crop it.")
        if (longest := max(axes, default=1)) > self.shots:
            raise LimitError(f"it holds {longest:,} shots; the limit is {self.shots:,}. Split it.")
        self.check_count(math.prod(axes))

    def check_count(self, values: int) -> None:
        if values > self.values:
            raise LimitError(
                f"it holds {values:,} values, and the limit is {self.values:,}. Split it."
            )


@dataclass(frozen=True)
class Reading:
    """What every format's reader is given beside the stream. See `open_file`."""

    limits: Limits
    labels: str | None
    decimal: str | None
    stack: ExitStack  # for whatever must stay open while arrays may still be loaded


@dataclass(frozen=True)
class Stored:
    """A numeric array whose shape is known from a header. `load` takes the memory."""

    name: str
    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    colour: bool = False  # the last axis holds a picture's channels
    frames: int = 1  # how many a table holds, one below the other; 0 if the last is cut short
    matlab: bool = False  # whose users count a stack's shots along the last axis
    cells: bool = False  # the first axis counts those of a cell array

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> tuple[int, ...]:
        """The shape without axes of length 1."""
        return tuple(length for length in self.shape if length != 1)

    def __str__(self) -> str:
        return f"{self.name} ({describe(self.shape)})".strip()


@dataclass
class Contents:
    arrays: list[Stored] = field(default_factory=list)
    masks: list[Stored] = field(default_factory=list)  # true or false, so never an image
    variables: dict[str, Scalar] = field(default_factory=dict)
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # a table's other columns
    notes: list[str] = field(default_factory=list)  # how the file was understood
    aliases: dict[str, str] = field(default_factory=dict)  # what the file says an array holds
    failed: list[str] = field(default_factory=list)  # the groups that it marks as failed shots

    def add(self, name: str, value: Any) -> None:
        """Keep a loaded value as a variable or an array, if it is either."""
        array = np.asarray(value)
        if array.size == 1:
            self.add_variables([(name, array)])
        elif array.dtype.kind in "iufc":
            self.arrays.append(Stored(name, array.shape, lambda: array))

    def vectors(self, length: int, sides: Sequence[int] = ()) -> dict[str, np.ndarray]:
        """The real vectors with a value for each of `length` shots, less the axes of `sides`."""
        found = {}
        for stored in self.arrays:
            is_axis = length in sides and _AXIS.fullmatch(stored.name.rpartition("/")[2])
            if stored.axes == (length,) and not is_axis:
                found[stored.name] = np.ravel(stored.load()).real
        # A name needs its groups only where they tell it from another.
        ends = [name.rpartition("/")[2] for name in found]
        return {
            self.aliases.get(name, end if ends.count(end) == 1 else name): values
            for end, (name, values) in zip(ends, found.items(), strict=True)
        }

    def add_variables(self, items: Iterable[tuple[str, Any]]) -> None:
        for name, value in items:
            array = np.asarray(value)
            value = array.item() if array.size == 1 else None
            if isinstance(value, bytes):
                value = value.decode(errors="replace")
            if isinstance(value, Scalar):
                self.variables[name] = value


@contextmanager
def as_text(stream: BinaryIO) -> Iterator[io.TextIOWrapper]:
    """UTF-8 or UTF-16. Only titles and names hold letters, so one that is misread does no harm."""
    wide = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    stream.seek(0)
    text = io.TextIOWrapper(stream, "utf-16" if wide else "utf-8-sig", "replace")
    try:
        yield text
    finally:
        text.detach()  # or it would close the caller's stream


def describe(shape: Sequence[int]) -> str:
    return " × ".join(map(str, shape))


def listing(items: Sequence[object], most: int = 12) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def read_values(stream: BinaryIO, at: int, dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    """An array that lies in a file as it would in memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if stream.seek(0, 2) < at + size:
        raise EOFError("its end is missing")
    stream.seek(at)
    return np.frombuffer(stream.read(size), dtype).reshape(shape)


def parse_value(text: str) -> Scalar:
    """A number, with either decimal mark, or else the text."""
    if not NUMBER.fullmatch(text):
        return text
    return int(text) if text.lstrip("+-").isdigit() else float(text.replace(",", "."))


def named(arrays: Sequence[Stored], name: str) -> list[Stored]:
    """The array of that name, else those whose path holds it: a group's members, or a cell's."""
    part = name.strip("/")
    found = [array for array in arrays if array.name == part] or [
        array for array in arrays if f"/{part}/" in f"/{array.name}/".replace("{", "/")
    ]
    if not found:
        raise InputError(f"it has no array {name!r}. It holds {listing(arrays) or 'none'}.")
    return found
