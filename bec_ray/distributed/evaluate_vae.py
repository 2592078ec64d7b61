"""Scores of a VAE, and of inference, at each setting of a simulated dataset, over Ray."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from bec_ray.core.datasets import dataset_files, from_list_column, read_manifest, read_rows
from bec_ray.core.progress import Progress
from bec_ray.distributed.fan_out import generate_dataset
from bec_ray.inference.encode import encode
from bec_ray.inference.infer import infer
from bec_ray.sine_gordon import dataset as phases
from bec_ray.training.weights import weights_digest

KIND = "latent_scores"


def evaluate_vae(
    model: Path,
    dataset: Path,
    out: Path,
    *,
    actors: int | None = None,
    progress: Progress | None = None,
) -> None:
    """Write the dataset `out`: for each setting, its truth, its latent and its inferred state."""
    config = read_manifest(dataset, phases.KIND)["config"]
    count = len(config["settings"])
    generate_dataset(
        partial(_score, model.absolute(), dataset.absolute()), count, out, kind=KIND, rows=count,
        config={"weights": weights_digest(model), "dataset": config},
        actors=actors, progress=progress,
    )  # fmt: skip


def _score(model: Path, dataset: Path, setting: int) -> pa.Table:
    config = read_manifest(dataset)["config"]
    rows = read_rows(dataset_files(dataset), filters=[("setting", "=", setting)])
    shots = from_list_column(rows["phase"]), config["pixel_um"], config["psf_um"]
    code, state = encode(*shots, model=model), infer(*shots, seed=config["seed"])
    truth = config["settings"][setting]
    row = {"row": setting} | {f"true_{name}": float(truth[name]) for name in ("q", "lambda_t_um")}
    row |= {"coherence": np.nanmean(code.coherence), "latent": np.nanmean(code.latent)}
    row |= {"q": state.q.value, "q_low": state.q.low, "q_high": state.q.high}
    row |= {"lambda_t_um": state.lambda_t_um.value, "p_value": state.equilibrium_p_value}
    return pa.Table.from_pylist([row])
