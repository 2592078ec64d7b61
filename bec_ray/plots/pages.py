"""HTML files that need nothing else, in which a user's text stays text."""

import base64
import io
import warnings
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from bec_ray.core.formats import header_of
from bec_ray.core.tables import printable
from bec_ray.plots.style import Figure


def render(template: str, **values: Any) -> str:
    """Fill one of this package's templates, which also gets the `header` of a report."""
    return printable(_template(template).render(header=header_of("report"), **values))


def svg_address(figure: Figure) -> str:
    """The figure as a data: address, for an image, within which nothing can run."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment.from_string(files(__package__).joinpath(name).read_text("utf-8"))
