"""Training the networks: their data, their losses, and what the weights' header records."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from bec_ray.core.datasets import read_dataset, read_manifest
from bec_ray.pgpe import snapshots
from bec_ray.phase.networks.cloud import likeness
from bec_ray.phase.networks.config import NetworksConfig, Thresholds
from bec_ray.phase.networks.labels import inner, make_labels
from bec_ray.phase.networks.model import KIND, SHIPPED, STANDARDISED, build_network
from bec_ray.phase.networks.paper_nets import PaperNets
from bec_ray.phase.networks.samples import make_windows, split_rows, unpack_rows
from bec_ray.training.task import Arrays, Task
from bec_ray.training.weights import load_weights, restore

_SURVEYED_ROWS = 256


class NetworksTask(Task):
    """Use `prepare_task` to make one."""

    kind = KIND

    def __init__(
        self, config: NetworksConfig, details: dict[str, Any], start: dict[str, Tensor] | None
    ) -> None:
        self.config, self.training = config, config.training
        self.details, self.start = details, start

    def describe(self) -> dict[str, Any]:
        settings = self.config.to_dict()
        del settings["training"]
        return {"config": settings, "thresholds": Thresholds().to_dict()} | self.details

    def build_model(self) -> nn.Module:
        network = build_network(self.config.architecture)
        if self.start is not None:
            restore(network, self.start, "the starting model")
        return network

    def unpack(self, table: pa.Table) -> Arrays:
        return unpack_rows(table)

    def make_batch(self, rows: Arrays, seeds: np.ndarray, training: bool) -> Arrays:
        return make_windows(rows, seeds, self.config, training=training)

    def losses(self, model: nn.Module, batch: dict[str, Tensor], done: float) -> dict[str, Tensor]:
        """Means within the mask: squared errors, and cross-entropies for vortices and products."""
        maps = {name: output.float() for name, output in model(batch).items()}
        labels, mask = make_labels(batch["psi"]), _mask(batch, self.config)
        statistics = self.details["labels"]
        standard = [
            (labels[n] - statistics[n]["mean"]) / statistics[n]["std"] for n in STANDARDISED
        ]
        rarity = mask.new_full((), statistics["vortex"]["weight"])
        errors = {
            "magnitude": (maps["magnitude"] - labels["magnitude"]) ** 2,
            "vortex": cross_entropy(
                maps["vortex"], labels["vortex"], reduction="none", pos_weight=rarity
            ),
            "border": (torch.cat([maps[n] for n in STANDARDISED], 1) - torch.cat(standard, 1)) ** 2,
        }
        if "product" in maps:
            errors["product"] = cross_entropy(maps["product"], labels["product"], reduction="none")
        losses = {name: _masked_mean(error, mask) for name, error in errors.items()}
        weighted = zip(self.config.loss_weights, losses.values(), strict=False)
        return {"loss": torch.stack([weight * loss for weight, loss in weighted]).sum()} | losses

    def parameter_groups(self, model: nn.Module) -> list[dict[str, Any]]:
        if not isinstance(model, PaperNets):
            return super().parameter_groups(model)
        shares = {"vortex": self.config.vortex_rate}
        return [
            {"params": list(net.parameters()), "lr": self.training.learning_rate * shares.get(n, 1)}
            for n, net in model.named_children()
        ]


def prepare_task(
    config: NetworksConfig, dataset: str | Path, start_from: str | Path | None = None
) -> tuple[NetworksTask, pa.Table, pa.Table]:
    """The task, its training rows and its validation rows, from a simulated dataset.

    `start_from` names weights to fine-tune.
    """
    rows, validation = split_rows(read_dataset(dataset, snapshots.KIND), config.validation_share)
    details = _survey(rows, config) | {"dataset": read_manifest(dataset)["config"]}
    start_from = start_from or (SHIPPED if config.fine_tune else None)
    if start_from is None:
        return NetworksTask(config, details, None), rows, validation
    start, header = load_weights(start_from, KIND)
    restore(build_network(config.architecture), start, start_from)
    details["labels"] = header["labels"]  # the scales of the outputs that it has learnt
    details["started_from"] = {
        key: header.get(key) for key in ("config", "training", "dataset", "started_from")
    }
    return NetworksTask(config, details, start), rows, validation


def _survey(rows: pa.Table, config: NetworksConfig) -> dict[str, Any]:
    """The labels' means and deviations, and the kinds of cloud, over some training rows."""
    picks = np.linspace(0, len(rows) - 1, min(len(rows), _SURVEYED_ROWS)).astype(int)
    whole = dataclasses.replace(config, window=256)
    moments, clouds = np.zeros((3, 2)), []
    for pick in picks:
        window = make_windows(unpack_rows(rows.slice(pick, 1)), pick[None], whole, training=False)
        clouds.append(likeness(window["density"][0], float(window["radius"][0])))
        batch = {name: torch.from_numpy(array) for name, array in window.items()}
        labels, mask = make_labels(batch["psi"]), _mask(batch, config)
        moments += [
            [float(_masked_mean(labels[name] ** power, mask)) / len(picks) for power in (1, 2)]
            for name in (*STANDARDISED, "vortex")
        ]
    # Rounded, so that a run can resume on a machine whose last digits differ.
    statistics = {
        name: {"mean": round(mean, 3), "std": round(max(square - mean**2, 1e-4) ** 0.5, 3)}
        for name, (mean, square) in zip(STANDARDISED, moments.tolist(), strict=False)
    }
    rarity = round(1 / max(float(moments[2, 0]), 1e-4) - 1)
    statistics["vortex"] = {"weight": float(config.vortex_weight or rarity)}
    return {"labels": statistics, "clouds": np.round(clouds, 2).tolist()}


def _mask(batch: dict[str, Tensor], config: NetworksConfig) -> Tensor:
    radius = config.architecture.reach * batch["radius"][:, None, None]
    return (inner(batch["potential"]) <= radius**2 / 2).float()


def _masked_mean(errors: Tensor, mask: Tensor) -> Tensor:
    """The mean over the batch of each image's mean, so that workers' parts simply add up."""
    return ((errors.mean(1) * mask).sum((1, 2)) / mask.sum((1, 2)).clamp(min=1)).mean()
