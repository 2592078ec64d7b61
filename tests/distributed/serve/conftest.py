import asyncio
import io
import socket
import threading
from contextlib import ExitStack
from functools import cache, partial

import numpy as np
import pytest
import uvicorn

from bec_ray import pgpe, sine_gordon
from bec_ray.distributed.serve.config import ROUTES, ServeConfig
from bec_ray.distributed.serve.gateway import build_gateway
from bec_ray.distributed.serve.replica import make_route


@pytest.fixture(scope="module")
def serve():
    """Start the gateway and the routes in this process, without Ray. Gives the address."""

    def start(token=None, **settings):
        config = ServeConfig(replicas=1, **settings)
        route = cache(partial(make_route, config=config))

        async def send(name, questions):
            return await asyncio.to_thread(lambda: route(name).answer_all(questions))

        async def health():
            return {"replicas": dict.fromkeys(ROUTES, 1), "models": {}}

        app = build_gateway({name: partial(send, name) for name in ROUTES}, health, config, token)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    with ExitStack() as stack:
        yield cache(start)


@pytest.fixture(scope="session")
def npy():
    def as_bytes(array):
        np.save(stream := io.BytesIO(), array)
        return stream.getvalue()

    return as_bytes


@pytest.fixture(scope="session")
def cloud(thermal_modes):
    """The density of a small gas with vortices, and its pixel size."""
    return abs(pgpe.render(thermal_modes[0], (128, 128), 0.125)) ** 2, 0.125


@pytest.fixture(scope="session")
def phases():
    return sine_gordon.sample(q=3.0, shots=64, seed=3)
