from typing import Annotated

from typer import Option

from bec_ray.cli.flags import Given
from bec_ray.distributed.serve.config import ServeConfig


def serve(
    host: Annotated[
        str, Option(help="Any address but loopback needs a token in BEC_RAY_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    *,
    keys: Annotated[Given, ServeConfig.options()],
) -> None:
    """Serve reconstruction, fringe fits, encoding and inference over HTTP, with a page."""
    from bec_ray.core.machine import cpu_count
    from bec_ray.distributed.serve import app

    settings = ServeConfig(replicas=keys.pop("replicas", cpu_count()), **keys)
    app.serve(settings, host, port, lambda url: print(f"Serving {url}  Ctrl-C stops.", flush=True))
