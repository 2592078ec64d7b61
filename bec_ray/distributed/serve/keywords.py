"""The keywords of each route's query, taken from the configs that they fill."""

import typing
from dataclasses import make_dataclass
from functools import cache, lru_cache
from typing import Any, Literal
from urllib.parse import parse_qsl

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError
from bec_ray.imaging.lab import Lab
from bec_ray.phase.settings import METHODS, ReconstructionConfig

PATHS = ("references", "mask", "model")  # on the server, so that no request may set them
_OUTPUT = {"format": Literal["json", "npz", "png"], "attach": Literal["png", "npz", "png,npz"]}
_PHASES = {"pixel_um": float, "psf_um": float, "array": str, "layout": str, "labels": str}


def _fields(config: type[Config], *without: str) -> dict[str, Any]:
    hints = typing.get_type_hints(config) | {"roi": str}  # as x,y,width,height
    return {key: hint for key, hint in hints.items() if key not in (*PATHS, *without)}


_OF_2D_GASES = _fields(ReconstructionConfig, "pixel_um", "species", "roi")
_KEYWORDS: dict[str, dict[str, Any]] = {
    "reconstruct": _fields(ReconstructionConfig)
    | _fields(Lab, "triples", "recursive", "stack")
    | {"method": Literal[METHODS], "index": int},
    "fringes": _fields(Lab, "triples", "recursive", *_OF_2D_GASES)
    | {"origin": str, "transpose": bool},
    "encode": _PHASES,
    "infer": _PHASES
    | {"psf_error_um": float, "tof_ms": float, "species": str, "seed": int, "setting": int}
    | {"numerical_aperture": float, "defocus_um": float, "density_drop": float},
}


@lru_cache(maxsize=256)  # a client repeats its query, and checking one takes milliseconds
def parse_query(route: str, query: bytes) -> dict[str, Any]:
    """The typed keywords that a query gives. The result is shared, and must not be changed."""
    pairs = parse_qsl(query.decode(errors="replace"))
    given = dict(pairs)
    for key, _ in set(pairs) - given.items():
        raise InputError(f"{key} is given twice, with different values.")
    for key in given.keys() & PATHS:
        raise InputError(f"{key} is a path, so only the command that starts the server can set it.")
    values = _config(route).from_dict(given).to_dict()
    return {key: values[key] for key in given}


def describe_query(route: str) -> list[dict[str, Any]]:
    """The keywords as OpenAPI parameters."""
    import pydantic

    properties = pydantic.TypeAdapter(_config(route)).json_schema()["properties"]
    return [
        {"name": name, "in": "query", "schema": schema["anyOf"][0]}
        for name, schema in properties.items()
    ]


@cache
def _config(route: str) -> type[Config]:
    fields = [(key, hint | None, None) for key, hint in (_KEYWORDS[route] | _OUTPUT).items()]
    return make_dataclass(route, fields, bases=(Config,), frozen=True)
