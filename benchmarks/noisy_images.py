"""Accuracy through noise and blur on the test set, beside the limit and the networks.

    bec-ray simulate --config jobs/configs/phase/test.toml --out data/test
    python benchmarks/noisy_images.py data/test

The limit is the likeliest field near the truth, given the true centre, cutoff and noise. Scores
are those of `bec-ray evaluate`: an undetermined image finds no vortex and has fidelity 0.
"""

import argparse
import time

import numpy as np

import bec_ray
from bec_ray import pgpe
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.exposure import Exposure
from bec_ray.phase.benchmark import PIXEL_X0, SHAPE, Case, central_density
from bec_ray.phase.scores import VortexCounts, fidelity, match_vortices
from bec_ray.phase.vortices import find_vortices
from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.expansion import expand
from bec_ray.phase.wave.noise import measure_noise
from bec_ray.phase.wave.trials import polish, relax

GAUSSIAN = (0.01, 0), (0.03, 0), (0.06, 0), (0.1, 0), (0.03, 0.1), (0.01, 0.2)
ROWS = {f"{noise:.0%}, blur {blur}": (Exposure(read_noise=noise), blur) for noise, blur in GAUSSIAN}
ROWS |= {f"{atoms:,} atoms": (Exposure(atoms=atoms), 0) for atoms in (150_000, 15_000)}


def limit(case: Case) -> np.ndarray:
    modes, middle = case.snapshot.modes.astype(complex), (SHAPE[0] - 1) / 2
    camera, order = Camera(PIXEL_X0, case.psf_x0), 2 * len(modes) - 2
    expansion = expand(case.image, None, camera, (middle, middle), order)
    noise = measure_noise(expansion, None)
    occupation = pgpe.top_occupation(modes[None], atoms=1)
    cloud = ExpandedCloud(expansion, noise.mean, np.inf, occupation)
    if case.exposure.atoms:  # the search weighs each pixel by its own noise
        modes = relax(cloud, modes, noise.profile(expansion, None)).modes
    return pgpe.render(polish(cloud, modes, 5 if case.exposure.atoms else 400).modes)


def charges(case: Case, result: bec_ray.Reconstruction) -> np.ndarray:
    """The confidence in each charge that is given at a true vortex, and whether it is right."""
    truth = find_vortices(case.psi)
    mine, theirs = match_vortices(result.vortices, truth)
    product = result.vortices["charge"].to_numpy()[mine] * truth["charge"].to_numpy()[theirs]
    right = product * (np.sign(product.sum()) or 1) > 0
    return np.array([result.vortices["confidence"].to_numpy()[mine], right])[:, product != 0]


def summary(scores: list[tuple[float, VortexCounts]]) -> str:
    counts = sum((pair[1] for pair in scores), VortexCounts())
    figures = counts.recall, counts.precision, counts.colouring
    median = np.median([pair[0] for pair in scores])
    return f"{median:.3f}, " + ", ".join(f"{value:.2f}" for value in figures).replace("nan", "–")


def row(cases: list[Case], method: str, given: list[np.ndarray]) -> str:
    """Fidelity, recall, precision and colouring; the undetermined images; the median CPU time."""
    scores, seconds, undetermined = [], [], 0
    for case in cases:
        image, start = case.image, time.process_time()
        if method == "limit":
            psi = limit(case)
            vortices = find_vortices(psi)
        else:
            result = bec_ray.reconstruct(
                image, pixel_x0=PIXEL_X0, psf_x0=case.psf_x0, method=method
            )
            psi, vortices = result.psi, result.vortices
            undetermined += result.verdict == "undetermined"
        seconds.append(time.process_time() - start)
        scores.append((fidelity(psi, case.psi), case.count(vortices)))
        if method == "auto":
            given.append(charges(case, result))
    return f"{method} {summary(scores)} ({undetermined} undetermined, {np.median(seconds):.1f} s)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--energy", type=float, nargs="+", default=[23, 15, 17, 32])
    parser.add_argument("--images", type=int, nargs="+", default=[16, 4], help="the last repeats")
    parser.add_argument("--method", nargs="+", default=["limit", "auto", "networks"])
    parser.add_argument("--rows", type=int, nargs="+", default=range(len(ROWS)), help="from 0")
    options = parser.parse_args()
    snapshots, given = pgpe.read_snapshots(options.dataset), [np.empty((2, 0))]
    for place, energy in enumerate(options.energy):
        ensemble = [snapshot for snapshot in snapshots if snapshot.energy == energy]
        rho_0 = central_density(np.stack([snapshot.modes for snapshot in ensemble]))
        count = options.images[min(place, len(options.images) - 1)]
        chosen = ensemble[:: len(ensemble) // count][:count]
        for name, (exposure, blur) in (list(ROWS.items())[i] for i in options.rows):
            cases = [Case(s, rho_0, exposure, blur, exposure.atoms is None) for s in chosen]
            cells = [row(cases, method, given) for method in options.method]
            print(f"E {energy:g}", name, *cells, sep=" | ", flush=True)
    stated, right = np.concatenate(given, axis=1)
    for low, high in ((0.8, 2), (0.8, 0.9), (0.9, 0.95), (0.95, 0.99), (0.99, 2)):
        if (these := (stated >= low) & (stated < high)).any():
            rates = f"stated {stated[these].mean():.3f}, right {right[these].mean():.3f}"
            print(f"{these.sum()} charges of confidence {low} to {min(high, 1)}: {rates}")


if __name__ == "__main__":
    main()
