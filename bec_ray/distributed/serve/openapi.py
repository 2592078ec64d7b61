"""The endpoint's OpenAPI description, from which its page /docs is also made."""

import math
from typing import Any

from bec_ray.core.formats import release
from bec_ray.core.options import Option
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.keywords import KEYWORDS
from bec_ray.distributed.serve.messages import MEDIA_TYPES

_SUMMARIES = {
    "reconstruct": "The phase, flow and signed vortices of a 2D gas, from its density.",
    "fringes": "The relative phase of two 1D gases, from their interference picture.",
    "encode": "Each shot's place along the VAE's active neuron, from phases (shots × pixels).",
    "infer": "Q, λ_T and a test of equilibrium, from the phases of one setting.",
}
_TYPES = {float: "number", int: "integer", bool: "boolean", str: "string"}
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_OBJECT = {"schema": {"type": "object"}}
_ERROR = {"schema": {"type": "object", "properties": {"error": {"type": "string"}}}}


def describe_api(config: ServeConfig, token: bool) -> dict[str, Any]:
    refusals = {
        "400": "A keyword or the body cannot be used.",
        "401" if token else "403": "The token is wrong." if token else "Another site is calling.",
        "408": f"The upload took over {config.timeout_s:g} s.",
        "413": f"Over {config.max_body_mb:g} MB, or {config.max_values:,} values once decoded.",
        "415": "The body is a form, and not the file itself.",
        "422": "The computation gave no result.",
        "503": f"{config.max_queue} requests are waiting, the answer took over "
        f"{config.timeout_s:g} s, or a replica was lost.",
    }
    contents = dict.fromkeys(MEDIA_TYPES.values(), _BINARY) | {"application/json": _OBJECT}
    responses = {"200": {"description": "The result. NaN is null in JSON.", "content": contents}}
    for status, cause in refusals.items():
        responses[status] = {"description": cause, "content": {"application/json": _ERROR}}
    body = {
        "description": "Any file that the command reads, recognised by its content; or JSON: an "
        "array, or an object of named arrays such as atoms, probe and dark.",
        "required": True,
        "content": {
            "application/octet-stream": _BINARY,
            "application/json": {"schema": {"type": ["array", "object"]}},
        },
    }
    paths: dict[str, Any] = {
        f"/{route}": {
            "post": {
                "operationId": route,
                "summary": summary,
                "parameters": list(map(_parameter, KEYWORDS[route].values())),
                "requestBody": body,
                "responses": responses,
                "security": [{"token": []}] if token else [],
            }
        }
        for route, summary in _SUMMARIES.items()
    }
    states = {"200": "Every route has a warm replica.", "503": "A route has none."}
    paths["/health"] = {
        "get": {
            "operationId": "health",
            "summary": "The replicas of each route, the release, and each model's SHA-256.",
            "responses": {status: {"description": text} for status, text in states.items()},
        }
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "bec-ray", "version": release()},
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _parameter(option: Option) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "string"}  # as several numbers are
    if not option.items:
        limits = {
            "type": _TYPES[option.kind],
            "enum": option.choices or None,
            "exclusiveMinimum": option.above,
            "minimum": option.at_least,
            "maximum": option.at_most,
        }
        schema = {key: value for key, value in limits.items() if value not in (None, math.inf)}
    form = f" As {option.typed_as}." * bool(option.items)
    described = option.description + form
    return {"name": option.name, "in": "query", "description": described, "schema": schema}
