"""The endpoint's added latency, gain from batching, memory under mixed requests, and autoscaling.

    python benchmarks/endpoint.py [latency] [batching] [soak] [scaling]

Server and clients share the machine, which should otherwise be idle. All inputs are simulated.
"""

import asyncio
import io
import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

import bec_ray
from bec_ray import pgpe, sine_gordon
from bec_ray.core.machine import reuse_memory
from bec_ray.latent.arrays import read_phase_file

CLIENTS = 32
ENCODE, INFER = (f"/{name}?pixel_um=2&psf_um=3" for name in ("encode", "infer"))
FRINGES = "/fringes?pixel_um=2"
PHASES = sine_gordon.sample(q=3.0, shots=100)
PICTURE = sine_gordon.render_fringes(PHASES[0], pixel_um=2.0)


def npy(array: np.ndarray) -> bytes:
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def cloud(energy: float, c_nl: float, e_cut: int, size: int, pixel_x0: float) -> bytes:
    start = pgpe.perturbed_state(energy=energy, c_nl=c_nl, e_cut=e_cut)
    modes = pgpe.sample_trajectories(start, [5], c_nl=c_nl)[0]
    return npy(abs(pgpe.render(modes, (size, size), pixel_x0)) ** 2)


class Server(psutil.Popen):
    port: int

    def family(self) -> list[psutil.Process]:
        return [psutil.Process(self.pid), *self.children(recursive=True)]

    def total(self, measure: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in self.family():
            with suppress(psutil.Error, OSError):
                total += measure(process)
        return total


@contextmanager
def serving(*flags: str) -> Iterator[Server]:
    command = [sys.executable, "-m", "bec_ray", "serve", "--port", "0", "--replicas", "1", *flags]
    with Server(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stdout if line.startswith("Serving"))
            server.port = int(line.split()[1].rpartition(":")[2])
            yield server
        finally:
            server.terminate()


class Client:
    """HTTP over one kept connection. A full library would take more time than the server does."""

    async def connect(self, server: Server) -> Client:
        address = "127.0.0.1", server.port
        self.reader, self.writer = await asyncio.open_connection(*address, limit=2**23)
        return self

    async def post(self, target: str, body: bytes) -> tuple[int, bytes]:
        head = f"POST {target} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n"
        self.writer.write(head.encode() + body)
        answer = await self.reader.readuntil(b"\r\n\r\n")
        await self.reader.readexactly(int(re.findall(rb"content-length: (\d+)", answer)[0]))
        return int(answer[9:12]), answer


async def latency(server: Server) -> None:
    """Each request is paired with a direct call that reads the same bytes, on one thread."""

    def read(body: bytes) -> np.ndarray:
        return bec_ray.read_image(io.BytesIO(body))

    def phases(body: bytes) -> np.ndarray:
        return read_phase_file(io.BytesIO(body)).phase

    image, pixel = cloud(23, pgpe.PAPER_C_NL, 38, 256, 24 / 256), 24 / 256
    cases: list[tuple[str, bytes, int, Callable[[bytes], object]]] = [
        (ENCODE, npy(PHASES), 200, lambda body: bec_ray.encode(phases(body), 2.0, 3.0)),
        (FRINGES, npy(PICTURE), 200, lambda body: sine_gordon.fit_fringes(read(body), 2.0)),
        (INFER, npy(PHASES), 15, lambda body: bec_ray.infer(phases(body), 2.0, 3.0)),
        (
            f"/reconstruct?pixel_x0={pixel}", image, 30,
            lambda body: bec_ray.reconstruct(read(body), pixel_x0=pixel),
        ),
    ]  # fmt: skip
    client = await Client().connect(server)
    print("Medians in ms. `outside` is a request's time less that in the library, by the server.")
    print("route         answer   direct  over HTTP   added  outside")
    for target, body, repeats, call in cases:
        for form in ("json", "npz"):
            rows = []
            for _ in range(repeats + 2):
                start = time.perf_counter()
                call(body)
                middle = time.perf_counter()
                status, head = await client.post(f"{target}&format={form}", body)
                direct, served = 1e3 * (middle - start), 1e3 * (time.perf_counter() - middle)
                assert status == 200
                inside = float(re.findall(rb"dur=([\d.]+)", head)[0])
                rows.append((direct, served, served - direct, served - inside))
            medians = "".join(f"{value:9.1f}" for value in np.median(rows[2:], axis=0))
            print(f"{target.partition('?')[0]:13} {form:6}{medians}", flush=True)


async def throughput(server: Server, body: bytes, requests: int) -> tuple[float, float]:
    """Requests a second, and the server's milliseconds of CPU for each."""

    async def ask(client: Client, count: int) -> None:
        for _ in range(count):
            assert (await client.post(ENCODE, body))[0] == 200

    def cpu() -> float:
        return server.total(lambda process: sum(process.cpu_times()[:2]))

    clients = [await Client().connect(server) for _ in range(CLIENTS)]
    await asyncio.gather(*(ask(client, 5) for client in clients))
    used, start, each = cpu(), time.perf_counter(), requests // CLIENTS
    await asyncio.gather(*(ask(client, each) for client in clients))
    rate = each * CLIENTS / (time.perf_counter() - start)
    return rate, 1e3 * (cpu() - used) / (each * CLIENTS)


async def batching(batched: Server) -> None:
    bodies = {
        "1 shot as JSON": json.dumps(PHASES[:1].tolist()).encode(),
        "1 shot as .npy": npy(PHASES[:1]),
        "100 shots as .npy": npy(PHASES),
    }
    print(f"Under {CLIENTS} clients: requests a second, and (the server's ms of CPU for each).")
    with serving("--batch-size", "1") as unbatched:
        for name, body in bodies.items():
            pairs = ((batched, 3200), (unbatched, 800))
            runs = [[await throughput(s, body, count) for s, count in pairs] for _ in range(3)]
            (fast, cheap), (slow, dear) = np.median(runs, axis=0)
            print(
                f"{name:18} batched {fast:5.0f} ({cheap:.2f}), unbatched {slow:4.0f} ({dear:.2f}): "
                f"{fast / slow:.1f} times",
                flush=True,
            )


async def soak(server: Server, requests: int = 20_000, parts: int = 8) -> None:
    rng, small = np.random.default_rng(0), cloud(11, 200, 20, 128, 0.125)
    good = {
        (ENCODE, npy(PHASES[:4])): 40,
        (f"{ENCODE}&format=npz", npy(PHASES)): 14,
        (ENCODE, json.dumps(PHASES[:2].tolist()).encode()): 20,
        (FRINGES, npy(PICTURE)): 20,
        (f"{FRINGES}&format=npz", npy(PICTURE)): 3,
        (f"{FRINGES}&format=png", npy(PICTURE)): 0.2,
        ("/reconstruct?pixel_x0=0.125", small): 1.5,
        ("/reconstruct?pixel_x0=0.125&format=npz", small): 0.8,
        ("/reconstruct?pixel_x0=0.125&format=png", small): 0.2,
        (INFER, npy(PHASES[:30])): 0.3,
    }
    kinds, shares = list(good), np.array(list(good.values())) / 100

    def draw(number: int) -> tuple[str, bytes]:
        if number % 10:
            return kinds[rng.choice(len(kinds), p=shares)]
        target, body = kinds[rng.integers(len(kinds))]
        return [
            (target, body[: rng.integers(len(body) - 1)]),
            (target, rng.bytes(500)),
            (target, body[:12] + rng.bytes(4) + body[16:]),
            (target, npy(np.array([{}]))),
            (target, npy(np.ones((2, 2, 2, 2, 2)))),
            (target, b'{"a": [[1], []]}'),
            (target, bytes(2_000_000)),
            (f"{target}&pixel_um={rng.choice(['-1', 'nan', 'inf', 'x'])}", body),
            (f"{target}&key{number}=1", body),
            (f"/route{number}", body),
        ][rng.integers(10)]

    async def ask(client: Client, numbers: Iterator[int]) -> None:
        for number in numbers:
            status = (await client.post(*draw(number)))[0]
            statuses["good" if number % 10 else "bad", status] += 1

    clients = [await Client().connect(server) for _ in range(8)]
    statuses: Counter[tuple[str, int]] = Counter()
    for kind in kinds:  # each loads what it needs on its first use
        await clients[0].post(*kind)
    print("requests  private memory in MB, and the processes that have gained most")
    first: dict[psutil.Process, float] = {}
    for part in range(parts + 1):  # the first warms up, and is not counted
        numbers = iter(range(part * requests // parts, (part + 1) * requests // parts))
        await asyncio.gather(*(ask(client, numbers) for client in clients))
        sizes = {p: p.memory_full_info().uss / 1e6 for p in server.family()}
        first = first or sizes
        gains = Counter({p: size - first.get(p, 0) for p, size in sizes.items()})
        shown = ", ".join(f"{p.name()[-24:]} {gain:+.1f}" for p, gain in gains.most_common(5))
        print(f"{part * requests // parts:8} {sum(sizes.values()):8.1f}   {shown}", flush=True)
        if not part:
            statuses.clear()
    print(dict(sorted(statuses.items())))


async def scaling(_: Server) -> None:
    body, start = cloud(11, 200, 20, 128, 0.125), time.perf_counter()

    def replicas() -> int:
        with build_opener(ProxyHandler({})).open(
            f"http://127.0.0.1:{server.port}/health"
        ) as answer:
            return json.load(answer)["replicas"]["reconstruct"]

    async def ask(client: Client) -> None:
        while await asyncio.to_thread(replicas) < 2:
            assert time.perf_counter() - start < 180, "it did not grow"
            assert (await client.post("/reconstruct?pixel_x0=0.125&format=png", body))[0] == 200

    with serving("--replicas", "2") as server:
        assert replicas() == 1
        clients, start = [await Client().connect(server) for _ in range(6)], time.perf_counter()
        await asyncio.gather(*map(ask, clients))
        print(
            f"Under 6 clients, a second replica was warm after {time.perf_counter() - start:.0f} s."
        )


if __name__ == "__main__":
    import torch

    torch.set_num_threads(1)
    reuse_memory()  # as the server does
    with threadpool_limits(1), serving("--max-body-mb", "1") as running:
        for benchmark in (latency, batching, soak, scaling):
            if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
                asyncio.run(benchmark(running))
