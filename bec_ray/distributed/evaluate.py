"""Scores of any method on the benchmark images of any simulated dataset, over Ray."""

import time
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bec_ray.core.datasets import dataset_files, read_dataset, read_manifest
from bec_ray.core.errors import InputError, check_integer
from bec_ray.distributed.fan_out import Progress, generate_dataset
from bec_ray.pgpe import read_ensemble, snapshots
from bec_ray.phase.benchmark import Case, central_density
from bec_ray.phase.reconstruct import reconstruct
from bec_ray.phase.scores import VortexCounts, fidelity
from bec_ray.phase.settings import ReconstructionConfig

KIND = "scores"
_ROWS_PER_TASK = 25


def evaluate(
    dataset: str | Path,
    out: str | Path,
    settings: ReconstructionConfig,
    *,
    background: bool = True,
    energies: list[float] | None = None,
    per_energy: int | None = None,
    actors: int | None = None,
    address: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Write the dataset `out`, with a row of `score_case` for each image.

    `per_energy` takes that many rows at each energy, evenly spread.
    """
    dataset = Path(dataset).absolute()
    if Path(out).resolve() == dataset.resolve():
        raise InputError(f"{out} is the dataset to be scored. Choose another --out.")
    table = read_dataset(dataset, snapshots.KIND, ["energy"])
    tasks = []
    for energy in dict.fromkeys(energies or table["energy"].to_pylist()):
        rho_0 = central_density(read_ensemble(dataset, energy)) * background
        rows = table["row"].to_numpy()[table["energy"].to_numpy() == energy]
        if per_energy is not None:
            count = min(check_integer("per_energy", per_energy, at_least=1), len(rows))
            rows = rows[np.arange(count) * len(rows) // count]
        tasks += [
            (rows[i : i + _ROWS_PER_TASK], rho_0) for i in range(0, len(rows), _ROWS_PER_TASK)
        ]
    generate_dataset(
        _Scorer(dataset, settings, tasks),
        len(tasks),
        out,
        kind=KIND,
        config={
            "settings": settings.to_dict(),
            "background": background,
            "dataset": read_manifest(dataset)["config"],
            "energies": energies,
            "per_energy": per_energy,
            "weights": settings.model and _digest(settings.model),
        },
        rows=sum(len(rows) for rows, _ in tasks),
        actors=actors,
        address=address,
        overwrite=overwrite,
        progress=progress,
    )


def _digest(model: str) -> str:
    from bec_ray.training.weights import weights_digest  # torch is slow to import

    return weights_digest(model)


@dataclass(frozen=True)
class _Scorer:
    dataset: Path
    settings: ReconstructionConfig
    tasks: list[tuple[np.ndarray, float]]  # the rows of each, and their ρ₀

    def __call__(self, number: int) -> pa.Table:
        rows, rho_0 = self.tasks[number]
        first = sum(len(earlier) for earlier, _ in self.tasks[:number])
        table = pq.read_table(dataset_files(self.dataset), filters=[("row", "in", rows.tolist())])
        cases = (Case(snapshot, rho_0) for snapshot in snapshots.from_table(table.sort_by("row")))
        return pa.Table.from_pylist(
            [
                {"row": row} | score_case(case, self.settings)
                for row, case in enumerate(cases, first)
            ]
        )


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
