"""Training the networks: windows from a row's mode amplitudes, the losses, and the header."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from bec_ray.core.datasets import read_dataset, read_manifest
from bec_ray.core.errors import InputError
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.exposure import Exposure, photograph
from bec_ray.pgpe import snapshots
from bec_ray.pgpe.basis import pixel_axes, render
from bec_ray.pgpe.snapshots import from_table
from bec_ray.phase.networks.config import NetworksConfig, Thresholds
from bec_ray.phase.networks.labels import MARGIN, inner, make_labels
from bec_ray.phase.networks.model import KIND, SHIPPED, STANDARDISED, build_network
from bec_ray.phase.networks.nets import PaperNets
from bec_ray.phase.networks.restoration import (
    descriptors,
    exact_cloud,
    potential,
    restore_density,
    scale,
)
from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.scenes.thermal import BACKGROUND_RANGE, PIXEL_X0, SHAPE, central_density
from bec_ray.training.task import Arrays, Task
from bec_ray.training.weights import load_weights, restore

_NOISE_DECADES = 3  # below the config's level, of which the highest is drawn most often
_SURVEYED_ROWS = 256


def split_rows(table: pa.Table, validation_share: float) -> tuple[pa.Table, pa.Table]:
    """A dataset's training rows and validation rows, with a column for their ensemble's ρ₀."""
    trajectory, energy = table["trajectory"].to_numpy(), table["energy"].to_numpy()
    held_out, rho_0 = np.zeros(len(table), bool), np.zeros(len(table))
    for number in np.unique(trajectory):
        rows = np.flatnonzero(trajectory == number)
        held_out[rows[len(rows) - max(1, round(len(rows) * validation_share)) :]] = True
    if held_out.all():
        raise InputError("Training needs at least two samples from each trajectory. Simulate more.")
    for value in np.unique(energy):
        some = table.take(np.flatnonzero(energy == value)[:100])
        rho_0[energy == value] = central_density(np.stack([s.modes for s in from_table(some)]))
    table = table.append_column("rho_0", pa.array(rho_0))
    return table.filter(~held_out), table.filter(held_out)


def unpack_rows(table: pa.Table) -> Arrays:
    modes = np.empty(len(table), object)  # the cutoff differs from row to row
    for i, snapshot in enumerate(from_table(table)):
        modes[i] = snapshot.modes
    return {"modes": modes, "rho_0": table["rho_0"].to_numpy()}


def make_windows(
    rows: Arrays, seeds: np.ndarray, config: NetworksConfig, *, training: bool
) -> Arrays:
    """A batch of the windows that `nets` describes, with the field "psi" behind each."""
    windows = [
        _make_window(modes, rho_0, np.random.default_rng(seed), config, training)
        for modes, rho_0, seed in zip(rows["modes"], rows["rho_0"], seeds, strict=True)
    ]
    return {name: np.stack([window[name] for window in windows]) for name in windows[0]}


def _make_window(
    modes: np.ndarray,
    rho_0: float,
    rng: np.random.Generator,
    config: NetworksConfig,
    training: bool,
) -> Arrays:
    # One of the square's eight symmetries: a mirror changes the sign of the odd modes.
    orders = np.arange(len(modes))
    mirrored = modes * np.outer(*(sign**orders for sign in rng.choice([1.0, -1.0], 2)))
    side = SHAPE[0] + 2 * MARGIN
    x, y = (side - 1) / 2 + rng.uniform(-0.5, 0.5, 2)
    psi = render(mirrored.T if rng.random() < 0.5 else mirrored, (side, side), PIXEL_X0, (x, y))
    image, camera = psi.real**2 + psi.imag**2, Camera(PIXEL_X0)
    background = config.background * rng.uniform(*BACKGROUND_RANGE)
    if training and rng.random() < config.degraded_share:
        camera = Camera(PIXEL_X0, config.psf_x0 * max(rng.uniform(-1, 1), 0))
        noise = config.noise * 10 ** -(_NOISE_DECADES * rng.random() ** 1.5)
        exposure, axes = Exposure(background, read_noise=noise), pixel_axes(image.shape, PIXEL_X0)
        image = photograph(image, axes[0], axes, camera, exposure, rho_0, rng)
    else:
        image = image + rho_0 * background
    try:
        cloud = exact_cloud(Observation(image, camera))
    except UnexplainedError:
        raise InputError(f"noise = {config.noise:g} hides the cloud. Lower it.") from None
    density, error = restore_density(image, camera, cloud)
    size = config.window + 2 * MARGIN
    offset = (
        0.8 * cloud.radius / PIXEL_X0 * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
    )
    corner = (side - size) / 2 + np.array([offset.real, offset.imag])
    left, top = np.clip(corner.round().astype(int), 0, side - size).tolist()
    cut = np.s_[top : top + size, left : left + size]
    return {
        "density": density[cut].astype(np.float32),
        "error": np.array(error, np.float32),
        "potential": potential(size, (cloud.centre[0] - left, cloud.centre[1] - top)),
        "background": np.array(cloud.background * scale(cloud), np.float32),
        "radius": np.array(cloud.radius, np.float32),
        "psi": psi[cut].astype(np.complex64),
    }


class NetworksTask(Task):
    """Use `prepare_task` to make one."""

    kind = KIND

    def __init__(
        self, config: NetworksConfig, details: dict[str, Any], start: dict[str, Tensor] | None
    ) -> None:
        self.config, self.training = config, config.training
        self.details, self.start = details, start

    def describe(self) -> dict[str, Any]:
        return {"config": super().describe(), "thresholds": Thresholds().to_dict()} | self.details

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
        clouds.append(descriptors(window["density"][0], float(window["radius"][0])))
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
