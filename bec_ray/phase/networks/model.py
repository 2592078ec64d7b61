"""Trained networks: loading them, and turning a window into maps."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bec_ray.core.errors import InputError
from bec_ray.phase.networks.compact_net import CompactNet
from bec_ray.phase.networks.config import Architecture, Thresholds
from bec_ray.phase.networks.paper_nets import PaperNets
from bec_ray.training.task import Arrays
from bec_ray.training.weights import load_weights, restore, save_weights, weights_file

KIND = "phase_networks"
SHIPPED = Path(__file__).with_name("compact.safetensors")
STANDARDISED = ("log_magnitude", "border")


def build_network(architecture: Architecture) -> nn.Module:
    network = (
        PaperNets(architecture.widths)
        if architecture.family == "paper"
        else CompactNet(architecture.widths, architecture.blocks)
    )
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class Model:
    """Networks with their `header`, which says what they learnt from."""

    network: nn.Module
    architecture: Architecture
    thresholds: Thresholds
    header: dict[str, Any]

    def predict(self, window: Arrays) -> Arrays:
        """The maps (channels, size, size) for one window, in the terms of `labels.make_labels`.

        "vortex" and "border" are probabilities, and "product" holds log odds.
        """
        batch = {
            n: torch.as_tensor(array, dtype=torch.float32)[None] for n, array in window.items()
        }
        with torch.no_grad():
            maps = {name: output[0] for name, output in self.network(batch).items()}
        labels = self.header["labels"]
        maps |= {n: maps[n] * labels[n]["std"] + labels[n]["mean"] for n in STANDARDISED}
        maps["border"] = maps["border"].clamp(0, 1)
        maps["magnitude"] = maps["magnitude"].clamp(0, np.pi)
        # A weighted class has its odds raised by that weight.
        maps["vortex"] = (maps["vortex"] - math.log(labels["vortex"]["weight"])).sigmoid()
        return {name: output.contiguous().numpy() for name, output in maps.items()}

    def save(self, path: str | Path, *, half: bool = False, overwrite: bool = False) -> None:
        """Write the weights with these thresholds, in float16 if `half`."""
        tensors = {n: t.half() if half else t for n, t in self.network.state_dict().items()}
        header = self.header | {"thresholds": self.thresholds.to_dict()}
        save_weights(path, tensors, KIND, header, overwrite=overwrite)


def load_model(path: str | Path | None = None) -> Model:
    """The weights in a file or a finished run's folder; by default, those of the package."""
    file = weights_file(SHIPPED if path is None else path)
    return _load(file.resolve(), file.stat().st_mtime_ns)


@lru_cache(maxsize=2)
def _load(file: Path, _changed: int) -> Model:
    tensors, header = load_weights(file, KIND)
    if not {"config", "thresholds", "labels", "clouds"} <= header.keys():
        raise InputError(f"{file} has a damaged header. Make it again.")
    architecture = Architecture.from_dict(header["config"]["architecture"])
    with torch.random.fork_rng(devices=[]):  # the starting values are thrown away
        network = build_network(architecture)
    restore(network, tensors, file)
    return Model(network.eval(), architecture, Thresholds.from_dict(header["thresholds"]), header)
