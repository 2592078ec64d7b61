"""Phase, flow and signed vortices of a Bose gas, from images of its density.

__init__.pyi lists the public names. They load on first use, so that importing costs nothing.
"""

from pathlib import Path

import lazy_loader

from bec_ray.core.caches import provide_kernel_cache

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

provide_kernel_cache(Path(__file__).parent)
