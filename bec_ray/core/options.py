"""An option, declared once on the config that holds it.

    trap_hz: float | None = option(None, "Radial frequency.", group="The trap", above=0)

Its flag, TOML key, keyword, HTTP parameter and field on the page follow from that, as do their
help and their checks. The unit is the one that ends the name. One without help is only a key and
a keyword, which its config's docstring describes.
"""

import dataclasses
import inspect
import math
import re
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from bec_ray.core.errors import InputError, check_integer, check_number

# Longer endings come before those that they end in.
_UNITS = {
    "um_per_ms": "µm/ms", "per_um": "1/µm", "um": "µm", "x0": "x₀", "a0": "a₀", "ms": "ms",
    "s": "s", "hz": "Hz", "mhz": "MHz", "nk": "nK", "rad": "rad", "mb": "MB",
}  # fmt: skip


@dataclasses.dataclass(frozen=True)
class Option:
    """What `option` was told, and the `name`, `hint` and `default` of its field.

    Attributes:
        help: begins with a few words that name the quantity, which are the page's label.
        group: its heading in the help. Options without one come first.
        above, at_least, at_most: the range of each number. Only `at_most=inf` admits infinity.
        unset: what holds if it is not given, where the default does not show that.
        form: how several numbers are typed, as "x,y,width,height".
        alias: its flag, and its key in a flat config, if not its own name.
        path: whether it names a file, which no request over HTTP may do.
    """

    help: str
    group: str = ""
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    unset: str = ""
    form: str = ""
    alias: str = ""
    path: bool = False
    name: str = ""
    hint: Any = None
    default: Any = None

    @cached_property
    def _types(self) -> tuple[Any, ...]:
        return get_args(self.hint) if isinstance(self.hint, UnionType) else (self.hint,)

    @cached_property
    def items(self) -> tuple[Any, ...]:
        """The arguments of its tuple, if it may hold several numbers."""
        return next((get_args(t) for t in self._types if get_origin(t) is tuple), ())

    @cached_property
    def choices(self) -> tuple[str, ...]:
        return next((get_args(t) for t in self._types if get_origin(t) is Literal), ())

    @cached_property
    def kind(self) -> type:
        """Of one value: float, int, bool or str."""
        own = (t for t in (*self.items, *self._types) if t in (float, int, bool))
        return next(own, str)

    @property
    def typed_as(self) -> str:
        pair = "X[,Y]" if self.kind in self._types else "X,Y"
        several = "X[,X…]" if ... in self.items else pair * bool(self.items)
        return self.form or "|".join(self.choices) or several

    @property
    def unit(self) -> str:
        return next((unit for end, unit in _UNITS.items() if self.name.endswith(f"_{end}")), "")

    @property
    def label(self) -> str:
        words = re.split(r"[.,:;](?: |$)", self.help)[0]
        return f"{words} ({self.unit})" if self.unit else words

    @property
    def description(self) -> str:
        """The help, with the unit, the range and the default."""
        bounds = {">": self.above, "≥": self.at_least, "≤": self.at_most}
        facts = [self.unit, *(f"{s} {x:g}" for s, x in bounds.items() if x and abs(x) < 1e9)]
        values = self.default if isinstance(self.default, tuple) else (self.default,)
        shown = (v for v in values if v is not None and v is not False)
        default = self.unset or ",".join(f"{v:g}" if type(v) is float else str(v) for v in shown)
        facts = [fact for fact in (*facts, default and f"default: {default}") if fact]
        return f"{self.help}  [{'; '.join(facts)}]" if facts else self.help

    def checked(self, value: Any) -> Any:
        """`value` as a config holds it, or an `InputError`. Several numbers may come as text."""
        if value is None and NoneType in self._types:
            return None
        if self.choices and value not in self.choices:
            raise InputError(
                f"{self.name} must be one of {', '.join(self.choices)}, got {value!r}."
            )
        if self.items:
            value = self._numbers(value)
        for number in value if self.items and isinstance(value, tuple) else (value,):
            if self.kind is int:
                check_integer(self.name, number, at_least=int(self.at_least or 0))
            if self.kind in (int, float) and not (self.at_most == math.inf == number):
                bounds = {"above": self.above, "at_least": self.at_least, "at_most": self.at_most}
                check_number(self.name, number, **bounds)
        return str(value.absolute()) if self.path and isinstance(value, Path) else value

    def _numbers(self, value: Any) -> Any:
        alone, listed = self.kind in self._types, ... in self.items
        if isinstance(value, str) or getattr(value, "ndim", hasattr(value, "__iter__")):
            with suppress(ValueError, TypeError):
                parts = value.split(",") if isinstance(value, str) else value
                counts = listed and self.kind is int and parts is value  # 2.5 is not cut to 2
                numbers = tuple(parts if counts else map(self.kind, parts))
                if listed or len(numbers) == len(self.items):
                    return numbers
                if alone and len(numbers) == 1:
                    return numbers[0]
        elif alone:
            return value
        raise InputError(f"{self.name} takes numbers with commas: {self.typed_as}. Got {value!r}.")


Options = dict[str, Option]


def option(default: Any, help: str = "", **details: Any) -> Any:
    """A field of a `Config` that people set. `details` are the attributes of `Option`."""
    return dataclasses.field(default=default, metadata={Option: Option(help, **details)})


def with_keywords[F: Callable[..., Any]](options: Mapping[str, Option]) -> Callable[[F], F]:
    """Show `options` in place of a function's `**keywords`: in its signature, and at the line of
    its docstring that reads "keywords: …".
    """

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        added = [each for name, each in options.items() if name not in signature.parameters]
        keyword = inspect.Parameter.KEYWORD_ONLY
        own += [rest.replace(name=o.name, kind=keyword, default=o.default) for o in added]
        function.__signature__ = signature.replace(parameters=own)
        lines = "\n".join(
            textwrap.fill(
                f"{o.name}: {o.description}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8
            )
            for o in added
        )
        function.__doc__ = (function.__doc__ or "").replace(f"    {rest.name}: …", lines)
        return function

    return decorate
