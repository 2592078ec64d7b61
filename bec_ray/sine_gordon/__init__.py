"""Two tunnel-coupled 1D Bose gases: their relative phase, its pictures and its statistics."""

import lazy_loader

# The public names are in __init__.pyi. They load on first use, so that --help needs no numpy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
