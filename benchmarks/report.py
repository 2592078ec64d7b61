"""The report of a run: its numbers on a foreign simulation of a decay, and its speed.

    OMP_NUM_THREADS=1 python benchmarks/report.py [decay speed] --split test

foreign/decay.py gives the gases and the truth. "Covered" counts the hold times at which the 80%
interval holds the true mean of the same shots. The part "speed" copies a few results 5000 times.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from foreign.decay import HOLDS_MS, SPLITS, simulate
from playwright.sync_api import sync_playwright

import bec_ray
from bec_ray import pgpe, turbulence

SHOTS = 5000
COMPARED = "clustered", "dipoles", "sign_correlation", "dipole_moment", "vortex_energy"


def reconstructed(folder: Path, split: str, gases: int | None, processes: int) -> Path:
    """Finished shots are kept, so delete the folder of results after a change to a method."""
    lab, out = simulate(folder, split), folder / f"results-{gases or 'all'}"
    shots = sorted((folder / "shots").iterdir())[: gases and gases * len(HOLDS_MS)]
    bec_ray.reconstruct_files(shots, out, pictures=False, processes=processes, **lab)
    return out


def decay(results: Path) -> None:
    gases = range(len(list(results.glob("*.npz"))) // len(HOLDS_MS))
    truths = [dict(np.load(results.parent / "truth" / f"{number}.npz")) for number in gases]
    counts, made = (
        np.array([each["vortices"] for each in truths]),
        bec_ray.report(results, "hold_ms"),
    )
    lines, true = made.table.to_pylist(), counts.mean(axis=0)
    print("hold_ms  shots    true  listed  corrected  80% interval   error")
    for line, mean in zip(lines, true, strict=True):
        row = "{hold_ms:7} {shots:6} {0:7.2f} {listed:7.2f} {vortices:10.2f} {vortices_low:6.2f}"
        row += " {vortices_high:6.2f} {1:+7.1%}"
        print(row.format(mean, line["vortices"] / mean - 1, **line))
    fields = (
        bec_ray.reconstruct(bec_ray.Shot(psi, variables={"hold_ms": hold}), pixel_um=0.4, tof_ms=0)
        for truth in truths
        for hold, psi in zip(HOLDS_MS, truth["psi"], strict=True)
    )
    exact = bec_ray.report(fields, "hold_ms").table
    print("\nstatistic         covered  RMS error  mean width")
    for name, values in {"vortices": true, **{n: exact[n].to_numpy() for n in COMPARED}}.items():
        value, low, high = (made.table[name + end].to_numpy() for end in ("", "_low", "_high"))
        covered, error = ((low <= values) & (values <= high)).sum(), value - values
        print(f"{name:17} {covered:7} {np.mean(error**2) ** 0.5:10.3f} {np.mean(high - low):11.3f}")
    ideal = turbulence.fit_decay(np.tile(HOLDS_MS, len(counts)), counts.ravel())
    print(f"\nhalf-life: {made.decay and made.decay.half_life}, true {ideal.half_life.value:.1f}")


def timed(name: str, samples: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "results")).mkdir()
        for number in range(SHOTS):
            # Links keep the disk free, and each is read as a result of its own.
            (folder / f"{number}.npz").symlink_to(samples[number % len(samples)].absolute())
        command = [sys.executable, "-m", "bec_ray", "report", folder, "--out", scratch]
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        after, page = resource.getrusage(resource.RUSAGE_CHILDREN), Path(scratch, "report.html")
        seconds, size = sum(after[:2]) - sum(before[:2]), page.stat().st_size / 1e6
        wall = time.perf_counter() - start
        print(f"{name}: {wall:.1f} s, with {seconds:.1f} s of CPU, for a page of {size:.0f} MB")
        with sync_playwright() as playwright:
            program, offline = shutil.which("chromium"), ["--host-resolver-rules=MAP * ~NOTFOUND"]
            tab = playwright.chromium.launch(executable_path=program, args=offline).new_page()
            for action, call, target in (
                ("load", tab.goto, page.as_uri()),
                ("turn a page", tab.click, "#forward"),
                ("open a shot", tab.click, "#sheet button"),
            ):
                start = time.perf_counter()
                call(target)
                print(f"  {action}: {time.perf_counter() - start:.2f} s")


def speed(results: Path) -> None:
    timed("80² pixels after a flight", sorted(results.glob("*.npz")))
    start = pgpe.perturbed_state(energy=11, c_nl=200, e_cut=20)
    with tempfile.TemporaryDirectory() as scratch:
        for hold, psi in enumerate(
            pgpe.render(pgpe.sample_trajectories(start, range(5, 15), c_nl=200))
        ):
            shot = bec_ray.Shot(psi, variables={"hold_ms": hold})
            bec_ray.reconstruct(shot, pixel_x0=24 / 256).save(Path(scratch, f"{hold}.npz"))
        timed("256² pixels with 50 vortices", sorted(Path(scratch).iterdir()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", choices=("decay", "speed"), help="by default, both")
    parser.add_argument("--split", choices=SPLITS, default="validation")
    parser.add_argument("--scenes", type=Path, default="out/decay", help="keeps the splits")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--gases", type=int, help="take only the first so many")
    given = parser.parse_args()
    done = reconstructed(given.scenes / given.split, given.split, given.gases, given.processes)
    for part in (decay, speed):
        if part.__name__ in (given.parts or [part.__name__]):
            part(done)
