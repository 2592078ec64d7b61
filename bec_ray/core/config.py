"""Typed configs: frozen dataclasses that check themselves, and their TOML files.

A config lives beside the code that it configures, inherits `Config`, and checks its values in
`__post_init__`. Only `from_dict` needs pydantic, so simulation and training run without it.
"""

import dataclasses
import difflib
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from bec_ray.core.errors import InputError, opening


@dataclasses.dataclass(frozen=True)
class Config:
    """Base of every config. A field that is itself a `Config` is a table in the file."""

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Build a config, refusing unknown keys and values of the wrong type."""
        import pydantic

        check_keys(cls, values)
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
        """Read a TOML file, or start from the defaults; overrides that are not None win."""
        given = {key: value for key, value in overrides.items() if value is not None}
        if path is None:
            return cls.from_dict(given)
        values = read_toml(path)
        try:
            return cls.from_dict(values | given)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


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
    hints = typing.get_type_hints(cls)
    names = [field.name for field in dataclasses.fields(cls)]
    for key, value in values.items():
        if key not in names:
            nearest = difflib.get_close_matches(key.lower(), names, n=1, cutoff=0)[0]
            raise InputError(f"unknown key {prefix + key!r}. Did you mean {prefix + nearest!r}?")
        for kind in (hints[key], *typing.get_args(hints[key])):
            if isinstance(value, Mapping) and isinstance(kind, type) and issubclass(kind, Config):
                check_keys(kind, value, f"{prefix}{key}.")
    return dict(values)
