"""Requests that arrive together, sent to a replica as one call.

The call to a replica costs more than a small encoding does, so batches form before it, and not
behind it as with `serve.batch`. Nothing waits for a timer: an idle route sends a request at once.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from bec_ray.distributed.serve.messages import Answer, Question

Send = Callable[[list[Question]], Awaitable[list[Answer]]]
_UNDER_WAY = 2  # a part-filled batch waits while so many are; one works and one travels
_SMALL_BYTES = 2**15  # a larger body gains nothing from company, and would delay it


class Batcher:
    def __init__(self, send: Send, size: int) -> None:
        self._send, self._size = send, size
        self._waiting: deque[tuple[Question, asyncio.Future[Answer]]] = deque()
        self._calls: set[asyncio.Future[list[Answer]]] = set()

    async def ask(self, question: Question) -> Answer:
        wants = question.keywords.get
        slow = wants("solitons") or "png" in (wants("format"), wants("attach", "")[:3])
        if self._size == 1 or len(question.body) > _SMALL_BYTES or slow:
            return (await self._send([question]))[0]
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((question, answer))
        self._dispatch()
        return await answer

    def _dispatch(self) -> None:
        while len(self._waiting) >= (1 if len(self._calls) < _UNDER_WAY else self._size):
            taken = [self._waiting.popleft() for _ in range(min(self._size, len(self._waiting)))]
            if batch := [(question, answer) for question, answer in taken if not answer.done()]:
                self._start(*map(list, zip(*batch, strict=True)))

    def _start(self, questions: list[Question], answers: list[asyncio.Future[Answer]]) -> None:
        def finish(call: asyncio.Future[list[Answer]]) -> None:
            self._calls.discard(call)
            for number, answer in enumerate(answers):
                if answer.done():
                    continue
                if error := call.exception():
                    answer.set_exception(error)
                else:
                    answer.set_result(call.result()[number])
            self._dispatch()

        def abandon(answer: asyncio.Future[Answer]) -> None:
            if answer.cancelled() and all(each.done() for each in answers):
                call.cancel()

        call = asyncio.ensure_future(self._send(questions))
        self._calls.add(call)
        call.add_done_callback(finish)
        for answer in answers:
            answer.add_done_callback(abandon)
