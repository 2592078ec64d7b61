"""The Gross–Pitaevskii equation in two dimensions, on a periodic grid, batched, on any device.

    i ∂ψ/∂t = (1 − iγ) (−∇²/2 + V + g|ψ|² − μ − Ω L_z) ψ + η,        ħ = m = k_B = 1

A parameter is a number, or a tensor with one value for each field of the batch.
"""

from bec_ray.gpe.condensate import Condensate
from bec_ray.gpe.dynamics import cool, evolve
from bec_ray.gpe.field import Field, grid
from bec_ray.gpe.flight import fly
from bec_ray.gpe.observables import angular_momentum, chemical_potential, energy
from bec_ray.gpe.potentials import box, harmonic, obstacle, ring
from bec_ray.gpe.states import add_phonons, ground_state, imprint, relax, thomas_fermi

__all__ = [
    "Condensate",
    "Field",
    "add_phonons",
    "angular_momentum",
    "box",
    "chemical_potential",
    "cool",
    "energy",
    "evolve",
    "fly",
    "grid",
    "ground_state",
    "harmonic",
    "imprint",
    "obstacle",
    "relax",
    "ring",
    "thomas_fermi",
]
