"""Bernoulli's balance around moving vortices, as couplings between their charges.

In the frame of vortex k the uniform part of the others' flow drops out, and their shear is left.
At the complex offset b from the core, with d = z_j − z_k, the balance reads

    g δρ = s_k Σ_j s_j [Re Σ_n (b/b*) bⁿ / dⁿ⁺² − 1/|d|²] + sound.

So the angular harmonics of the density around a core are linear in the products s_k s_j, and their
squared misfit is an Ising energy, log p(s) = sᵀ J s / 2. The formula holds only far from cores,
and sound is neither Gaussian nor even, so a network gives the parts of that energy.
"""

import numpy as np

from bec_ray.phase.flow.cores import NOISE_FLOOR, Cores
from bec_ray.phase.flow.pair_net import link_states, local_couplings
from bec_ray.phase.flow.pairs import Arrays, link_cores, mirrored, network_inputs
from bec_ray.phase.flow.rings import read_rings
from bec_ray.phase.flow.weights import layers_of, shipped


def find_couplings(cores: Cores) -> np.ndarray:
    """J (cores, cores), with a zero diagonal, for two or more cores."""
    density = (cores.model + cores.residual) / cores.peak
    rings = read_rings(density, cores.places, cores.width, sharp=cores.sharp)
    noise = np.sqrt(max(cores.noise**2 - NOISE_FLOOR**2, 0))
    graph = link_cores(rings, noise, cores.frame.blur, sharp=cores.sharp)
    return graph_couplings(graph, shipped("couplings"))


def graph_couplings(graph: Arrays, tensors: Arrays) -> np.ndarray:
    """The mean of the network's J for a cloud and for its mirror image."""
    layers, other = layers_of(tensors), graph["other"]
    couplings = np.zeros((len(other), len(other)))
    for view in (graph, mirrored(graph)):
        inputs = network_inputs(view, tensors["mean"], tensors["whitening"])
        outputs = layers["last"](link_states(inputs, layers))
        seen, through = local_couplings(outputs, inputs["waves"])
        np.add.at(couplings, (np.arange(len(other))[:, None], other), 2 * seen)
        np.add.at(couplings, (other[:, None], other[..., None]), through)
    return np.asarray((couplings + couplings.T) / 4 * (1 - np.eye(len(other))))
