"""What a file holds, in one form for every format: arrays not yet loaded, and scalars."""

import codecs
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from bec_ray.core.errors import InputError, LimitError

Scalar = bool | int | float | str
Values = dict[str, Scalar]  # of a scan, by name
_AXIS = re.compile(r"[xyz](s|[-_ ].*|axis|grid)?|rows?|columns?|pixels?", re.IGNORECASE)


@dataclass(frozen=True)
class Stored:
    """A numeric array whose shape is known from a header. `load` takes the memory."""

    name: str
    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    colour: bool = False  # the last axis holds a picture's channels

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
    variables: dict[str, Scalar] = field(default_factory=dict)
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # a table's other columns
    notes: list[str] = field(default_factory=list)  # how the file was understood
    aliases: dict[str, str] = field(default_factory=dict)  # what the file says an array holds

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


def check_size(values: int, limit: int) -> None:
    if values > limit:
        raise LimitError(f"it holds {values:,} values, and the limit is {limit:,}. Split it.")


def named(arrays: Sequence[Stored], name: str) -> list[Stored]:
    """The array of that name, else those whose path holds it: a group's members, or a cell's."""
    part = name.strip("/")
    found = [array for array in arrays if array.name == part] or [
        array for array in arrays if f"/{part}/" in f"/{array.name}/".replace("{", "/")
    ]
    if not found:
        raise InputError(f"it has no array {name!r}. It holds {listing(arrays) or 'none'}.")
    return found
