"""What passes between the gateway and a replica."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import pydantic_core

from bec_ray.core.formats import plain
from bec_ray.core.tables import printable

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
        return pydantic_core.to_json(values, fallback=plain, inf_nan_mode="null")
    except pydantic_core.PydanticSerializationError:  # a file's name that is not Unicode
        return to_json(json.loads(printable(json.dumps(values, default=plain, ensure_ascii=False))))
