"""The errors that bec-ray raises on purpose, and the argument checks that raise them."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

_FLAG = re.compile(r"(?<![^\s(])--([a-z][a-z0-9-]*)(?![\w/-]|\.\w)")
# Quoted text, and a name within a path or before "=", is the user's own.
_KEYWORD = re.compile(
    r"(?<!\w)'[^']*'|`(\w+)`|^(\w+)(?= must| needs| takes| is required)"
    r"|(?<![^\s(])([a-z0-9]+_\w+)(?![\w/=-]| =|\.\w|:)"
)


class BecRayError(Exception):
    """A failure whose one-line message names the cause and the remedy.

    It names options as Python and HTTP do: one that is written as --stack-axis becomes
    `stack_axis`. The command and the page put their own words in, with `reworded`.
    """

    def __init__(self, message: object = "") -> None:
        super().__init__(_FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", str(message)))


def reworded(message: str, words: Mapping[str, str]) -> str:
    """`message` with an interface's `words` for the keywords in it."""
    if re.match(r".*\.toml: ", message):  # whose keys they are
        return message
    return _KEYWORD.sub(lambda name: words.get(name[name.lastindex or 0], name[0]), message)


class InputError(BecRayError, ValueError):
    """An argument, config or file that cannot be used."""


class LimitError(InputError):
    """An input that is larger than a stated limit."""


class BadShotError(InputError):
    """A shot that is of no use though its files are whole, as when the camera lost a frame."""


class StorageError(BecRayError, OSError):
    """A write that found the disk or the quota full."""


class DivergedError(BecRayError):
    """A training whose loss is no longer finite."""


class DriftError(BecRayError, RuntimeError):
    """An integration whose conserved quantities drifted past the tolerance."""


@contextmanager
def opening(path: object) -> Iterator[None]:
    """Make a wrong path an `InputError`, as a wrong file is."""
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def check_number(
    name: str,
    value: object,
    *,
    above: float | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
) -> float:
    """Return `value` as a float, or raise `InputError` unless it is finite and within bounds."""
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, got {value!r}.")
    number = float(value)
    if above is not None and number <= above:
        raise InputError(f"{name} must be above {above:g}, got {number:g}.")
    if at_least is not None and number < at_least:
        raise InputError(f"{name} must be at least {at_least:g}, got {number:g}.")
    if at_most is not None and number > at_most:
        raise InputError(f"{name} must be at most {at_most:g}, got {number:g}.")
    return number


def check_integer(
    name: str, value: object, *, at_least: int = 0, at_most: int | None = None
) -> int:
    """Return `value` as an int, or raise `InputError` unless it is whole and within bounds."""
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, got {value!r}.")
    check_number(name, value, at_least=at_least, at_most=at_most)
    return int(value)


def _scalar(value: Any) -> Any:
    """A number read from an .npz file is an array with no axes."""
    return value.item() if getattr(value, "ndim", None) == 0 else value
