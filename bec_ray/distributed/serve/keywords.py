"""The keywords of each route's query: the options of the work that it does."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import PureWindowsPath
from typing import Any, Literal
from urllib.parse import parse_qsl

from bec_ray.core.config import Config, config_of
from bec_ray.core.errors import InputError
from bec_ray.core.options import Options, option
from bec_ray.imaging.lab import FILES
from bec_ray.inference.config import PICTURES, EncodingConfig, FringeConfig, InferenceConfig
from bec_ray.latent.config import READING
from bec_ray.phase.settings import KEYS

ANSWER = "The answer"
_PATHS = {name for name, each in KEYS.items() if each.path}
_OF_FOLDERS = ("triples", "recursive", "group_by", "by")
_SOLITONS = EncodingConfig.options("false_alarms", "lambda_t_um")


@dataclass(frozen=True)
class _Request(Config):
    format: Literal["json", "npz", "png"] = option(
        "json", "JSON without the image-sized arrays, every array, or the picture.", group=ANSWER
    )
    attach: Literal["png", "npz", "png,npz"] | None = option(
        None, "Adds these files to JSON, in base64, from the same computation.", group=ANSWER
    )
    narrow: bool = option(False, "Draws the picture's panels in one column.", group=ANSWER)
    ignore_config: bool = option(
        False, "Answers as a server would that has no lab file or weights of its own.", group=ANSWER
    )
    index: int | None = option(None, "Shot to take from a stack, counted from 0.", group=FILES)
    setting: int | None = option(None, "Setting to take, of several, counted from 0.", group=FILES)
    by: str | None = option(
        None, "Scan value of a run's curves, as hold_ms.", group=FILES, unset="the one that varies"
    )
    model: Literal["single", "grouped"] | None = option(
        None, "The VAE: for each shot, or for groups of 16.", unset="the server's"
    )
    solitons: bool = option(False, "Flag frozen solitons.", group=_SOLITONS["false_alarms"].group)
    drift: bool = option(False, "Decoder's drift: also give the VAE's, beside the theory's.")


_WORK = {
    "reconstruct": KEYS | _Request.options("index", "by"),
    "fringes": {k: o for k, o in PICTURES.items() if k != "psf_um"} | FringeConfig.options(),
    "encode": READING | _Request.options("model", "solitons") | _SOLITONS,
    "infer": READING | InferenceConfig.options() | _Request.options("setting", "drift"),
}


def _of_file(route: str) -> Options:
    without = (*_OF_FOLDERS, *["stack"] * (route == "reconstruct"))
    kept = {k: o for k, o in _WORK[route].items() if not o.path and k not in without}
    return kept | _Request.options(ANSWER)


def _of_run(route: str) -> Options:
    """A path names one of the run's own files."""
    options = _WORK[route] | _Request.options(ANSWER, without=("format",))
    options["recursive"] = replace(options["recursive"], unset="true")
    return {name: each for name, each in options.items() if name != "index"}


KEYWORDS = {route: _of_file(route) for route in _WORK}
RUN_KEYWORDS = {route: _of_run(route) for route in _WORK}
FIELDS = {route: RUN_KEYWORDS[route] | KEYWORDS[route] for route in _WORK}  # the page has both


@lru_cache(maxsize=256)  # a client repeats its query, and checking one takes milliseconds
def parse_query(route: str, query: bytes, run: bool = False) -> dict[str, Any]:
    """The typed keywords that a query gives. The result is shared, and must not be changed."""
    pairs = parse_qsl(query.decode(errors="replace"))
    given, options = dict(pairs), (RUN_KEYWORDS if run else KEYWORDS)[route]
    for key, _ in set(pairs) - given.items():
        raise InputError(f"{key} is given twice, with different values.")
    for key in given.keys() & _PATHS:
        if key not in options:
            raise InputError(
                f"{key} is a path. Send its file in a run, or start the server with it."
            )
        path = PureWindowsPath(given[key])  # which knows both kinds of slash, and drives
        if options[key].path and (path.anchor or ".." in path.parts):
            raise InputError(f"{key} must name a file or folder within the run.")
    for key in given.keys() & FIELDS[route].keys() - options.keys():
        raise InputError(f"{key} is only for {'one file' if run else 'a run'}. See /docs.")
    values = _config(route, run).from_dict(given).to_dict()
    return {key: values[key] for key in given}


def as_text(value: Any) -> str:
    """A keyword's value, as a query has it."""
    if isinstance(value, tuple):
        return ",".join(map(as_text, value))
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")


@cache
def _config(route: str, run: bool) -> type[Config]:
    return config_of(route, (RUN_KEYWORDS if run else KEYWORDS)[route])
