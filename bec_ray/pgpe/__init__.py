"""The projected Gross–Pitaevskii equation of a 2D gas in a round harmonic trap.

Lengths are in x₀ = √(ħ/mω), times in 1/ω and energies in ħω. The field has norm 1.
"""

import lazy_loader

# The public names are in __init__.pyi. They load on first use, so that --help needs no numpy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
