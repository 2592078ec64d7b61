"""The endpoint's OpenAPI description, from which its page /docs is also made."""

import math
import re
from typing import Any

from bec_ray.core.formats import release
from bec_ray.core.options import Option
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.examples import EXAMPLES
from bec_ray.distributed.serve.keywords import KEYWORDS, RUN_KEYWORDS
from bec_ray.distributed.serve.messages import MEDIA_TYPES
from bec_ray.distributed.serve.runs import KEPT, MOST_FILES
from bec_ray.distributed.serve.samples import samples

SUMMARIES = {
    "reconstruct": "The phase, flow and signed vortices of a 2D gas, from its density.",
    "fringes": "The relative phase of two 1D gases, from their interference picture.",
    "encode": "Each shot's place along the VAE's active neuron, from phases (shots × pixels).",
    "infer": "Q, λ_T and a test of equilibrium, from the phases of one setting.",
}
_TYPES = {float: "number", int: "integer", bool: "boolean", str: "string"}
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_OBJECT = {"schema": {"type": "object"}}
_ERROR = {"schema": {"type": "object", "properties": {"error": {"type": "string"}}}}


def describe_api(config: ServeConfig, token: bool, url: str) -> dict[str, Any]:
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
    security: list[Any] = [{"token": []}] if token else []
    paths: dict[str, Any] = {
        f"/{route}": {
            "post": {
                "operationId": route,
                "summary": summary,
                "parameters": list(map(_parameter, KEYWORDS[route].values())),
                "requestBody": body,
                "responses": responses,
                "security": security,
            }
        }
        for route, summary in SUMMARIES.items()
    }
    for (method, path), operation in _other_operations(config).items():
        statuses = {
            key: {"description": operation.pop(key)} for key in list(operation) if key.isdigit()
        }
        within = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"{(\w+)}", path)
        ]
        paths.setdefault(path, {})[method] = (
            {"security": security}
            | operation
            | {
                "parameters": within + operation.get("parameters", []),
                "responses": statuses,
            }
        )
    for path, sample in samples(config, token, url).items():
        next(iter(paths[path].values()))["x-codeSamples"] = sample
    return {
        "openapi": "3.1.0",
        "info": {"title": "bec-ray", "version": release()},
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _other_operations(config: ServeConfig) -> dict[tuple[str, str], dict[str, Any]]:
    """By method and path, each with what its statuses mean."""

    def body(media_type: str) -> dict[str, Any]:
        return {"required": True, "content": {media_type: _BINARY}}

    gone = {"404": f"The run is not among the latest {KEPT}."}
    return {
        ("post", "/runs"): {
            "operationId": "upload_run",
            "summary": "Keeps the files of an uncompressed tar archive, for the routes below.",
            "requestBody": body("application/x-tar"),
            "201": 'The name of the run, as {"run": NAME}.',
            "400": "The body is no such archive, or holds a link.",
            "413": f"Over {config.max_run_mb:g} MB, or {MOST_FILES:,} files.",
        },
        **{
            ("post", f"/runs/{{run}}/{route}"): {
                "operationId": f"{route}_run",
                "summary": f"Does what `bec-ray {route}` does with a folder.",
                "description": "The example under POST /runs shows how.",
                "parameters": list(map(_parameter, options.values())),
                "200": "Lines of JSON: progress as done and total, and last the answer or an "
                "error, with its own status.",
                "400": "A keyword cannot be used.",
                **gone,
            }
            for route, options in RUN_KEYWORDS.items()
        },
        ("get", "/runs/{run}/{file}"): {
            "operationId": "run_file",
            "summary": "A file of the run's results. Its answer lists the main ones as stored.",
            "description": "The example under POST /runs shows how.",
            "security": [],
            "200": "The file.",
            **gone,
        },
        ("post", "/lab"): {
            "operationId": "lab",
            "summary": "Checks a lab's TOML file, and gives its keys as a query would have them.",
            "requestBody": body("application/toml"),
            "200": "The text of each keyword.",
            "400": "The file cannot be used.",
        },
        ("get", "/examples/{name}"): {
            "operationId": "example",
            "summary": f"A simulated file: {', '.join(EXAMPLES)}.",
            "200": "The file.",
        },
        ("get", "/health"): {
            "operationId": "health",
            "summary": "The replicas of each route, the release, and each model's SHA-256.",
            "security": [],
            "200": "Every route has a warm replica.",
            "503": "A route has none.",
        },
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
