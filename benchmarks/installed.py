"""Install the last commit as a stranger would, and use it. Too slow a check for the tests.

    python benchmarks/installed.py [A NEW FOLDER, to keep it all]

It needs Linux, whose `unshare` makes the wheel's environment read-only.
"""

import io
import json
import os
import resource
import signal
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TORCH = "torch==2.13.0"  # as in ./run
READ_ONLY = 'mount --bind -o ro "$0" "$0" && exec "$@"'
THERMAL = "demo/demo.npz", "--array", "image", "--pixel-x0", 24 / 256
COLD = "cold.npy", "--pixel-x0", 0.12, "--psf-x0", 0.1
INPUTS = """
import importlib.resources, sys
import numpy as np
import bec_ray
from bec_ray.imaging.camera import Camera
from bec_ray.scenes.cold_states import rotating_state
from bec_ray.scenes.cold import ColdScene

assert bec_ray.__file__.startswith(sys.prefix), bec_ray.__file__
assert importlib.resources.files("bec_ray").joinpath("py.typed").is_file()
np.save("cold.npy", ColdScene(rotating_state(np.random.default_rng(0), 5), Camera(0.12, 0.1)).image)
np.save("phases.npy", bec_ray.sine_gordon.sample(3.0, shots=64))
"""


def call(*command: object, **options: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    print(done.stderr, end="", flush=True)
    return done.stdout


def environment(folder: Path, *requirements: object) -> Path:
    call(sys.executable, "-m", "venv", folder)
    for requirement in requirements:
        call(folder / "bin" / "pip", "install", "--quiet", requirement)
    return folder


def build(scratch: Path, commit: str) -> Path:
    """The wheel, made from the sdist. Each must hold the committed files, and nothing else."""
    source, dist = scratch / "source", scratch / "dist"
    tree = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(tree)) as archive:
        committed = {member.name for member in archive if member.isfile()}
        archive.extractall(source, filter="data")
    tools = environment(scratch / "tools", "build")
    call(tools / "bin" / "python", "-m", "build", "--quiet", "--outdir", dist, source)
    (sdist,), (wheel,) = dist.glob("*.tar.gz"), dist.glob("*.whl")
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    assert held ^ committed == {"PKG-INFO"}, held ^ committed
    with zipfile.ZipFile(wheel) as zipped:
        held = {name for name in zipped.namelist() if ".dist-info/" not in name}
    package = {name for name in committed if name.startswith("bec_ray/")}
    assert held == package, held ^ package
    for file in (sdist, wheel):
        print(f"{file.name}: {file.stat().st_size / 1e6:.1f} MB, and no stray file", flush=True)
    return wheel


@dataclass(frozen=True)
class User:
    venv: Path
    work: Path
    home: Path
    read_only: bool = False

    def command(self, program: str, *arguments: object) -> list[str]:
        mount = "unshare", "--map-root-user", "--mount", "sh", "-c", READ_ONLY, self.venv
        words = *mount * self.read_only, self.venv / "bin" / program, *arguments
        return list(map(str, words))

    @property
    def options(self) -> dict[str, object]:
        kept = {key: os.environ[key] for key in ("PATH", "OMP_NUM_THREADS") if key in os.environ}
        return {"cwd": self.work, "env": kept | {"HOME": str(self.home)}}

    def run(self, *arguments: object) -> str:
        before = cpu_seconds()
        printed = call(*self.command("bec-ray", *arguments), **self.options)
        print(f"{cpu_seconds() - before:6.1f} CPU s  bec-ray", *arguments, flush=True)
        return printed

    def reconstruct(self, image: tuple[object, ...], method: str, verdict: str) -> None:
        printed = self.run(
            "reconstruct", *image, "--method", method, "--out", method, "--overwrite"
        )
        assert f"1 {verdict}" in printed, printed

    def try_everything(self) -> None:
        self.work.mkdir()
        self.home.mkdir()
        assert "certified" in self.run("demo", "--out", "demo")
        call(*self.command("python", "-c", INPUTS), **self.options)
        self.reconstruct(THERMAL, "wave", "certified")
        self.reconstruct(THERMAL, "networks", "estimated")
        self.reconstruct(COLD, "flow", "estimated")
        for model in ("single", "grouped"):
            imaging = "--pixel-um", 2, "--psf-um", 3
            assert "median latent" in self.run("encode", "phases.npy", *imaging, "--model", model)
        self.ask_the_endpoint()

    def ask_the_endpoint(self) -> None:
        command = self.command("bec-ray", "serve", "--port", 0, "--replicas", 1)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **self.options) as server:
            try:
                url = server.stdout.readline().split()[1].rstrip("/")
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                request = urllib.request.Request(
                    f"{url}/encode?pixel_um=2&psf_um=3",
                    (self.work / "phases.npy").read_bytes(),
                    {"Content-Type": "application/octet-stream"},
                )
                with direct.open(request, timeout=300) as answer:
                    assert len(json.load(answer)["latent"]) == 64
            finally:
                server.send_signal(signal.SIGTERM)
        print("              bec-ray serve answered", flush=True)


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def try_the_caches(user: User) -> None:
    def kernels() -> dict[Path, int]:
        return {file: file.stat().st_mtime_ns for file in user.home.glob(".cache/numba/*/*.nb?")}

    print("Again, with the kernels from the user's cache folder:")
    compiled = kernels()
    user.reconstruct(THERMAL, "wave", "certified")
    assert compiled and kernels() == compiled
    print("With a read-only home too:")
    replace(user, home=user.venv).reconstruct(THERMAL, "wave", "certified")


def check(scratch: Path) -> None:
    commit = call("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    ways = {"wheel": build(scratch, commit), "git": f"git+{ROOT.as_uri()}@{commit}"}
    for way, requirement in ways.items():
        print(f"From {requirement}{', read-only' * (way == 'wheel')}:", flush=True)
        venv = environment(scratch / way / "venv", TORCH, requirement)
        user = User(venv, scratch / way / "work", scratch / way / "home", read_only=way == "wheel")
        user.try_everything()
        if user.read_only:
            try_the_caches(user)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        check(Path(sys.argv[1] if sys.argv[1:] else temporary).resolve())
