"""The front page and /docs."""

from importlib.resources import files
from typing import Any

import jinja2
from starlette.responses import HTMLResponse

from bec_ray.core.experiment import SIMULATING
from bec_ray.core.formats import release
from bec_ray.core.options import Option
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.examples import EXAMPLES
from bec_ray.distributed.serve.keywords import ANSWER, FIELDS, KEYWORDS, as_text
from bec_ray.distributed.serve.openapi import SUMMARIES

# A page can load nothing from elsewhere, and send nothing there.
_POLICY = (
    "default-src 'none'; connect-src 'self'; frame-src 'self'; img-src data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'; frame-ancestors 'none'"
)
_IN_SIGHT = ("axial_hz", "atoms", "method", "solitons")  # beside the options that have no group


def front_page(config: ServeConfig, token: bool) -> HTMLResponse:
    known = {
        "largest": config.max_body,
        "largestRun": 1e6 * config.max_run_mb,
        "ofOneFile": {route: list(options) for route, options in KEYWORDS.items()},
        "examples": {
            name: {key: as_text(value) for key, value in each.keywords.items()}
            for name, each in EXAMPLES.items()
        },
    }
    return _page(
        "page.html", release=release(), summaries=SUMMARIES, fields=_fields(), examples=EXAMPLES,
        token=token, lab=bool(config.lab), known=known, script=_text("page.js"),
    )  # fmt: skip


def docs_page(api: dict[str, Any]) -> HTMLResponse:
    return _page("docs.html", api=api)


def _page(name: str, **values: Any) -> HTMLResponse:
    html = jinja2.Template(_text(name), autoescape=True).render(values)
    return HTMLResponse(html, headers={"content-security-policy": _POLICY})


def _text(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _fields() -> dict[str, dict[str, list[Option]]]:
    """Each route's options that bear on its result, by group."""
    fields: dict[str, dict[str, list[Option]]] = {route: {"": []} for route in FIELDS}
    for route, options in FIELDS.items():
        for each in sorted(options.values(), key=lambda each: each.name in _IN_SIGHT):
            if each.group not in (ANSWER, SIMULATING):
                group = "" if each.name in _IN_SIGHT else each.group
                fields[route].setdefault(group, []).append(each)
    return fields
