"""The web application: the four routes, health, the OpenAPI description, and the pages."""

from collections.abc import Awaitable, Callable, Mapping
from importlib.resources import files
from typing import Any

import jinja2
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from bec_ray.core.experiment import SIMULATING
from bec_ray.core.formats import release
from bec_ray.core.options import Option
from bec_ray.distributed.serve.batching import Send
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.intake import Intake
from bec_ray.distributed.serve.keywords import ANSWER, KEYWORDS
from bec_ray.distributed.serve.openapi import describe_api

Health = Callable[[], Awaitable[dict[str, Any]]]  # "replicas" by route, and "models"
# A page can load nothing from elsewhere, and send nothing there.
_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'; frame-ancestors 'none'"
)


def build_gateway(
    senders: Mapping[str, Send], health: Health, config: ServeConfig, token: str | None
) -> Starlette:
    api = describe_api(config, token is not None)

    async def report(_: Request) -> Response:
        state = await health()
        ready = all(state["replicas"].values())
        status = {"status": "ok" if ready else "starting a replica", "bec_ray": release()}
        return JSONResponse(status | state, 200 if ready else 503)

    def page(name: str) -> Response:
        text = files(__package__).joinpath(name).read_text("utf-8")
        html = jinja2.Template(text, autoescape=True).render(api=api, fields=_page_fields())
        return HTMLResponse(html, headers={"content-security-policy": _POLICY})

    async def misdirected(request: Request, error: Any) -> Response:
        cause = f"{error.detail}: {request.method} {request.url.path}. See /docs."
        return JSONResponse({"error": cause}, error.status_code, error.headers)

    routes = [
        Route(f"/{name}", Intake(name, send, config, token), methods=["POST"])
        for name, send in senders.items()
    ]
    fixed = {"/": page("page.html"), "/docs": page("docs.html"), "/openapi.json": JSONResponse(api)}
    routes += [Route(path, response, methods=["GET"]) for path, response in fixed.items()]
    routes.append(Route("/health", report))
    return Starlette(routes=routes, exception_handlers={HTTPException: misdirected})


def _page_fields() -> dict[str, dict[str, list[Option]]]:
    """Each route's options that bear on its result, by group."""
    fields: dict[str, dict[str, list[Option]]] = {route: {} for route in KEYWORDS}
    for route, options in KEYWORDS.items():
        for each in options.values():
            if each.group not in (ANSWER, SIMULATING):
                fields[route].setdefault(each.group, []).append(each)
    return fields
