"""The flow fit's two networks, run without torch, which is slow to import."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from operator import attrgetter
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from bec_ray.training.weights import Stored, load_network, own_or

KIND = "flow network"
_ARRAYS = attrgetter("arrays")
_STRIP = 512  # pixels whose windows are copied at once, so that they stay in the cache

type Layers = dict[str, Callable[[np.ndarray], np.ndarray]]


@dataclass(frozen=True, eq=False)
class Layer:
    """torch's Linear, or its 3 × 3 Conv2d on (images, rows, columns, channels)."""

    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        matrix, shape = self._matrix, (*values.shape[:-1], len(self.bias))
        if self.weight.ndim == 2:
            return np.asarray((values.reshape(-1, len(matrix)) @ matrix + self.bias).reshape(shape))
        padded = np.pad(values, ((0, 0), (1, 1), (1, 1), (0, 0)))
        windows = np.moveaxis(sliding_window_view(padded, (3, 3), axis=(1, 2)), 3, -1)
        sums, rows = np.empty(shape, values.dtype), -(-_STRIP // shape[2])
        for image, top in product(range(len(sums)), range(0, shape[1], rows)):
            strip = windows[image, top : top + rows].reshape(-1, len(matrix))
            np.matmul(strip, matrix, out=sums[image, top : top + rows].reshape(len(strip), -1))
        sums += self.bias
        return sums

    @cached_property
    def _matrix(self) -> np.ndarray:
        return np.moveaxis(self.weight, (0, 1), (-1, -2)).reshape(-1, len(self.bias)).copy()


def shipped(name: str) -> dict[str, np.ndarray]:
    """The tensors of "cores" or "couplings", which jobs/configs/phase/flow_NAME.toml made."""
    return load_network(Path(__file__).with_name(f"{name}.safetensors"), KIND, _ARRAYS)


def load_layers(shipped: Path, model: str | None = None) -> Layers:
    """A network of the package, or the one that `model` has in its place."""
    return load_network(own_or(shipped, model), KIND, _layers)


def _layers(stored: Stored) -> Layers:
    return layers_of(stored.arrays)


def layers_of(tensors: dict[str, np.ndarray]) -> Layers:
    names = (key.removesuffix(".bias") for key in tensors if key.endswith(".bias"))
    layers = {name: Layer(tensors[f"{name}.weight"], tensors[f"{name}.bias"]) for name in names}
    return {**layers, "relu": partial(np.maximum, 0), "sigmoid": expit}
