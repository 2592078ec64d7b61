"""What the benchmarks of 2D gases print and record of their trials."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bec_ray.evaluation.benchmark import Trial
from bec_ray.scenes.scores import VortexCounts, relative_hits
from bec_ray.scenes.thermal import ThermalScene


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


def ranges(**settings: list[float]) -> dict[str, Any]:
    """What a calibration records: the number of images, and the least and greatest of each."""
    spans = {name: [min(values), max(values)] for name, values in settings.items()}
    return {"images": len(next(iter(settings.values())))} | spans


def thermal_ranges(scenes: list[ThermalScene]) -> dict[str, Any]:
    return ranges(
        energy=[scene.snapshot.energy for scene in scenes],
        pixel_x0=[scene.camera.pixel_x0 for scene in scenes],
        psf_x0=[scene.psf_x0 for scene in scenes],
        noise=[scene.exposure.read_noise if scene.exposure else 0 for scene in scenes],
    )
