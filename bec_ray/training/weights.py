"""Tensors on disk: safetensors, with bec-ray's header as the metadata entry "bec_ray"."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from bec_ray.core.errors import InputError
from bec_ray.core.formats import make_header, parse_header
from bec_ray.core.staging import staged

MODEL_FILE = "model.safetensors"


def save_weights(
    path: str | Path,
    tensors: Mapping[str, Tensor],
    kind: str,
    details: Mapping[str, Any],
    *,
    overwrite: bool = False,
) -> None:
    """Store `tensors`, with the JSON values `details` in the header."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with staged(path, overwrite=overwrite) as draft:
        draft.write_bytes(save(plain, {"bec_ray": make_header(kind, **details)}))


def weights_file(path: str | Path) -> Path:
    """`path` if it is a file, or the weights of the finished run in that folder."""
    path = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give a weights file, or a finished run's folder.")
    return path


def weights_digest(path: str | Path) -> str:
    """The start of the file's SHA-256, which tells one model from another."""
    return hashlib.sha256(weights_file(path).read_bytes()).hexdigest()[:12]


def load_weights(path: str | Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the header's details, from a file or from the folder of a finished run."""
    path = weights_file(path)
    try:
        with safe_open(path, "pt") as file:
            header = parse_header((file.metadata() or {})["bec_ray"], path, kind)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError, KeyError:
        raise InputError(
            f"{path} is damaged, or is not a weights file that `bec-ray train` wrote."
        ) from None
    return tensors, {
        k: v for k, v in header.items() if k not in ("kind", "format_version", "bec_ray")
    }


def restore(model: nn.Module, tensors: Mapping[str, Tensor], source: object) -> None:
    """Copy stored tensors into `model`, which must have exactly those."""
    try:
        model.load_state_dict(tensors)
    except RuntimeError:
        raise InputError(
            f"The weights in {source} do not fit this model. Use the config that made them."
        ) from None
