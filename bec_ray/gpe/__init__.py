"""The Gross–Pitaevskii equation in two dimensions, on a periodic grid, batched, on any device.

    i ∂ψ/∂t = (1 − iγ) (−∇²/2 + V + g|ψ|² − μ − Ω L_z) ψ + η,        ħ = m = k_B = 1

A parameter is a number, or a tensor with one value for each field of the batch.
"""

from bec_ray.gpe.dynamics import cool, evolve
from bec_ray.gpe.excitations import add_phonons, imprint
from bec_ray.gpe.field import Field
from bec_ray.gpe.flight import fly

__all__ = ["Field", "add_phonons", "cool", "evolve", "fly", "imprint"]
