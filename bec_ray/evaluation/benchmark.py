"""A method's scores on one scene, and those of many scenes together."""

import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from bec_ray.core.datasets import read_dataset, read_manifest
from bec_ray.phase.reconstruct import reconstruct
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.scenes.scene import Scene
from bec_ray.scenes.scores import VortexCounts, fidelity, overall_sign
from bec_ray.scenes.thermal import ThermalScene

KIND = "scores"  # of a dataset whose rows are from `score_scene`


@dataclass(frozen=True)
class Trial:
    """A method's result for a scene, and the CPU time that it took."""

    scene: Scene
    result: Reconstruction
    seconds: float

    @classmethod
    def of(cls, scene: Scene, **settings: Any) -> Self:
        """With the keywords of `reconstruct`."""
        image, start = scene.image, time.process_time()
        return cls(scene, reconstruct(image, **settings), time.process_time() - start)

    @property
    def counts(self) -> VortexCounts:
        return self.scene.count(self.result.vortices)

    @property
    def fidelity(self) -> float:
        return fidelity(self.result.psi, self.scene.psi)


def score_scene(scene: ThermalScene, settings: ReconstructionConfig) -> dict[str, object]:
    """One image's scores. An undetermined image finds no vortex and predicts no flow.

    `gradient_error` is the mean over the mask of |∇φ′ − ∇φ|², for the better overall sign, and
    `gradient_square` that of |∇φ|², both in radians² per x₀².
    """
    trial = Trial.of(scene, **settings.to_dict())
    truth = scene.phase_gradient[:, scene.mask]
    found = np.nan_to_num(trial.result.phase_gradient[:, scene.mask])
    return {
        "dataset_row": scene.snapshot.row,
        "energy": scene.snapshot.energy,
        "verdict": trial.result.verdict,
        **asdict(trial.counts),
        "fidelity": trial.fidelity,
        "gradient_error": float(((overall_sign(found, truth) * found - truth) ** 2).sum(0).mean()),
        "gradient_square": float((truth**2).sum(0).mean()),
        "cpu_seconds": trial.seconds,
    }


def pool(scores: pa.Table) -> dict[str, float]:
    """Recall, precision and colouring of the summed counts, with means or medians of the rest."""
    column = {name: scores[name].to_numpy() for name in scores.column_names}
    counts = VortexCounts(*(column[field.name].sum().item() for field in fields(VortexCounts)))
    return {
        "images": len(scores),
        "undetermined": int((column["verdict"] == "undetermined").sum()),
        **{name: getattr(counts, name) for name in ("recall", "precision", "colouring")},
        **{name: float(column[name].mean()) for name in ("gradient_error", "gradient_square")},
        **{name: float(np.median(column[name])) for name in ("fidelity", "cpu_seconds")},
    }


def pool_by_energy(scores: pa.Table) -> pa.Table:
    energy = scores["energy"].to_numpy()
    rows = [{"energy": e} | pool(scores.filter(energy == e)) for e in np.unique(energy).tolist()]
    return pa.Table.from_pylist(rows)


def pool_by_method(folders: Iterable[str | Path]) -> dict[bool, dict[str, pa.Table]]:
    """Stored scores, pooled by energy: by whether the images had a background, and by method."""
    methods: dict[bool, dict[str, pa.Table]] = {True: {}, False: {}}
    for path in map(Path, folders):
        made = read_manifest(path, KIND)["config"]
        name = ", ".join(filter(None, (made["settings"][key] for key in ("method", "colouring"))))
        name += f" ({path.name})" * (name in methods[made["background"]])
        methods[made["background"]][name] = pool_by_energy(read_dataset(path))
    return methods
