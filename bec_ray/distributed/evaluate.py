"""Scores on a simulated dataset, over Ray: of any method of the 2D gas, and of a VAE."""

from pathlib import Path
from typing import Unpack

import numpy as np
import pyarrow as pa

from bec_ray.core.datasets import (
    dataset_files,
    from_list_column,
    read_dataset,
    read_manifest,
    read_rows,
)
from bec_ray.core.errors import InputError, check_integer
from bec_ray.distributed.generate import Running, generate_dataset
from bec_ray.evaluation.benchmark import KIND, score_scene
from bec_ray.pgpe import read_ensemble, snapshots
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.scenes.thermal import ThermalScene, central_density
from bec_ray.training.weights import weights_digest

_ROWS_PER_TASK = 25


def evaluate(
    dataset: str | Path,
    out: str | Path,
    settings: ReconstructionConfig,
    *,
    background: bool = True,
    energies: list[float] | None = None,
    per_energy: int | None = None,
    **running: Unpack[Running],
) -> None:
    """Write the dataset `out`, with a row of `score_scene` for each image.

    `per_energy` takes that many rows at each energy, evenly spread.
    """
    dataset = Path(dataset).absolute()
    if Path(out).resolve() == dataset.resolve():
        raise InputError(f"{out} is the dataset to be scored. Choose another --out.")
    table = read_dataset(dataset, snapshots.KIND, ["energy"])
    tasks: list[tuple[np.ndarray, float]] = []  # the rows of each, and their ρ₀
    for energy in dict.fromkeys(energies or table["energy"].to_pylist()):
        rho_0 = central_density(read_ensemble(dataset, energy)) * background
        rows = table["row"].to_numpy()[table["energy"].to_numpy() == energy]
        if per_energy is not None:
            count = min(check_integer("per_energy", per_energy, at_least=1), len(rows))
            rows = rows[np.arange(count) * len(rows) // count]
        tasks += [
            (rows[i : i + _ROWS_PER_TASK], rho_0) for i in range(0, len(rows), _ROWS_PER_TASK)
        ]

    def score(number: int) -> pa.Table:
        rows, rho_0 = tasks[number]
        first = sum(len(earlier) for earlier, _ in tasks[:number])
        part = read_rows(dataset_files(dataset), filters=[("row", "in", rows.tolist())])
        scores = (
            score_scene(ThermalScene(state, rho_0), settings)
            for state in snapshots.from_table(part)
        )
        return pa.Table.from_pylist([{"row": row} | s for row, s in enumerate(scores, first)])

    config = {
        "settings": settings.to_dict(),
        "background": background,
        "dataset": read_manifest(dataset)["config"],
        "energies": energies,
        "per_energy": per_energy,
        "weights": settings.model and weights_digest(settings.model),
    }
    total = sum(len(rows) for rows, _ in tasks)
    generate_dataset(score, len(tasks), out, kind=KIND, config=config, rows=total, **running)


def evaluate_vae(model: Path, dataset: Path, out: Path, **running: Unpack[Running]) -> None:
    """Write the dataset `out`: for each setting, its truth, its latent and its inferred state."""
    from bec_ray import encode, infer  # which the actors of `evaluate` need not load
    from bec_ray.sine_gordon import dataset as phases

    model, dataset = model.absolute(), dataset.absolute()
    config = read_manifest(dataset, phases.KIND)["config"]

    def score(setting: int) -> pa.Table:
        rows = read_rows(dataset_files(dataset), filters=[("setting", "=", setting)])
        shots = from_list_column(rows["phase"]), config["pixel_um"], config["psf_um"]
        code, state = encode(*shots, model=model), infer(*shots, seed=config["seed"])
        truth = config["settings"][setting]
        row = {"row": setting} | {f"true_{key}": float(truth[key]) for key in ("q", "lambda_t_um")}
        row |= {"coherence": np.nanmean(code.coherence), "latent": np.nanmean(code.latent)}
        row |= {"q": state.q.value, "q_low": state.q.low, "q_high": state.q.high}
        row |= {"lambda_t_um": state.lambda_t_um.value, "p_value": state.equilibrium_p_value}
        return pa.Table.from_pylist([row])

    count, made_of = len(config["settings"]), {"weights": weights_digest(model), "dataset": config}
    generate_dataset(score, count, out, kind="latent_scores", config=made_of, rows=count, **running)
