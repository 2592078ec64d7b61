"""Typed configs: frozen dataclasses that check themselves, and their TOML files.

A config lives beside the code that it configures, and inherits `Config`. Its `option` fields check
themselves, and its `__post_init__` adds the rules between them.
Only `from_dict` needs pydantic, so simulation and training run without it.
"""

import dataclasses
import difflib
import re
import tomllib
import typing
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from bec_ray.core.errors import InputError, opening
from bec_ray.core.options import Option, Options


@dataclasses.dataclass(frozen=True)
class Config:
    """Base of every config. A field that is itself a `Config` is a table in the file."""

    def __post_init__(self) -> None:
        for name, option in self._declared().items():
            object.__setattr__(self, name, option.checked(getattr(self, name)))

    @classmethod
    def options(cls, *only: str, without: tuple[str, ...] = (), **changes: Any) -> Options:
        """Its options with help: all, or `only` these names or groups; with `changes` to each."""
        declared = {name: each for name, each in cls._declared().items() if each.help}
        known = {word for each in declared.values() for word in (each.name, each.group)}
        assert known >= {*only, *without}, f"{cls.__name__} lacks { ({*only, *without} - known) }"
        return {
            name: replace(each, **changes) if changes else each
            for name, each in declared.items()
            if (not only or {name, each.group} & {*only}) and not {name, each.group} & {*without}
        }

    @classmethod
    @cache
    def _declared(cls) -> Options:
        hints = typing.get_type_hints(cls)
        return {
            f.name: replace(f.metadata[Option], name=f.name, hint=hints[f.name], default=f.default)
            for f in dataclasses.fields(cls)
            if Option in f.metadata
        }

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Build a config, refusing unknown keys and values of the wrong type."""
        import pydantic

        values = check_keys(cls, values)
        for name, option in cls._declared().items():
            if name in values and (option.items or option.choices or option.path):
                values[name] = option.checked(values[name])
        try:
            return pydantic.TypeAdapter(cls).validate_python(values)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            cause = first.get("ctx", {}).get("error")
            if isinstance(cause, InputError):
                raise cause from None
            key = ".".join(map(str, first["loc"]))
            if first["type"] == "missing":
                raise InputError(f"{key} is required.") from None
            raise InputError(f"{key}: {first['msg'].lower()}, got {first['input']!r}.") from None

    @classmethod
    def load(cls, path: str | Path | None, **overrides: Any) -> Self:
        """Read a TOML file, or start from the defaults; overrides that are not None win.

        A path in the file counts from the file's own folder.
        """
        values = {} if path is None else read_toml(path)
        for name, option in cls._declared().items():
            if path and option.path and isinstance(values.get(name), str) and values[name]:
                values[name] = Path(path).parent / values[name]
        try:
            return cls.from_dict(cls.overridden(values, overrides))
        except InputError as error:
            named = {key for key, value in overrides.items() if value is not None}
            if path is None or named & {*re.findall(r"\w+", str(error))}:
                raise
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def overridden(cls, values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
        given = {key: value for key, value in overrides.items() if value is not None}
        return {**values, **check_keys(cls, given)}


def config_of(name: str, options: Options) -> type[Config]:
    """One flat config of options that others declare, each under its alias.

    Where an option says what holds if it is `unset`, the flat config has None for it.
    """
    fields = []
    for each in options.values():
        hint, default = (each.hint | None, None) if each.unset else (each.hint, each.default)
        declared = {Option: replace(each, alias="")}
        field = dataclasses.field(default=default, metadata=declared)
        fields.append((each.alias or each.name, hint, field))
    return dataclasses.make_dataclass(name, fields, bases=(Config,), frozen=True, kw_only=True)


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        with opening(path):
            return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def check_keys(cls: type[Config], values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return `values`, or refuse a key that the config lacks and name the nearest that it has."""
    names = [field.name for field in dataclasses.fields(cls)]
    for key, value in values.items():
        if key not in names:
            nearest = difflib.get_close_matches(key.lower(), names, n=1, cutoff=0)[0]
            raise InputError(f"unknown key {prefix + key!r}. Did you mean {prefix + nearest!r}?")
        if isinstance(value, Mapping):
            hint = typing.get_type_hints(cls)[key]
            for kind in (hint, *typing.get_args(hint)):
                if isinstance(kind, type) and issubclass(kind, Config):
                    check_keys(kind, value, f"{prefix}{key}.")
    return dict(values)
