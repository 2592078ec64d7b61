"""The keywords of each route's query: the options of the work that it does."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal
from urllib.parse import parse_qsl

from bec_ray.core.config import Config, config_of
from bec_ray.core.errors import InputError
from bec_ray.core.options import Options, option
from bec_ray.imaging.lab import FILES
from bec_ray.inference.config import PICTURES, FringeConfig, InferenceConfig
from bec_ray.latent.config import READING
from bec_ray.phase.settings import KEYS

ANSWER = "The answer"
PATHS = {name for name, each in KEYS.items() if each.path}  # on the server, so no request's
_OF_FOLDERS = ("triples", "recursive", "group_by")  # a request has one file


@dataclass(frozen=True)
class _Request(Config):
    format: Literal["json", "npz", "png"] = option(
        "json", "JSON without the image-sized arrays, every array, or the picture.", group=ANSWER
    )
    attach: Literal["png", "npz", "png,npz"] | None = option(
        None, "Adds these files to JSON, in base64, from the same computation.", group=ANSWER
    )
    index: int | None = option(None, "Shot to take from a stack, counted from 0.", group=FILES)
    setting: int | None = option(None, "Setting to take, of several, counted from 0.", group=FILES)


def _query(options: Options, *without: str) -> Options:
    kept = {k: o for k, o in options.items() if not o.path and k not in (*_OF_FOLDERS, *without)}
    return kept | _Request.options(ANSWER)


KEYWORDS = {
    "reconstruct": _query(KEYS | _Request.options("index"), "stack"),
    "fringes": _query(PICTURES | FringeConfig.options(), "psf_um"),
    "encode": _query(READING),
    "infer": _query(READING | InferenceConfig.options() | _Request.options("setting")),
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


@cache
def _config(route: str) -> type[Config]:
    return config_of(route, KEYWORDS[route])
