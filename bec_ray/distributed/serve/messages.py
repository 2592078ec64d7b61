"""What passes between the gateway and a replica."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from bec_ray.core.formats import plain

Tell = Callable[[dict[str, Any]], None]  # takes each line of a run's answer
MEDIA_TYPES = {"json": "application/json", "npz": "application/octet-stream", "png": "image/png"}


class Question(NamedTuple):
    body: bytes
    keywords: dict[str, Any]
    example: str = ""  # asks for that file, and for no work on a body


class Answer(NamedTuple):
    body: bytes
    status: int = 200
    format: str = "json"
    compute_ms: float | None = None  # in the Python interface's own functions


class Refused(Exception):
    """Its arguments are those of `refusal`."""


def refusal(status: int, cause: str, choices: dict[str, dict[str, str]] | None = None) -> Answer:
    """`choices` has the values that could end it, with their labels, by keyword."""
    return Answer(to_json({"error": cause} | ({"choices": choices} if choices else {})), status)


def to_json(values: dict[str, Any]) -> bytes:
    """Strict JSON, in which NaN and the infinities are null."""
    try:
        return json.dumps(values, default=plain, allow_nan=False).encode()
    except ValueError:
        lax = json.dumps(values, default=plain)
        return json.dumps(json.loads(lax, parse_constant=lambda _: None)).encode()
