"""Absolute charges and the field at release, from foreign simulations of a gas after its flight.

    OMP_NUM_THREADS=1 python benchmarks/flight.py --split test

foreign/flight.py gives the rows and the rule. "Charged" is the share of found vortices that get an
absolute charge, and "right" the share of the real ones among those that have it right. "Honest" is
the share of the fields given whose estimated fidelity is within 0.1. The fidelity and the CPU time
are medians.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
from foreign.flight import ROWS, SPLITS, FlightScene, Score, load

import bec_ray

HEADER = (
    f"{'':16}  images   clear  recall  precision  charged   right  fidelity  withheld  honest"
    "  seconds"
)


def run(scene: FlightScene) -> bec_ray.Reconstruction:
    return bec_ray.reconstruct(scene.image, **scene.lab)


def measure(scene: FlightScene) -> tuple[Score, float]:
    start = time.process_time()
    result = run(scene)
    seconds = time.process_time() - start
    return scene.score(result), seconds


def pooled(scores: list[Score], *names: str) -> list[np.ndarray]:
    return [np.hstack([getattr(score, name) for score in scores]) for name in names]


def share(flags: np.ndarray) -> float:
    return flags.mean() if flags.size else np.nan


def report(name: str, scores: list[Score], seconds: list[float]) -> None:
    seen, real, charged, right = pooled(scores, "seen", "real", "charged", "right")
    withheld, fidelity, estimate = pooled(scores, "withheld", "fidelity", "estimate")
    honest = share(abs(estimate - fidelity)[~withheld] <= 0.1)
    print(
        f"{name:16} {len(scores):7} {len(seen):7} {share(seen):7.3f} {share(real):10.3f}",
        f"{share(charged):8.3f} {share(right[real & charged]):7.3f} {np.median(fidelity):9.3f}",
        f"{share(withheld):9.2f} {honest:7.2f} {np.median(seconds):8.2f}",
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
        scores, seconds = zip(*map(measure, load(folder, split, name)[::every]), strict=True)
        report(name, scores, seconds)
        everything += scores
    print()
    calibration(everything)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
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
    rows(given.scenes, given.split, chosen, given.every)
