"""What passes between the gateway and a replica."""

import json
from typing import Any, NamedTuple

from bec_ray.core.formats import plain

MEDIA_TYPES = {"json": "application/json", "npz": "application/octet-stream", "png": "image/png"}


class Question(NamedTuple):
    body: bytes
    keywords: dict[str, Any]


class Answer(NamedTuple):
    body: bytes
    status: int = 200
    format: str = "json"
    compute_ms: float | None = None  # in the Python interface's own functions


def refusal(status: int, cause: str) -> Answer:
    return Answer(to_json({"error": cause}), status)


def to_json(values: dict[str, Any]) -> bytes:
    """Strict JSON, in which NaN and the infinities are null."""
    try:
        return json.dumps(values, default=plain, allow_nan=False).encode()
    except ValueError:
        lax = json.dumps(values, default=plain)
        return json.dumps(json.loads(lax, parse_constant=lambda _: None)).encode()
