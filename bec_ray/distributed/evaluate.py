"""Scores of any method on the benchmark images of any simulated dataset, over Ray."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from bec_ray.core.datasets import dataset_files, read_dataset, read_manifest, read_rows
from bec_ray.core.errors import InputError, check_integer
from bec_ray.core.progress import Progress
from bec_ray.distributed.fan_out import generate_dataset
from bec_ray.pgpe import read_ensemble, snapshots
from bec_ray.phase.benchmark import Case, central_density
from bec_ray.phase.evaluation import KIND, score_case
from bec_ray.phase.settings import ReconstructionConfig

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
        table = read_rows(dataset_files(self.dataset), filters=[("row", "in", rows.tolist())])
        cases = (Case(snapshot, rho_0) for snapshot in snapshots.from_table(table))
        return pa.Table.from_pylist(
            [
                {"row": row} | score_case(case, self.settings)
                for row, case in enumerate(cases, first)
            ]
        )
