"""The flow fit on simulated cold clouds, from seeds that neither trained nor calibrated it.

    OMP_NUM_THREADS=1 python benchmarks/flow.py [lattices symmetric moving six places outside empty]

Times are CPU time. A charge is judged relative to the others, by `relative_hits`.
"""

import sys
import time
from functools import cache
from typing import get_args

import flow_peer
import numpy as np
from flow_states import (
    CALIBRATION,
    DAMPINGS,
    TEST,
    cases,
    lattices,
    moving,
    six,
    six_in_modes,
    symmetric,
)
from tables import judged, pooled, print_calibration

from bec_ray.core.experiment import Experiment
from bec_ray.evaluation.benchmark import Trial
from bec_ray.imaging.camera import Camera
from bec_ray.phase.flow.fit import FlowFit
from bec_ray.phase.observation import IN_ROUND_TRAP, Observation
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.cold_states import Imprint, moving_state
from bec_ray.scenes.scores import VortexCounts

CLEAN = (24 / 256, 0, 0)  # pixel and blur in oscillator lengths, and noise
NOISY = ((0.1, 0, 0.1), (0.15, 0.2, 0.03), (0.15, 0.15, 0.05), (0.15, 0.15, 0.2))
rotating, mixed = cache(lambda: lattices(TEST, 16)), cache(lambda: moving(TEST, 80))


TRIALS: list[Trial] = []


def run(
    case: ColdScene, image: np.ndarray | None = None, pixel: float = 1, trapped: bool = True
) -> Trial:
    image = case.image if image is None else image
    camera = Camera(pixel * case.camera.pixel_x0, pixel * case.camera.psf_x0)
    start = time.process_time()
    result = FlowFit(
        Observation(image, camera, None, IN_ROUND_TRAP if trapped else Experiment())
    ).result
    TRIALS.append(Trial(case, result, time.process_time() - start))
    return TRIALS[-1]


def report(name: str, trials: list[Trial]) -> None:
    counts, right = pooled(trials), judged(trials)[1]
    print(
        f"{name}: {len(trials)} images, {counts.true} vortices, recall {counts.recall:.3f},",
        f"precision {counts.precision:.3f}, colouring {counts.colouring:.3f},",
        f"{len(right)} charges given, {right.sum():.0f} right",
        flush=True,
    )


def rotating_states() -> None:
    for setting in (CLEAN, NOISY[0], NOISY[2]):
        trials = [run(case) for case in cases(rotating(), *setting)]
        report(f"lattices {setting}", trials)
        rows = [
            (
                abs(t.result.details["omega"] - abs(t.scene.state.omega)),
                abs(t.result.details["c_nl"] / t.scene.state.c_nl - 1),
                1 - t.fidelity,
            )
            for t in trials
            if t.result.details.get("omega")
        ]
        print(f"  {len(rows)} rigid; errors of Ω, of C_nl (relative), and 1 − fidelity:")
        print("  median", np.median(rows, axis=0).round(3), "worst", np.max(rows, axis=0).round(3))


def symmetric_arrangements() -> None:
    states = symmetric(TEST, 60)
    for setting in (CLEAN, NOISY[0], NOISY[2]):
        report(f"symmetric {setting}", [run(case) for case in cases(states, *setting)])
    for name, these in (("symmetric", states), ("lattices", rotating())):
        counted = cases(these, 0.12, 0.15, 0.01)
        report(f"{name}, counted atoms", [run(case, case.counted_image(3000)) for case in counted])


def moving_vortices() -> None:
    trials = [run(case) for case in cases(mixed(), *CLEAN)]
    report("moving, clean", trials)
    for damping in DAMPINGS:
        report(f"  damping {damping}", [t for t in trials if t.scene.state.damping == damping])
    for low, high in ((0, 10), (11, 25), (26, 60)):
        report(f"  {low} to {high}", [t for t in trials if low <= t.counts.true <= high])
    for low, high in ((0, 0.05), (0.05, 0.1), (0.1, 1)):
        these = [t for t in trials if low <= t.result.details.get("roughness", 1) < high]
        report(f"  roughness {low} to {high}", these)
    calibration(trials)


def six_vortices() -> None:
    groups = {imprint: six(TEST, 30, imprint) for imprint in get_args(Imprint)}
    for name, states in (groups | {"in modes": six_in_modes(TEST, 30)}).items():
        report(f"six, {name}", [run(case) for case in cases(states, *CLEAN)])


def places() -> None:
    tuning = {"lattices": lattices(CALIBRATION, 8), "moving": moving(CALIBRATION, 16)}
    for name, states in (("lattices", rotating()[::2]), ("moving", mixed()[:20])):
        for setting in NOISY:
            width, threshold = flow_peer.tune(cases(tuning[name], *setting))
            trials = [run(case) for case in cases(states, *setting)]
            blobs = (
                t.scene.count(flow_peer.above(flow_peer.blobs(t.scene, width), threshold))
                for t in trials
            )
            report(f"{name} {setting}", trials)
            for method, counts in (
                ("flow", pooled(trials)),
                ("filter", sum(blobs, VortexCounts())),
            ):
                missed, false = counts.true - counts.matched, counts.found - counts.matched
                print(f"  {method}: {missed} missed, {false} false")


def outside() -> None:
    random = np.random.default_rng([TEST, 1])
    report("box", [run(case) for case in cases(moving(TEST, 8, box=True), 0.1, 0, 0.02)])
    for name, states in (("lattices", rotating()[1::3]), ("moving", mixed()[40:48])):
        flown = cases([state.released(random) for state in states], 0.15, 0.1, 0.05)
        report(f"{name}, flight", [run(case, pixel=1 / 0.15, trapped=False) for case in flown])
        some = cases(states, 0.1, 0, 0.01)
        report(f"{name}, thick", [run(case, case.thick_image()) for case in some])
        report(f"{name}, 3D", [run(case, case.column_image()) for case in some])
        report(f"{name}, pixel 25% off", [run(c, pixel=(0.8, 1.25)[c.seed % 2]) for c in some])


def empty() -> None:
    random = np.random.default_rng([TEST, 2])
    states = [moving_state(random, 0) for _ in range(6)]
    for setting in (CLEAN, *NOISY):
        found = [len(run(case).result.vortices) for case in cases(states, *setting)]
        print(f"no vortices {setting}: {found} found")


def calibration(trials: list[Trial]) -> None:
    print_calibration(judged(trials), (0.8, 0.9, 0.97, 0.995))
    seconds = [trial.seconds for trial in trials]
    print(f"seconds an image: median {np.median(seconds):.2f}, most {max(seconds):.2f}")


if __name__ == "__main__":
    parts = {
        "lattices": rotating_states,
        "symmetric": symmetric_arrangements,
        "moving": moving_vortices,
        "six": six_vortices,
        "places": places,
        "outside": outside,
        "empty": empty,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
    calibration(TRIALS)
