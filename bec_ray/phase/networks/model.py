"""Trained networks: loading them, and turning a window into maps."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bec_ray.phase.networks.config import Architecture, Thresholds
from bec_ray.phase.networks.nets import CompactNet, PaperNets
from bec_ray.training.task import Arrays
from bec_ray.training.weights import Stored, load_network, save_weights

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
    return load_network(SHIPPED if path is None else path, KIND, _model)


def _model(stored: Stored) -> Model:
    header = stored.header
    if missing := {"labels", "clouds"} - header.keys():
        raise KeyError(missing)
    architecture = Architecture.from_dict(header["config"]["architecture"])
    network = stored.in_torch(lambda: build_network(architecture))
    return Model(network, architecture, Thresholds.from_dict(header["thresholds"]), header)
