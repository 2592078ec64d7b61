"""Every feature through Python, the command line and HTTP, beside a baseline, with peak memory.

    OMP_NUM_THREADS=1 python benchmarks/interfaces.py [start] [each] [run] [training] [folder]

Any other argument is a pattern for the rows of `each`, such as "lattice|infer".

`each` and `run` give CPU time, summed over processes. The others go by the clock, so they need an
idle machine. It reads /proc, so it needs Linux.
"""

import asyncio
import json
import multiprocessing
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil

import bec_ray
from bec_ray.core.machine import cpu_count, reuse_memory

COMMAND = [sys.executable, "-m", "bec_ray"]
FOLDER_IMAGES, DISTINCT_IMAGES = 1000, 100
RUN_SHOTS = 10, 300
Clock = Callable[[], float]


def ended_cpu() -> float:
    """The CPU seconds of the processes that this one started, and that have ended."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def own_cpu() -> float:
    return time.process_time() + ended_cpu()


def cpu_of(process: psutil.Process) -> float:
    """With its ended children's. Linux's clock of a process is finer than psutil's ticks."""
    return time.clock_gettime(~process.pid << 3 | 2) + sum(process.cpu_times()[2:4])


def seconds(
    work: Callable[[], object], budget: float = 1.0, clock: Clock = time.perf_counter
) -> float:
    """The median of up to 15 runs within `budget`. The first only warms up, unless it is long."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < 16) or times[0] == sum(times) < 8:
        start = clock()
        work()
        times.append(clock() - start)
    return statistics.median(times[1:] or times)


def peak_mb(pid: int | str) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1e3


def added_mb(work: Callable[[], object]) -> float:
    """How far a call raises this process's resident memory."""
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_mb("self")
    work()
    return peak_mb("self") - before


def command(*arguments: object, clock: Clock = time.perf_counter) -> str:
    """Its seconds, and the sum of its processes' peaks, which counts shared libraries in each."""
    peaks: dict[int, float] = {}

    def run() -> None:
        peaks.clear()
        with tempfile.TemporaryDirectory() as out:
            line = [*COMMAND, *map(str, arguments), "--out", f"{out}/out"]
            with psutil.Popen(line, stdout=subprocess.DEVNULL) as process:
                started = time.perf_counter()
                while process.poll() is None:
                    with suppress(psutil.Error, OSError, IndexError):
                        for each in (process, *process.children(recursive=True)):
                            peaks[each.pid] = peak_mb(each.pid)
                    with suppress(psutil.TimeoutExpired):
                        process.wait(0.1 + (time.perf_counter() - started) / 50)
            assert process.returncode == 0, line

    before = clock()
    run()
    return f"{clock() - before:.3g} ({sum(peaks.values()):.0f})"


def start(_: Path) -> None:
    def python(*arguments: str) -> float:
        line = [sys.executable, *arguments]
        return seconds(partial(subprocess.run, line, check=True, stdout=subprocess.DEVNULL))

    light = "import bec_ray, sys; assert not {'torch', 'ray'} & sys.modules.keys()"
    print(f"Python alone: {python('-c', 'pass'):.3f} s")
    print(f"import bec_ray, without torch or Ray: {python('-c', light):.3f} s")
    print(f"bec-ray --help: {python(*COMMAND[1:], '--help'):.3f} s")


def each(scratch: Path, pattern: str = "") -> None:
    from endpoint import Client, npy, serving
    from features import features

    def post(target: str, body: bytes) -> None:
        assert loop.run(client.post(target, body))[0] == 200

    rows, requests = [], []
    for feature in features():
        if not re.search(pattern, name := f"`{feature.command}`, {feature.size}"):
            continue
        own = seconds(feature.python, clock=own_cpu)
        peer = seconds(feature.baseline_work, clock=own_cpu) * feature.baseline_scale
        flags = [
            f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
            for key, value in feature.keywords.items()
        ]
        body = None if feature.data is None else npy(feature.data)
        if body:
            flags.append(file := scratch / "input.npy")
            file.write_bytes(body)
        python = f"{own:.3g} (+{added_mb(feature.python):.0f})"
        beside = f"{feature.baseline}: {peer:.3g}", f"{peer / own:.2g}"
        rows.append([name, python, command(feature.command, *flags, clock=ended_cpu), "", *beside])
        print(*rows[-1], file=sys.stderr)
        requests.append(body and (f"/{feature.command}?{urlencode(feature.keywords)}", body))
    with serving() as server, asyncio.Runner() as loop:
        for cells, request in zip(rows, requests, strict=True):
            if request:
                client = loop.run(Client().connect(server))
                served = partial(server.total, cpu_of)
                cells[3] = f"{seconds(partial(post, *request), clock=served):.3g}"
        peak = server.total(lambda process: peak_mb(process.pid))
    print("| CPU seconds (peak MB) | Python | Command | HTTP | Baseline | Baseline ÷ Python |")
    print(*(f"| {' | '.join(cells)} |" for cells in rows), sep="\n")
    print(f"The server's processes peaked at {peak:.0f} MB in all.")


def run(scratch: Path) -> None:
    """From a folder of shots to its report, and then the report alone."""
    from endpoint import serving
    from features import thermal_cases

    images, pixel_x0 = [case.image for case in thermal_cases(21, 35, 10)], 24 / 256
    print("| CPU seconds | Python | Command | HTTP |")
    with serving("--replicas", str(cpu_count())) as server:
        url, ask = f"http://127.0.0.1:{server.port}/runs", build_opener(ProxyHandler({})).open

        def by_command(*line: object) -> None:
            subprocess.run([*COMMAND, *map(str, line)], check=True, stdout=subprocess.DEVNULL)

        def over_http(name: str) -> None:
            *_, last = ask(f"{url}/{name}/reconstruct?pixel_x0={pixel_x0}", b"")
            assert json.loads(last)["status"] == 200
            ask(f"{url}/{name}/report.html").read()

        def clock(work: Callable[..., object], *arguments: object, **keywords: object) -> float:
            start = own_cpu()
            work(*arguments, **keywords)
            return own_cpu() - start

        for count in RUN_SHOTS:
            (shots := scratch / f"run-{count}" / "shots").mkdir(parents=True)
            for number in range(count):
                np.save(shots / f"hold_{number % 5}ms_{number}.npy", images[number % len(images)])
            own, out = shots.with_name("python"), shots.with_name("command")
            keys = {"pixel_x0": pixel_x0, "pictures": False, "processes": None}
            fits = [
                clock(bec_ray.reconstruct_files, shots, own, **keys),
                clock(
                    by_command, "reconstruct", shots, f"--out={out}", f"--pixel-x0={pixel_x0}",
                    "--no-pictures",
                ),
            ]  # fmt: skip
            reports = [
                clock(lambda own: bec_ray.report(own, processes=None).html(), own),
                clock(by_command, "report", out, f"--out={out}-report"),
            ]
            start = server.total(cpu_of)
            archive = Path(shutil.make_archive(str(shots), "tar", shots)).read_bytes()
            over_http(name := json.load(ask(url, archive))["run"])
            middle = server.total(cpu_of)
            whole = [*np.add(fits, reports), middle - start]
            over_http(name)
            reports.append(server.total(cpu_of) - middle)
            for label, times in ("from the shots", whole), ("from their results", reports):
                cells = " | ".join(f"{each:.3g}" for each in times)
                print(f"| A report of {count}, {label} | {cells} |", flush=True)


def training(scratch: Path) -> None:
    np.save(file := scratch / "phases.npy", bec_ray.sine_gordon.sample(3, shots=8000, seed=9))
    train = "train", "vae", file, "--pixel-um=2", "--psf-um=3"
    for steps in 20, 1000:
        plain, on_ray = (
            command(*train, f"--steps={steps}", flag) for flag in ("--no-ray", "--workers=1")
        )
        print(f"train vae, {steps} steps: {plain} in a plain loop, and {on_ray} on Ray Train")


def kernel(pictures: bool, image: np.ndarray) -> None:
    result = bec_ray.reconstruct(image, pixel_x0=24 / 256)
    if pictures:
        result.png("shot")


def folder(scratch: Path) -> None:
    """The kernels are the Python calls alone, in warm processes, with no file read or written."""
    from features import thermal_cases

    images = [case.image for case in thermal_cases(23, 38, DISTINCT_IMAGES)]
    (shots := scratch / "shots").mkdir()
    for number in range(FOLDER_IMAGES):
        np.save(shots / f"{number}.npy", images[number % DISTINCT_IMAGES])
    spawn = multiprocessing.get_context("spawn")
    for pictures in False, True:
        with ProcessPoolExecutor(cpu_count(), spawn, reuse_memory) as pool:
            work = partial(pool.map, partial(kernel, pictures), chunksize=2)
            list(work(images[: 8 * cpu_count()]))
            bare = seconds(lambda work=work: list(work(2 * images)), 0)
            bare *= FOLDER_IMAGES / (2 * DISTINCT_IMAGES)
        flag = "--pictures" if pictures else "--no-pictures"
        whole = command("reconstruct", shots, f"--pixel-x0={24 / 256}", flag)
        share = bare / float(whole.split()[0])
        print(f"{FOLDER_IMAGES} images, {flag}: {whole}; the kernels take {bare:.1f}: {share:.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        parts = {part.__name__: part for part in (start, each, run, training, folder)}
        parts["each"] = partial(each, pattern="|".join(set(sys.argv[1:]) - parts.keys()))
        for name, part in parts.items():
            if name in (sys.argv[1:] or parts):
                part(Path(place))
