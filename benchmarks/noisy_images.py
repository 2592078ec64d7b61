"""Accuracy through noise and blur on the test set, beside the limit and the networks.

    bec-ray simulate --config jobs/configs/phase/test.toml --out data/test
    python benchmarks/noisy_images.py data/test

The limit is the likeliest field near the truth, given the true centre, cutoff and noise. Scores
are those of `bec-ray evaluate`: an undetermined image finds no vortex and has fidelity 0.
"""

import argparse

import numpy as np
from tables import judged, print_calibration

from bec_ray import pgpe
from bec_ray.core.vortices import find_vortices
from bec_ray.evaluation.benchmark import Trial
from bec_ray.imaging.exposure import Exposure
from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.expansion import expand
from bec_ray.phase.wave.likelihood import polish, relax
from bec_ray.phase.wave.noise import measure_noise
from bec_ray.scenes.scores import VortexCounts, fidelity
from bec_ray.scenes.thermal import SHAPE, ThermalScene, central_density

GAUSSIAN = (0.01, 0), (0.03, 0), (0.06, 0), (0.1, 0), (0.03, 0.1), (0.01, 0.2)
ROWS = {f"{noise:.0%}, blur {blur}": (Exposure(read_noise=noise), blur) for noise, blur in GAUSSIAN}
ROWS |= {f"{atoms:,} atoms": (Exposure(atoms=atoms), 0) for atoms in (150_000, 15_000)}


def limit(scene: ThermalScene) -> np.ndarray:
    modes, middle = scene.snapshot.modes.astype(complex), (SHAPE[0] - 1) / 2
    camera, order = scene.camera, 2 * len(modes) - 2
    expansion = expand(scene.image, None, camera, (middle, middle), order)
    noise = measure_noise(expansion, None)
    occupation = pgpe.top_occupation(modes[None], atoms=1)
    cloud = ExpandedCloud(expansion, noise.mean, np.inf, occupation)
    if scene.exposure.atoms:  # the search weighs each pixel by its own noise
        modes = relax(cloud, modes, noise.profile(expansion, None)).modes
    return pgpe.render(polish(cloud, modes, 5 if scene.exposure.atoms else 400).modes)


def cell(scores: list[tuple[float, VortexCounts]]) -> str:
    """The median fidelity, then recall, precision and colouring."""
    counts = sum((pair[1] for pair in scores), VortexCounts())
    figures = ", ".join(f"{v:.2f}" for v in (counts.recall, counts.precision, counts.colouring))
    return f"{np.median([pair[0] for pair in scores]):.3f}, {figures}".replace("nan", "–")


def row(scenes: list[ThermalScene], method: str, given: list[np.ndarray]) -> str:
    if method == "limit":
        fields = [(scene, limit(scene)) for scene in scenes]
        return "limit " + cell([(fidelity(f, s.psi), s.count(find_vortices(f))) for s, f in fields])
    trials = [Trial.of(scene, **scene.camera.to_dict(), method=method) for scene in scenes]
    given += [judged(trials)] * (method == "auto")
    undetermined = sum(trial.result.verdict == "undetermined" for trial in trials)
    scores, seconds = cell([(t.fidelity, t.counts) for t in trials]), [t.seconds for t in trials]
    return f"{method} {scores} ({undetermined} undetermined, {np.median(seconds):.1f} s)"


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
            cases = [ThermalScene(s, rho_0, exposure, blur, exposure.atoms is None) for s in chosen]
            cells = [row(cases, method, given) for method in options.method]
            print(f"E {energy:g}", name, *cells, sep=" | ", flush=True)
    print_calibration(np.hstack(given), (0.8, 0.9, 0.95, 0.99))


if __name__ == "__main__":
    main()
