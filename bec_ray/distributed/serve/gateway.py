"""The web application: the four routes, runs, examples, health, and the pages."""

import tomllib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from bec_ray.core.errors import InputError
from bec_ray.core.formats import release
from bec_ray.distributed.serve.batching import Send
from bec_ray.distributed.serve.callers import check_caller
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.examples import EXAMPLES
from bec_ray.distributed.serve.intake import Intake, respond
from bec_ray.distributed.serve.keywords import as_text
from bec_ray.distributed.serve.messages import Answer, Question, Refused, refusal
from bec_ray.distributed.serve.openapi import describe_api
from bec_ray.distributed.serve.pages import docs_page, front_page
from bec_ray.distributed.serve.runs import Runs
from bec_ray.imaging.lab import Lab

Health = Callable[[], Awaitable[dict[str, Any]]]  # "replicas" by route, and "models"
Endpoint = Callable[[Request], Awaitable[Response]]
_LAB_BYTES = 2**16


def build_gateway(
    senders: Mapping[str, Send], health: Health, config: ServeConfig, token: str | None
) -> Starlette:
    runs, made = Runs(config), dict[str, Answer]()

    def guarded(endpoint: Endpoint) -> Endpoint:
        async def check(request: Request) -> Response:
            check_caller(request.headers, token)
            return await endpoint(request)

        return check

    async def report(_: Request) -> Response:
        state = await health()
        ready = all(state["replicas"].values())
        status = {"status": "ok" if ready else "starting a replica", "bec_ray": release()}
        return JSONResponse(status | state, 200 if ready else 503)

    async def example(request: Request) -> Response:
        if (name := request.path_params["name"]) not in EXAMPLES:
            raise Refused(404, f"The examples are {', '.join(EXAMPLES)}.")
        if name not in made or made[name].status != 200:
            (made[name],) = await senders[EXAMPLES[name].route]([Question(b"", {}, name)])
        return respond(made[name], None, request.scope)

    def api(request: Request) -> dict[str, Any]:
        """Its examples call the server by the address that this request used."""
        return describe_api(config, token is not None, str(request.base_url).rstrip("/"))

    routes = [
        Route(f"/{name}", Intake(name, send, config, token), methods=["POST"])
        for name, send in senders.items()
    ]
    routes += [
        Route("/runs", guarded(runs.upload), methods=["POST"]),
        Route("/runs/{run}/{name}", guarded(runs.work), methods=["POST"]),
        Route("/runs/{run}/{name}", runs.download),  # a link can carry no token, but has the name
        Route("/lab", guarded(_lab_keywords), methods=["POST"]),
        Route("/examples/{name}", guarded(example)),
        Route("/", front_page(config, token is not None), methods=["GET"]),
        Route("/docs", lambda request: docs_page(api(request))),
        Route("/openapi.json", lambda request: JSONResponse(api(request))),
        Route("/health", report),
    ]
    handlers: Any = {HTTPException: _misdirected, Refused: _refuse, InputError: _refuse}
    return Starlette(routes=routes, exception_handlers=handlers)


async def _lab_keywords(request: Request) -> Response:
    """The keys of a lab's file, checked. No file that it names is opened."""
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LAB_BYTES:
            raise Refused(413, "This is too large for a lab's file.")
    try:
        values = tomllib.loads(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not valid TOML in UTF-8: {error}.") from None
    lab = Lab.from_dict(values)
    return JSONResponse({key: as_text(getattr(lab, key)) for key in values})


async def _misdirected(request: Request, error: HTTPException) -> Response:
    cause = f"{error.detail}: {request.method} {request.url.path}. See /docs."
    return JSONResponse({"error": cause}, error.status_code, error.headers)


async def _refuse(request: Request, error: Refused | InputError) -> Response:
    answer = refusal(*error.args) if isinstance(error, Refused) else refusal(400, str(error))
    return respond(answer, request.path_params.get("name"), request.scope)
