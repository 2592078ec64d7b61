"""Absolute charges and the field at release, from foreign simulations of a gas after its flight.

    OMP_NUM_THREADS=1 python benchmarks/flight.py [rows model] --split test

foreign/flight.py gives the rows and the rule. "Charged" is the share of found vortices that get an
absolute charge, and "right" the share of the real ones among those that have it right. "Honest" is
the share of the fields given whose estimated fidelity is within 0.1. The fidelity and the CPU time
are medians. The part "model" compares the 2D flight with a 3D GPE.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
import torch
from foreign.flight import GOOD, ROWS, SPLITS, FlightScene, Row, Score, load, thick_gas
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize_scalar

import bec_ray
from bec_ray import gpe
from bec_ray.imaging.lab import Lab
from bec_ray.phase.flight.maps import Vortices
from bec_ray.phase.flight.method import FlightFit
from bec_ray.phase.flight.search import search
from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.phase.settings import ReconstructionConfig

HEADER = (
    f"{'':16}  images   clear  recall  precision  charged   right  fidelity  withheld  honest"
    "  seconds  limit"
)


def run(scene: FlightScene) -> bec_ray.Reconstruction:
    return bec_ray.reconstruct(scene.image, **scene.lab)


def limit(scene: FlightScene) -> float:
    """The fidelity of the fit that starts from the true vortices."""
    config = ReconstructionConfig.for_lab(Lab.of(None), **scene.lab)
    seen = Observation(scene.image.astype(float), config.camera(), None, config.experiment)
    try:
        maps, model, *_ = FlightFit(seen).start
    except UnexplainedError:
        return 0.0
    found = search(model, maps, Vortices(scene.places, scene.charges))
    return scene.fidelity(found.state.psi, model.axes)


def measure(scene: FlightScene) -> tuple[Score, float, float]:
    start = time.process_time()
    result = run(scene)
    seconds = time.process_time() - start
    return scene.score(result), seconds, limit(scene)


def pooled(scores: list[Score], *names: str) -> list[np.ndarray]:
    return [np.hstack([getattr(score, name) for score in scores]) for name in names]


def share(flags: np.ndarray) -> float:
    return flags.mean() if flags.size else np.nan


def report(name: str, scores: list[Score], seconds: list[float], limits: list[float]) -> None:
    seen, real, charged, right = pooled(scores, "seen", "real", "charged", "right")
    withheld, fidelity, estimate = pooled(scores, "withheld", "fidelity", "estimate")
    honest = share(abs(estimate - fidelity)[~withheld] <= 0.1)
    print(
        f"{name:16} {len(scores):7} {len(seen):7} {share(seen):7.3f} {share(real):10.3f}",
        f"{share(charged):8.3f} {share(right[real & charged]):7.3f} {np.median(fidelity):9.3f}",
        f"{share(withheld):9.2f} {honest:7.2f} {np.median(seconds):8.2f} {np.median(limits):6.3f}",
        flush=True,
    )


def calibration(scores: list[Score]) -> None:
    print("stated → observed (vortices), over all these rows")
    real, charged, right = pooled(scores, "real", "charged", "right")
    probability, confidence = pooled(scores, "probability", "confidence")
    for name, stated, observed in (
        ("probability", probability, real),
        ("confidence", confidence[real & charged], right[real & charged]),
    ):
        bins = np.digitize(stated, [0.5, 0.7, 0.8, 0.9, 0.98])
        cells = (
            f"{stated[held].mean():.3f} → {observed[held].mean():.3f} ({held.sum()})"
            for held in bins == np.unique(bins)[:, None]
        )
        print(f"{name:12}", *cells, sep="  ")


def rows(folder: Path, split: str, names: list[str], every: int) -> None:
    print(HEADER)
    everything = []
    for name in names:
        scores, *rest = zip(*map(measure, load(folder, split, name)[::every]), strict=True)
        report(name, scores, *rest)
        everything += scores
    print()
    calibration(everything)


def misfits(gas: dict, row: Row) -> list[float]:
    """The columns of `model`, for one 3D gas."""
    from foreign import release  # needs PyGPE, which stored rows do not

    omega, coupling = release.frequency(row.thick_hz), release.coupling(row.thick_hz)
    start = gpe.Field(torch.tensor(release.widened(gas["psi"], row.tof_ms)), release.STEP_UM)
    inside = release.widened(gas["envelope"], row.tof_ms) > release.WALL_SHARE * gas["full"]

    def rms(density: np.ndarray) -> float:
        seen = gaussian_filter(density - gas["density"], GOOD.blur_um / release.STEP_UM)
        return 100 * np.sqrt(np.mean(seen[inside] ** 2)) / gas["full"]

    def flat(factor: float, slow: bool) -> float:
        duration, g = row.tof_ms * release.MS, float(factor * coupling)
        return rms(gpe.fly(start, duration, coupling=g, axial=omega, slow=slow).density.numpy())

    columns = [gas["mu"] / omega]
    for slow in (False, True):
        best = minimize_scalar(flat, bounds=(0.1, 1.5), args=(slow,), options={"xatol": 0.01})
        columns += [flat(1, slow), best.x, best.fun]
    w = release.swelling(coupling * gas["full"] / omega)
    scale = np.sqrt(coupling / w)
    blend = release.flown(gas["psi"] * scale, gas["mu"], row.tof_ms, row.thick_hz, 1 - w**-4)
    return [*columns, 1 / w, rms(abs(blend / scale) ** 2)]


def model(folder: Path, split: str, every: int) -> None:
    print(
        "RMS difference of `gpe.fly` from a 3D gas after 6 ms, inside the wall and behind the good",
        "camera's blur, in % of the trap's column density. Each law is tried with g̃ = √(8π) a/l_z,",
        "and with its best multiple of g̃. The last columns are for `release.thickness` with the",
        "coupling g̃/w of a Gaussian gas, where nothing is fitted. Means over the gases.",
        f"{'':23}{'fast law':^24}{'slow law':^24}{'Gaussian':^16}",
        " ω_z/Hz  gases   μ/ħω_z" + "    at g̃  best/g̃     RMS" * 2 + "     1/w     RMS",
        sep="\n",
    )
    between, beyond = Row(2, thick_hz=320), Row(2, thick_hz=40)
    for row in ROWS["3d-fast"], between, ROWS["3d-slow"], beyond:
        gases = [thick_gas(folder, split, row, number) for number in range(0, row.images, every)]
        means = np.mean([misfits(gas, row) for gas in gases], axis=0)
        print(f"{row.thick_hz:7} {len(gases):6} ", *(f"{mean:7.2f}" for mean in means), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "parts", nargs="*", choices=("rows", "model"), help="rows, if none is given"
    )
    parser.add_argument("--split", choices=SPLITS, default="validation")
    parser.add_argument("--scenes", type=Path, default="out/flight", help="keeps the splits")
    parser.add_argument("--rows", help="a regular expression, such as ^disk; it may name any row")
    parser.add_argument("--every", type=int, default=1, help="take every n-th image of a row")
    given = parser.parse_args()
    chosen = (
        [row for row in ROWS if re.search(given.rows, row)] if given.rows else SPLITS[given.split]
    )
    if not chosen:
        parser.error(f"--rows matches none of {', '.join(ROWS)}")
    if "rows" in (given.parts or ["rows"]):
        rows(given.scenes, given.split, chosen, given.every)
    if "model" in given.parts:
        model(given.scenes, given.split, given.every)
