import asyncio
import threading
import time

from bec_ray.distributed.serve import replica
from bec_ray.distributed.serve.config import ServeConfig


def test_cancelled_work_stops_and_the_next_request_is_answered(monkeypatch):
    started, finished = threading.Event(), []

    class Sleeper:
        def warm(self):
            pass

        def answer_all(self, questions):
            started.set()
            for _ in range(questions[0]):
                time.sleep(0.01)
            finished.extend(questions)
            return questions

    monkeypatch.setattr(replica, "make_route", lambda *_: Sleeper())
    monkeypatch.setattr(replica, "listen_on_own_address", lambda: None)

    async def scenario():
        worker = replica.Replica("infer", ServeConfig())
        slow, quick = (asyncio.ensure_future(worker.answer([n])) for n in (3000, 1))
        await asyncio.to_thread(started.wait)
        slow.cancel()
        assert await quick == [1]

    asyncio.run(scenario())
    assert finished == [1]
