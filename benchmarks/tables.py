"""What the benchmarks of 2D gases print of their trials."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bec_ray.evaluation.benchmark import Trial
from bec_ray.scenes.scores import VortexCounts, relative_hits


def pooled(trials: list[Trial]) -> VortexCounts:
    return sum((trial.counts for trial in trials), VortexCounts())


def judged(trials: list[Trial]) -> np.ndarray:
    """The stated probability, and whether it is right, of each charge given to a true core."""
    rows = [np.empty((2, 0))]
    for trial in trials:
        table = trial.result.vortices
        charges, stated = table["charge"].to_numpy(), table["confidence"].to_numpy()
        hits = relative_hits(charges, stated, trial.scene.true_charges(table))
        rows.append(np.array([stated, hits > 0])[:, hits != 0])
    return np.hstack(rows)


def print_calibration(charges: np.ndarray, edges: Sequence[float]) -> None:
    """The mean stated probability and the share that is right, of `judged` charges in bins."""
    stated, right = charges
    print(f"all: {len(right)} charges given, {right.sum():.0f} right")
    for low, high in pairwise([*edges, 2]):
        if (these := (low <= stated) & (stated < high)).any():
            print(f"  {these.sum()}: stated {stated[these].mean():.3f}, {right[these].mean():.3f}")
