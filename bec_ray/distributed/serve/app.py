"""The endpoint on Ray Serve: on this machine, or as an application of a cluster's Serve."""

import asyncio
import gc
import logging
import os
import socket
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from bec_ray.core.errors import BecRayError, InputError
from bec_ray.core.machine import cpu_count, environment
from bec_ray.distributed.patches import by_object_store, let_probes_finish
from bec_ray.distributed.serve.callers import is_loopback
from bec_ray.distributed.serve.config import ROUTES, TOKEN_VARIABLE, ServeConfig
from bec_ray.distributed.serve.gateway import build_gateway
from bec_ray.distributed.serve.messages import Answer, Question, refusal
from bec_ray.distributed.serve.replica import Replica
from bec_ray.distributed.start import ray_session

_QUIET = {"log_level": "ERROR", "enable_access_log": False}
_SHORTEST_TOKEN = 16
_LARGE_BYTES = 2**22  # from here on, gRPC's copies of a body cost more than the object store does
# Serve reads these as it is imported. Each hop between threads, or through Ray's object store,
# costs a request about a millisecond.
_QUICK = {
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",  # a replica has a working thread of its own
    "RAY_SERVE_USE_GRPC_BY_DEFAULT": "1",
    "RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH": str(2**31 - 1),
    "RAY_SERVE_FREEZE_GC_ON_STARTUP": "1",
}


def serve(config: ServeConfig, host: str, port: int, ready: Callable[[str], None]) -> None:
    """Serve on an embedded Ray until a signal comes. `ready` is told the URL once all is warm.

    The gateway runs in this process. Serve's own proxy is left out, because it takes in a whole
    body of any size before a token or a limit can be checked.
    """
    from uvicorn.loops.auto import auto_loop_factory

    token = _token(required=not is_loopback(host))
    _check_files(config)
    cores = max(cpu_count(), config.replicas)
    with (
        _listen(host, port) as listener,
        environment(_QUICK),
        ray_session("local", cpus=cores, logs=True),
    ):
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        _deploy(config)
        with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
            runner.run(_run_gateway(config, token, listener, partial(ready, url)))


def _deploy(config: ServeConfig) -> None:
    """An application for each route. Returns once they are warm."""
    from ray import serve

    logging.getLogger("ray.serve").addFilter(lambda record: record.levelno >= logging.ERROR)
    # Serve's controller warns of a deprecated call that it makes itself.
    silent = {"runtime_env": {"env_vars": {"PYTHONWARNINGS": "ignore::DeprecationWarning"}}}
    serve.start("Disabled", logging_config=_QUIET, controller_options=silent)
    # Routes share the cores, so that a busy one never keeps another from starting.
    workers = _deployments(config, cpus=1 / len(ROUTES))
    try:
        serve.run_many([serve.RunTarget(app, name, None, _QUIET) for name, app in workers.items()])
    except RuntimeError as error:
        raise BecRayError(f"A replica failed: {str(error).strip().splitlines()[-1]}") from None


async def _run_gateway(
    config: ServeConfig, token: str | None, listener: socket.socket, ready: Callable[[], None]
) -> None:
    import uvicorn
    from ray import serve

    handles = {name: serve.get_app_handle(name) for name in ROUTES}  # which route on this loop
    models = (await _health(handles, {}))["models"]
    settings = uvicorn.Config(
        _gateway(handles, models, config, token), lifespan="off", log_level="error",
        proxy_headers=False, server_header=False, timeout_keep_alive=60,
        timeout_graceful_shutdown=5,
    )  # fmt: skip
    gc.freeze()
    ready()
    await uvicorn.Server(settings).serve([listener])


def build_app(arguments: Mapping[str, Any]) -> Any:
    """The application of a Serve config, whose `args` are the keys of `ServeConfig`.

    It cannot know where Serve's proxy listens, so it always needs a token.
    """
    from ray import serve

    config = ServeConfig.from_dict(arguments)

    class Gateway:
        def __init__(self, **handles: Any) -> None:
            self.handles = handles

        def __serve_build_asgi_app__(self) -> Any:
            return _gateway(self.handles, {}, config, _token(required=True))

    ingress = serve.deployment(
        serve.ingress()(Gateway),
        name="gateway",
        max_ongoing_requests=2 * len(ROUTES) * config.max_queue,  # its own limits answer first
        max_queued_requests=config.max_queue,
        max_constructor_retry_count=2,
        ray_actor_options={"num_cpus": 0},
    )
    return ingress.bind(**_deployments(config, cpus=1))


def _deployments(config: ServeConfig, cpus: float) -> dict[str, Any]:
    """A deployment for each route, so that none waits behind another's work."""
    from ray import serve

    return {
        name: serve.deployment(
            Replica,
            name=name,
            ray_actor_options={"num_cpus": cpus},
            # Slow work waits at the gateway, from where a new replica can take it.
            max_ongoing_requests=config.max_queue if name == "encode" else 2,
            autoscaling_config={
                "min_replicas": 1,
                "max_replicas": config.replicas,
                "target_ongoing_requests": 3 if name == "encode" else 1.5,
                "look_back_period_s": 11,
                "upscale_delay_s": 5,
                "downscale_delay_s": 300,
            },
            health_check_period_s=2,
            health_check_timeout_s=max(60, config.timeout_s),
            max_constructor_retry_count=2,
        ).bind(name, config)
        for name in ROUTES
    }


def _gateway(
    handles: Mapping[str, Any], models: dict[str, str], config: ServeConfig, token: str | None
) -> Any:
    let_probes_finish()
    senders = {n: partial(_ask, h.answer, by_object_store(h).answer) for n, h in handles.items()}
    return build_gateway(senders, partial(_health, handles, models), config, token)


async def _health(handles: Mapping[str, Any], models: dict[str, str]) -> dict[str, Any]:
    """Fills `models` once, since asking a replica means waiting in its queue."""
    from ray import serve

    apps = (await asyncio.to_thread(serve.status)).applications
    states = {n: apps[h.app_name].deployments[n].replica_states for n, h in handles.items()}
    replicas = {name: state.get("RUNNING", 0) for name, state in states.items()}
    if not models and all(replicas.values()):
        for found in await asyncio.gather(*(h.models.remote() for h in handles.values())):
            models.update(found)
    return {"replicas": replicas, "models": models}


async def _ask(direct: Any, stored: Any, questions: list[Question]) -> list[Answer]:
    from grpc import RpcError
    from ray.exceptions import RayError
    from ray.serve.exceptions import RayServeException

    if len(questions[0].body) < _LARGE_BYTES:
        response = direct.remote(questions)
    else:  # as an array, which Ray copies once
        body: Any = np.frombuffer(questions[0].body, "u1")  # so large a one is never batched
        response = stored.remote([questions[0]._replace(body=body)])
    try:
        answers: list[Answer] = await response
    except asyncio.CancelledError:
        response.cancel()
        raise
    except RayError, RayServeException, RpcError:
        # Not sent again, since it may be what killed the replica.
        cause = "The replica that had this request was lost, and is being replaced. Try again."
        return [refusal(503, cause)] * len(questions)
    return answers


def _token(required: bool) -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if (required or token) and len(token or "") < _SHORTEST_TOKEN:
        raise InputError(
            f"{'Serving beyond loopback needs a token' if required else 'The token is short'}. "
            f"Set {TOKEN_VARIABLE} to {_SHORTEST_TOKEN} characters or more, as from "
            "`openssl rand -hex 16`."
        )
    return token


def _check_files(config: ServeConfig) -> None:
    """Refuse in one line what would otherwise fail in a replica, after Ray has started."""
    from bec_ray.phase.adapted import is_adapted, record_of

    config.read_lab()
    if config.model and is_adapted(config.model):
        record_of(config.model)
    elif config.model:
        from bec_ray.phase.networks.model import load_model as load_networks

        load_networks(config.model)
    if config.vae:
        from bec_ray.latent.model import load_model as load_vae

        load_vae(config.vae)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"Cannot listen at {host}:{port}: {cause}. Change --port or --host."
        ) from None
