"""Tensors on disk: safetensors, with bec-ray's header as the metadata entry "bec_ray".

Every trained network comes from `load_network`. Nothing here loads torch until it is needed.
"""

import hashlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from bec_ray.core.errors import InputError
from bec_ray.core.formats import make_header, parse_header
from bec_ray.core.staging import staged

if TYPE_CHECKING:
    from torch import Tensor, nn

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
    from safetensors.torch import save

    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with staged(path, overwrite=overwrite) as draft:
        draft.write_bytes(save(plain, {"bec_ray": make_header(kind, **details)}))


def weights_file(path: str | Path) -> Path:
    """`path` if it is a file, or the weights of the finished run in that folder."""
    path = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give a weights file, or a finished run's folder.")
    return path


def own_or(shipped: Path, model: str | None) -> Path:
    """The file of this name in an adapted `model`'s folder, or else the package's."""
    return own if model and (own := Path(model, shipped.name)).is_file() else shipped


def weights_digest(path: str | Path) -> str:
    """The start of the file's SHA-256, which tells one model from another."""
    return hashlib.sha256(weights_file(path).read_bytes()).hexdigest()[:12]


def load_weights(
    path: str | Path, kind: str, framework: str = "pt"
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The tensors and the header's details, from a file or from the folder of a finished run."""
    path = weights_file(path)
    try:
        with safe_open(path, framework) as file:
            header = parse_header((file.metadata() or {})["bec_ray"], path, kind)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if framework == "pt":  # its tensors map the file, which may be replaced
                tensors = {name: tensor.clone() for name, tensor in tensors.items()}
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


@dataclass(frozen=True)
class Stored:
    """A trained network's file: its tensors as numpy arrays, and its header's details."""

    file: Path
    arrays: dict[str, Any]
    header: dict[str, Any]

    def in_torch[Network: nn.Module](self, build: Callable[[], Network]) -> Network:
        """The network that `build` makes, with these weights and ready to run."""
        import torch

        with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to use
            network = build()
        restore(network, {name: torch.tensor(a) for name, a in self.arrays.items()}, self.file)
        return network.eval()


def load_network[T](path: str | Path, kind: str, make: Callable[..., T], *more: Hashable) -> T:
    """`make(Stored, *more)` for a file or a finished run's folder, kept until the file changes."""
    file = weights_file(path).resolve()
    status = file.stat()
    return _made(file, (status.st_ino, status.st_mtime_ns), kind, make, *more)


@lru_cache(maxsize=8)
def _made(file: Path, _stamp: object, kind: str, make: Callable[..., Any], *more: Hashable) -> Any:
    stored = Stored(file, *load_weights(file, kind, "np"))
    try:
        return make(stored, *more)
    except InputError:
        raise
    except KeyError, TypeError, ValueError, IndexError:
        raise InputError(f"{file} has a damaged header. Train the model again.") from None
