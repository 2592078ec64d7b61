"""The gateway's limits and batches, before stand-ins for the replicas."""

import asyncio
import json

import httpx
import pytest
from fastapi.openapi.models import OpenAPI

from bec_ray.distributed.serve.config import ROUTES, ServeConfig
from bec_ray.distributed.serve.gateway import build_gateway
from bec_ray.distributed.serve.messages import Answer
from bec_ray.imaging.lab import Lab
from bec_ray.phase.settings import ReconstructionConfig


class Echo:
    """A replica that returns each body, once it is `open`."""

    def __init__(self):
        self.open, self.batches, self.cancelled = asyncio.Event(), [], 0
        self.open.set()

    async def __call__(self, questions):
        self.batches.append(questions)
        try:
            await self.open.wait()
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        return [Answer(question.body) for question in questions]


def run(scenario, token=None, **limits):
    async def health():
        return {"replicas": {"encode": 1, "infer": 0}, "models": {}}

    async def main():
        replicas = {name: Echo() for name in ROUTES}
        transport = httpx.ASGITransport(
            build_gateway(replicas, health, ServeConfig(**limits), token)
        )
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost:1") as client:
            await scenario(client, replicas)

    asyncio.run(main())


async def settle():
    for _ in range(100):
        await asyncio.sleep(0)


def test_requests_that_wait_leave_together_and_each_gets_its_own_answer():
    async def scenario(client, replicas):
        replicas["encode"].open.clear()
        posts = asyncio.gather(*(client.post("/encode", content=str(n)) for n in range(13)))
        await settle()
        replicas["encode"].open.set()
        assert [response.json() for response in await posts] == list(range(13))
        assert [len(batch) for batch in replicas["encode"].batches] == [1, 1, 8, 3]

    run(scenario, batch_size=8)


def test_a_full_queue_is_refused_at_once_and_holds_up_no_other_route():
    async def scenario(client, replicas):
        replicas["reconstruct"].open.clear()
        waiting = asyncio.gather(*(client.post("/reconstruct", content="1") for _ in range(2)))
        await settle()
        refused = await client.post("/reconstruct", content="1")
        assert refused.status_code == 503 and "queue is full" in refused.json()["error"]
        assert refused.headers["retry-after"]
        assert (await client.post("/encode", content="1")).status_code == 200
        replicas["reconstruct"].open.set()
        assert [response.status_code for response in await waiting] == [200, 200]
        assert (await client.post("/reconstruct", content="1")).status_code == 200

    run(scenario, max_queue=2)


@pytest.mark.parametrize("name", ["encode", "infer"])
def test_a_late_answer_is_given_up_and_its_work_cancelled(name):
    async def stalled():
        yield b"1"
        await asyncio.Event().wait()

    async def scenario(client, replicas):
        replicas[name].open.clear()
        late = await client.post(f"/{name}", content="1")
        assert late.status_code == 503 and "limit of 0.2 s" in late.json()["error"]
        await settle()
        assert replicas[name].cancelled == 1
        assert (await client.post(f"/{name}", content=stalled())).status_code == 408

    run(scenario, timeout_s=0.2)


def test_a_large_body_is_refused_before_it_is_all_taken_in():
    sent = []

    async def chunks():
        for _ in range(100):
            sent.append(600)
            yield bytes(600)

    async def scenario(client, replicas):
        for body in (bytes(1001), chunks()):
            refused = await client.post("/fringes", content=body)
            assert refused.status_code == 413 and "0.001 MB" in refused.json()["error"]
        assert sum(sent) == 1200 and replicas["fringes"].batches == []
        for _ in range(6):  # refused bytes no longer count as held
            assert (await client.post("/fringes", content=bytes(1000))).status_code == 200

    run(scenario, max_body_mb=0.001)


def test_keywords_are_typed_and_none_is_a_path():
    async def scenario(client, replicas):
        await client.post("/reconstruct?pixel_x0=0.5&seed=3&roi=1,2,3,4&psf_x0=", content="1")
        expected = {"pixel_x0": 0.5, "seed": 3, "roi": (1, 2, 3, 4)}
        assert replicas["reconstruct"].batches[0][0].keywords == expected
        for query, cause in [
            ("pixelx0=1", "Did you mean 'pixel_x0'"),
            ("seed=x", "valid integer"),
            ("model=weights", "is a path"),
            ("mask=mask.npy", "is a path"),
            ("references=frames", "is a path"),
            ("lab=lab.toml", "unknown key"),
            ("%ff=1", "unknown key"),
        ]:
            refused = await client.post(f"/reconstruct?{query}", content="1")
            assert refused.status_code == 400 and cause in refused.json()["error"]
        for headers, name in [({}, "tof_ms"), ({"x-caller": "page"}, "“Time of flight (ms)”")]:
            refused = await client.post("/reconstruct?tof_ms=-1", content="1", headers=headers)
            assert refused.json()["error"] == f"{name} must be at least 0, got -1."
        assert (await client.post("/infer")).json()["error"].startswith("The body is empty")
        assert (await client.post("/infer", files={"file": b"1"})).status_code == 415
        assert "See /docs" in (await client.get("/infer")).json()["error"]

    run(scenario)


def test_a_token_is_needed_where_there_is_one_and_other_sites_are_refused_where_not():
    async def status(client, **headers):
        return (await client.post("/encode", content="1", headers=headers)).status_code

    async def with_token(client, _):
        assert await status(client) == await status(client, authorization="Bearer no") == 401
        assert await status(client, authorization="Bearer secret", host="lab.example") == 200
        assert 'id="token"' in (await client.get("/")).text

    async def without(client, _):
        assert await status(client, origin="http://localhost:1") == 200
        assert await status(client, origin="http://site.example") == 403
        assert await status(client, host="site.example:1") == 403

    run(with_token, token="secret")
    run(without)


def test_the_description_is_openapi_with_every_keyword_and_health_tells_of_a_missing_replica():
    async def scenario(client, _):
        api = json.loads((await client.get("/openapi.json")).text)
        OpenAPI.model_validate(api)
        names = {each["name"] for each in api["paths"]["/reconstruct"]["post"]["parameters"]}
        keys = Lab.__dataclass_fields__.keys() | ReconstructionConfig.__dataclass_fields__.keys()
        assert keys - names == {"model", "references", "mask", "stack", "triples", "recursive"}
        assert "<code>pixel_x0</code>" in (await client.get("/docs")).text
        assert (await client.get("/health")).status_code == 503

    run(scenario)
