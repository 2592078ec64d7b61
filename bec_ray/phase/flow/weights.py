"""The flow fit's two small networks, read without torch, which is slow to import."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors import safe_open

from bec_ray.core.formats import parse_header

KIND = "flow network"


def weights_path(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.safetensors")


@cache
def shipped(name: str) -> dict[str, np.ndarray]:
    """The weights that benchmarks/flow_train.py made: "spotter" or "couplings"."""
    with safe_open(weights_path(name), "np") as file:
        parse_header(file.metadata()["bec_ray"], weights_path(name), KIND)
        return {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
