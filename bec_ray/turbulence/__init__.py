"""What follows from vortices and fields: their number and order, spectra, and tracks."""

import lazy_loader

# The public names are in __init__.pyi. They load on first use, since few need numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
