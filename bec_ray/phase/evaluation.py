"""A method's scores on one benchmark image, and those of many images together."""

import time
from dataclasses import asdict, fields

import numpy as np
import pyarrow as pa

from bec_ray.phase.benchmark import Case
from bec_ray.phase.reconstruct import reconstruct
from bec_ray.phase.scores import VortexCounts, fidelity
from bec_ray.phase.settings import ReconstructionConfig

KIND = "scores"  # of a dataset whose rows are from `score_case`


def score_case(case: Case, settings: ReconstructionConfig) -> dict[str, object]:
    """One image's scores. An undetermined image finds no vortex and predicts no flow.

    `gradient_error` is the mean over the mask of |∇φ′ − ∇φ|², for the better overall sign, and
    `gradient_square` that of |∇φ|², both in radians² per x₀².
    """
    image = case.image
    start = time.process_time()
    result = reconstruct(image, **settings.to_dict())
    seconds = time.process_time() - start
    truth = case.phase_gradient[:, case.mask]
    found = np.nan_to_num(result.phase_gradient[:, case.mask])
    return {
        "dataset_row": case.snapshot.row,
        "energy": case.snapshot.energy,
        "verdict": result.verdict,
        **asdict(case.count(result.vortices)),
        "fidelity": fidelity(result.psi, case.psi),
        "gradient_error": min(float(((s * found - truth) ** 2).sum(0).mean()) for s in (1, -1)),
        "gradient_square": float((truth**2).sum(0).mean()),
        "cpu_seconds": seconds,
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
