"""One route's way in: the limits on size, queue and time."""

import asyncio
import json

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from bec_ray.core.errors import InputError
from bec_ray.distributed.serve import batching
from bec_ray.distributed.serve.callers import check_caller
from bec_ray.distributed.serve.config import ROUTES, ServeConfig
from bec_ray.distributed.serve.keywords import parse_query
from bec_ray.distributed.serve.messages import (
    MEDIA_TYPES,
    Answer,
    Question,
    Refused,
    refusal,
    to_json,
)
from bec_ray.distributed.serve.wording import for_page

_HELD_BODIES = 4  # a route's queue holds at most so many bodies of the largest size
_ADVICE = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "2"}}


def respond(answer: Answer, route: str | None, scope: Scope) -> Response:
    """The page is answered in the words of its form for `route`."""
    body, headers = answer.body, {"x-content-type-options": "nosniff"}
    if route in ROUTES and answer.format == "json" and (b"x-caller", b"page") in scope["headers"]:
        body = to_json(for_page(route, json.loads(body)))
    if answer.compute_ms is not None:
        headers["server-timing"] = f"compute;dur={answer.compute_ms:.3f}"
    headers |= _ADVICE.get(answer.status, {})
    return Response(body, answer.status, headers, MEDIA_TYPES[answer.format])


class Intake:
    """An ASGI app, which refuses what it can before it takes in the body."""

    def __init__(
        self, route: str, send: batching.Send, config: ServeConfig, token: str | None
    ) -> None:
        self._route, self._config, self._token = route, config, token
        self._batched = route == "encode"
        self._batcher = batching.Batcher(send, config.batch_size if self._batched else 1)
        self._requests = self._bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            answer = await self._answer(scope, receive)
        except InputError as error:
            answer = refusal(400, str(error))
        except Refused as refused:
            answer = refusal(*refused.args)
        await respond(answer, self._route, scope)(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> Answer:
        headers, config, body = Headers(scope=scope), self._config, bytearray()
        check_caller(headers, self._token)
        keywords = parse_query(self._route, scope["query_string"])
        self._check_size(int(headers.get("content-length", 0)))
        if headers.get("content-type", "").startswith("multipart/"):
            raise Refused(415, "Send the file itself as the body, as curl --data-binary does.")
        if self._requests >= config.max_queue:
            raise Refused(503, f"The queue is full, with {self._requests} requests. Try again.")
        self._requests += 1
        complete = False
        try:
            async with asyncio.timeout(config.timeout_s):
                await self._read(receive, body)
                complete, question = True, Question(bytes(body), keywords)
                if self._batched:
                    return await self._batcher.ask(question)
                return await self._while_connected(question, receive)
        except TimeoutError:
            status, what = (503, "The answer") if complete else (408, "The upload")
            limit = f"{config.timeout_s:g} s"
            raise Refused(status, f"{what} took longer than the limit of {limit}.") from None
        finally:
            self._requests -= 1
            self._bytes -= len(body)

    def _check_size(self, size: int) -> None:
        if size > self._config.max_body:
            limit = f"{self._config.max_body_mb:g} MB"
            raise Refused(413, f"The body is larger than the limit of {limit}. Crop or split it.")

    async def _read(self, receive: Receive, body: bytearray) -> None:
        more = True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise Refused(400, "The client left during its upload.")
            body += message.get("body", b"")
            self._bytes += len(message.get("body", b""))
            self._check_size(len(body))
            if self._bytes > _HELD_BODIES * self._config.max_body:
                raise Refused(503, "The queue is full of large bodies. Try again.")
            more = message.get("more_body", False)
        if not body:
            raise InputError("The body is empty. Send a file, or an array as JSON.")

    async def _while_connected(self, question: Question, receive: Receive) -> Answer:
        """Slow work stops when nobody is left to read its answer."""
        answer = asyncio.ensure_future(self._batcher.ask(question))
        leaving = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([answer, leaving], return_when=asyncio.FIRST_COMPLETED)
            return answer.result() if answer.done() else refusal(400, "The client left.")
        finally:
            answer.cancel()
            leaving.cancel()
