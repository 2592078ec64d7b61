"""One route's way in: who may ask, and the limits on size, queue and time."""

import asyncio
import hmac
import ipaddress
import json
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from bec_ray.core.errors import InputError, reworded
from bec_ray.distributed.serve import batching
from bec_ray.distributed.serve.config import ServeConfig
from bec_ray.distributed.serve.keywords import KEYWORDS, parse_query
from bec_ray.distributed.serve.messages import MEDIA_TYPES, Answer, Question, refusal

_HELD_BODIES = 4  # a route's queue holds at most so many bodies of the largest size
_ADVICE = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"2")]}


class _Refused(Exception):
    """Its arguments are those of `refusal`."""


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
        except _Refused as refused:
            answer = refusal(*refused.args)
        if answer.status == 400 and (b"x-caller", b"page") in scope["headers"]:
            labels = {name: f"“{each.label}”" for name, each in KEYWORDS[self._route].items()}
            answer = refusal(400, reworded(json.loads(answer.body)["error"], labels))
        headers = [
            (b"content-type", MEDIA_TYPES[answer.format].encode()),
            (b"content-length", b"%d" % len(answer.body)),
            (b"x-content-type-options", b"nosniff"),
            *_ADVICE.get(answer.status, []),
        ]
        if answer.compute_ms is not None:
            headers.append((b"server-timing", b"compute;dur=%.3f" % answer.compute_ms))
        await send({"type": "http.response.start", "status": answer.status, "headers": headers})
        await send({"type": "http.response.body", "body": answer.body})

    async def _answer(self, scope: Scope, receive: Receive) -> Answer:
        headers, config, body = Headers(scope=scope), self._config, bytearray()
        self._check_caller(headers)
        keywords = parse_query(self._route, scope["query_string"])
        self._check_size(int(headers.get("content-length", 0)))
        if headers.get("content-type", "").startswith("multipart/"):
            raise _Refused(415, "Send the file itself as the body, as curl --data-binary does.")
        if self._requests >= config.max_queue:
            raise _Refused(503, f"The queue is full, with {self._requests} requests. Try again.")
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
            raise _Refused(status, f"{what} took longer than the limit of {limit}.") from None
        finally:
            self._requests -= 1
            self._bytes -= len(body)

    def _check_caller(self, headers: Headers) -> None:
        if self._token is not None:
            given = headers.get("authorization", "").encode("latin-1")
            if not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
                raise _Refused(401, "Give the server's token, as `Authorization: Bearer TOKEN`.")
            return
        # With no token, any site that the user's browser has open could otherwise call us.
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        if origin not in (None, f"http://{host}") or not _names_loopback(host):
            raise _Refused(
                403, "Without a token, only this machine's own page may call the server."
            )

    def _check_size(self, size: int) -> None:
        if size > self._config.max_body:
            limit = f"{self._config.max_body_mb:g} MB"
            raise _Refused(413, f"The body is larger than the limit of {limit}. Crop or split it.")

    async def _read(self, receive: Receive, body: bytearray) -> None:
        more = True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise _Refused(400, "The client left during its upload.")
            body += message.get("body", b"")
            self._bytes += len(message.get("body", b""))
            self._check_size(len(body))
            if self._bytes > _HELD_BODIES * self._config.max_body:
                raise _Refused(503, "The queue is full of large bodies. Try again.")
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


def is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
