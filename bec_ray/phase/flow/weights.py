"""The flow fit's two small networks, run without torch, which is slow to import."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors import safe_open

from bec_ray.core.formats import parse_header

KIND = "flow network"


@dataclass(frozen=True, eq=False)
class Layer:
    """torch's Linear, or its 3 × 3 Conv2d on (images, rows, columns, channels)."""

    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        shape = values.shape[:-1]
        if self.weight.ndim == 4:
            padded = np.pad(values, ((0, 0), (1, 1), (1, 1), (0, 0)))
            values = np.moveaxis(sliding_window_view(padded, (3, 3), axis=(1, 2)), 3, -1)
        matrix = np.moveaxis(self.weight, 1, -1).reshape(len(self.bias), -1)
        sums = values.reshape(-1, matrix.shape[1]) @ matrix.T + self.bias
        return np.asarray(sums.reshape(*shape, -1))


@cache
def shipped(name: str) -> dict[str, np.ndarray]:
    """The tensors of "spotter" or "couplings", which jobs/configs/phase/flow_NAME.toml made."""
    path = Path(__file__).with_name(f"{name}.safetensors")
    with safe_open(path, "np") as file:
        parse_header(file.metadata()["bec_ray"], path, KIND)
        return {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118


def layers_of(tensors: dict[str, np.ndarray]) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    names = (key.removesuffix(".bias") for key in tensors if key.endswith(".bias"))
    layers = {name: Layer(tensors[f"{name}.weight"], tensors[f"{name}.bias"]) for name in names}
    return {**layers, "relu": partial(np.maximum, 0)}
