"""The header that every stored dataset, model and result carries."""

import json
from functools import cache
from importlib.metadata import version
from typing import Any

from bec_ray.core.errors import InputError

FORMAT_VERSION = 1
MANIFEST = "_bec_ray.json"  # a dataset's header. Parquet readers skip names with a first _.


def make_header(kind: str, **details: Any) -> str:
    """JSON text that says what a stored thing is, which format it has, and what made it."""
    return json.dumps(header_of(kind) | details, indent=1, default=plain)


def header_of(kind: str) -> dict[str, Any]:
    return {"kind": kind, "format_version": FORMAT_VERSION, "bec_ray": release()}


@cache
def release() -> str:
    return version("bec-ray")


def parse_header(text: str, source: object, kind: str | None = None) -> dict[str, Any]:
    """The header as a dict. Refuses another `kind`, and a format newer than this release."""
    try:
        header: dict[str, Any] = json.loads(text)
        found, format_version = header["kind"], int(header["format_version"])
    except ValueError, KeyError, TypeError:
        raise InputError(f"{source} has a damaged header. Make it again.") from None
    if kind is not None and found != kind:
        raise InputError(f"{source} holds {found!r} data, but {kind!r} is needed here.")
    if format_version > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {format_version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade bec-ray."
        )
    return header


def plain(value: Any) -> Any:
    """numpy values and paths, as JSON can hold them."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
