from pathlib import Path
from typing import Annotated

from typer import Option


def serve(
    host: Annotated[
        str, Option(help="Any address but loopback needs a token in BEC_RAY_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    config: Annotated[
        Path | None, Option(help="The lab's TOML file, for keywords that a request leaves out.")
    ] = None,
    model: Annotated[
        Path | None, Option(help="Weights for the networks, which become the default method.")
    ] = None,
    vae: Annotated[
        str | None, Option(help="single, grouped, a weights file, or a run's or sweep's folder.")
    ] = None,
    replicas: Annotated[
        int | None, Option(help="The most replicas of each route.  [default: one per core]")
    ] = None,
    batch_size: Annotated[
        int | None, Option(help="The most encodings in one batch.  [default: 64]")
    ] = None,
    max_body_mb: Annotated[float | None, Option(help="The largest body.  [default: 64]")] = None,
    max_values: Annotated[
        int | None, Option(help="The most numbers in a decoded body.  [default: 4096²]")
    ] = None,
    max_queue: Annotated[
        int | None, Option(help="The most unanswered requests to a route.  [default: 64]")
    ] = None,
    timeout_s: Annotated[float | None, Option(help="For each request.  [default: 120]")] = None,
) -> None:
    """Serve reconstruction, fringe fits, encoding and inference over HTTP, with a page."""
    flags = dict(locals())
    from bec_ray.core.machine import cpu_count
    from bec_ray.distributed.serve import app
    from bec_ray.distributed.serve.config import ServeConfig

    flags |= {
        "lab": config and str(config.absolute()),
        "model": model and str(model.absolute()),
        "replicas": cpu_count() if replicas is None else replicas,
    }
    settings = ServeConfig.load(None, **{k: flags[k] for k in ServeConfig.__dataclass_fields__})
    app.serve(settings, host, port, lambda url: print(f"Serving {url}  Ctrl-C stops.", flush=True))
