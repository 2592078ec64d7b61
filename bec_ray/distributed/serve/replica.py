"""A Serve replica: one route's work, on a thread that stops when its request is cancelled."""

import asyncio
import ctypes
import pkgutil
import threading
from concurrent.futures import ThreadPoolExecutor

from bec_ray.core.machine import reuse_memory
from bec_ray.distributed.patches import listen_on_own_address
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.messages import Answer, Question
from bec_ray.distributed.serve.route import Route

# Each replica imports only its own route's libraries.
_ROUTES = {
    "reconstruct": "image_routes:Reconstruct",
    "fringes": "image_routes:FitFringes",
    "encode": "phase_routes:Encode",
    "infer": "phase_routes:Infer",
}


def make_route(name: str, config: ServeConfig) -> Route:
    route: Route = pkgutil.resolve_name(f"{__package__}.{_ROUTES[name]}")(config)
    return route


class _Cancelled(BaseException):
    """Like KeyboardInterrupt, it passes every `except Exception`."""


class Replica:
    def __init__(self, name: str, config: ServeConfig) -> None:
        listen_on_own_address()
        reuse_memory()
        self._route = make_route(name, config)
        self._route.warm()
        self._thread = ThreadPoolExecutor(1)
        self._ident = self._thread.submit(threading.get_ident).result()
        self._lock = threading.Lock()
        self._current: list[Question] | None = None

    async def models(self) -> dict[str, str]:
        return self._route.models

    async def answer(self, questions: list[Question]) -> list[Answer]:
        try:
            return await asyncio.wrap_future(self._thread.submit(self._work, questions))
        except asyncio.CancelledError:
            with self._lock:
                if self._current is questions:
                    # Otherwise a request past its time would hold up all that follow it.
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(self._ident), ctypes.py_object(_Cancelled)
                    )
            raise

    def _work(self, questions: list[Question]) -> list[Answer]:
        self._current = questions
        try:
            return self._route.answer_all(questions)
        finally:
            with self._lock:
                self._current = None
