"""Phase, flow and signed vortices of a Bose gas, from images of its density.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bec_ray.core.caches import provide_kernel_cache

if TYPE_CHECKING:
    from bec_ray.core.errors import BecRayError as BecRayError
    from bec_ray.core.errors import InputError as InputError
    from bec_ray.files.readers import Shot as Shot
    from bec_ray.files.readers import read_image as read_image
    from bec_ray.files.readers import read_shot as read_shot
    from bec_ray.imaging.lab import Lab as Lab
    from bec_ray.inference.encode import Encoding as Encoding
    from bec_ray.inference.encode import encode as encode
    from bec_ray.inference.infer import infer as infer
    from bec_ray.inference.result import Inference as Inference
    from bec_ray.phase.batch import reconstruct_files as reconstruct_files
    from bec_ray.phase.reconstruct import reconstruct as reconstruct
    from bec_ray.phase.result import Reconstruction as Reconstruction

_HOMES = {
    "BecRayError": "core.errors",
    "Encoding": "inference.encode",
    "Inference": "inference.result",
    "InputError": "core.errors",
    "Lab": "imaging.lab",
    "Reconstruction": "phase.result",
    "Shot": "files.readers",
    "encode": "inference.encode",
    "infer": "inference.infer",
    "read_image": "files.readers",
    "read_shot": "files.readers",
    "reconstruct": "phase.reconstruct",
    "reconstruct_files": "phase.batch",
}
_PACKAGES = ("gpe", "pgpe", "sine_gordon")
__all__ = [*_HOMES, *_PACKAGES]

provide_kernel_cache(Path(__file__).parent)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"bec_ray.{name}")
    if name in _HOMES:
        return getattr(import_module(f"bec_ray.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bec_ray' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
