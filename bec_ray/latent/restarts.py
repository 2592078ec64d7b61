"""Restarts of the VAE's training: what each one found, and the β on which they agree."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch

from bec_ray.core.errors import InputError
from bec_ray.latent.config import VaeConfig
from bec_ray.latent.model import ACTIVE_NATS, LatentModel, load_model
from bec_ray.latent.task import VaeTask, kl_divergence
from bec_ray.training.weights import load_weights

RESTARTS_FILE = "restarts.csv"
Row = dict[str, Any]


def restart_of(task: VaeTask, beta: float, seed: int) -> VaeTask:
    config: VaeConfig = task.config
    training = replace(config.training, seed=seed)
    return VaeTask(replace(config, beta=beta, training=training), task.data)


def restart_folder(task: VaeTask) -> str:
    return f"beta-{task.config.beta:g}-seed-{task.training.seed}"


def measure_restart(task: VaeTask, validation: pa.Table, out: Path) -> Row:
    """What the finished restart in its own folder under `out` does on `validation`."""
    folder = restart_folder(task)
    kl, sigma = neuron_terms(load_model(out / folder), task.unpack(validation)["phase"])
    losses = load_weights(out / folder, task.kind)[1]["losses"]
    return (
        {"beta": task.config.beta, "seed": task.training.seed, "folder": folder}
        | {"active": int(np.sum(kl > ACTIVE_NATS)), "loss": losses["validation_loss"]}
        | {f"kl_{n}": float(value) for n, value in enumerate(kl)}
        | {f"sigma_{n}": float(value) for n, value in enumerate(sigma)}
    )


def neuron_terms(model: LatentModel, phase: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each neuron's mean KL term and median σ, on (groups, shots, pixels, channels)."""
    groups, size = phase.shape[:2]
    shots = np.array(phase, np.float32).reshape(-1, *phase.shape[2:])
    mean, sigma = model.posterior(shots, np.repeat(np.arange(groups), size))
    kl = kl_divergence(torch.from_numpy(mean), 2 * torch.from_numpy(sigma).log())
    return kl.mean(0).numpy(), np.median(sigma, axis=0)


def active_counts(rows: list[Row]) -> dict[float, list[int]]:
    """For each β, rising, the number of active neurons in each of its restarts."""
    betas = sorted({row["beta"] for row in rows})
    return {beta: [row["active"] for row in rows if row["beta"] == beta] for beta in betas}


def choose_restart(rows: list[Row]) -> Row | None:
    """The best restart in the middle of the longest range of β with one count; None if none agree.

    Too low a β leaves every neuron on, and too high a β switches all off, whatever the data. So
    those two counts win only where there is no other. No label is used.
    """
    latents = sum(key.startswith("kl_") for key in rows[0])
    agreed = {b: n[0] if len(set(n)) == 1 else None for b, n in active_counts(rows).items()}
    ranges = [(n, list(betas)) for n, betas in groupby(agreed, agreed.get) if n is not None]
    if not ranges:
        return None
    _, betas = max(ranges, key=lambda each: (0 < each[0] < latents, len(each[1]), -each[0]))
    beta = betas[(len(betas) - 1) // 2]
    return min((row for row in rows if row["beta"] == beta), key=lambda row: row["loss"])


def read_sigmas(out: Path) -> tuple[np.ndarray, np.ndarray]:
    """Each neuron's median σ and whether it is active, as (restarts, latents), from `tune vae`."""
    try:
        table = pyarrow.csv.read_csv(out / RESTARTS_FILE)
        sigma, kl = (
            np.column_stack([table[name] for name in table.column_names if name.startswith(kind)])
            for kind in ("sigma_", "kl_")
        )
    except OSError, ValueError:
        raise InputError(f"{out} has no {RESTARTS_FILE} from `bec-ray tune vae`.") from None
    return sigma, kl > ACTIVE_NATS
