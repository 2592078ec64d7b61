"""Bernoulli's balance around moving vortices, as couplings between their charges.

In the frame of vortex k the uniform part of the others' flow drops out, and their shear is left.
At the complex offset b from the core, with d = z_j − z_k, the balance reads

    g δρ = s_k Σ_j s_j [Re Σ_n (b/b*) bⁿ / dⁿ⁺² − 1/|d|²] + sound.

So the angular harmonics of the density around a core are linear in the products s_k s_j, and their
squared misfit is an Ising energy, log p(s) = sᵀ J s / 2. The formula holds only far from cores,
and sound is neither Gaussian nor even, so a network gives the parts of that energy.

It passes messages along a graph of near cores, in numpy and, in training, in torch.
Its answer has the form of a least-squares misfit. Around core k, the charges s_j of its neighbours
would cause harmonics of the density Σ_j s_k s_j c_j, where y is seen. So, up to a constant,

    log p(s) = Σ_k [s_k Σ_j s_j (y·c_j) − |Σ_j s_j c_j|²/2],

and the network gives y·c_j and c_j for each link, scaled by the sound that it sees there.
"""

from typing import Any

import numpy as np

from bec_ray.phase.flow.cores import NOISE_FLOOR, Cores
from bec_ray.phase.flow.rings import CROWD, ORDERS, read_rings
from bec_ray.phase.flow.weights import layers_of, shipped

LINKS = 8  # at most, from each core
WAVES = 7  # 1, and the cosine and sine of three multiples of an angle
_LENGTHS = np.array([1.5, 3, 5, 8, 12, 20], np.float32)  # in ξ; a link is compared with each

Arrays = dict[str, np.ndarray]
OUTPUTS = 5  # y·c, and the size of c in the harmonics 0 to 3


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


def link_cores(rings: Arrays, noise: float, blur: float, *, sharp: bool) -> Arrays:
    """What `read_rings` gave, with the graph and with `facts` that have no direction.

    `other` (cores, LINKS) is the core at a link's far end, or its own if the link is unused, and
    `back` the same link's slot there. `noise` is a share of the peak, and `blur` is in pixels.
    """
    z, sizes, levels = rings["places"], rings["sizes"], rings["levels"]
    apart = abs(z - z[:, None]) / np.sqrt(sizes * sizes[:, None])
    rank = apart.argsort(axis=1).argsort(axis=1)
    # By rank before distance, so that a core far from a crowd still gets its links.
    urgency = np.minimum(rank, rank.T) + apart / (apart.max() + 1)
    first, second = np.nonzero(np.triu(urgency < LINKS + 1, 1))
    other, back = np.indices((len(z), LINKS))
    used = [0] * len(z)
    order = np.argsort(urgency[first, second])
    for j, k in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if max(used[j], used[k]) < LINKS:
            other[j, used[j]], back[j, used[j]] = k, used[k]
            other[k, used[k]], back[k, used[k]] = j, used[j]
            used[j], used[k] = used[j] + 1, used[k] + 1
    facts = [
        np.log(2 * levels),
        np.log(sizes / 2.5),
        np.log1p(300 * noise / (levels * sizes)) / 2,
        2 * blur / sizes,
        np.full(len(z), 1.0 - sharp),
        np.full(len(z), np.log(len(z) / 15)),
    ]
    graph = {"other": other, "back": back, "gaps": (z[other] - z[:, None]) / sizes[:, None]}
    return graph | {"harmonics": rings["harmonics"], "facts": np.stack(facts, axis=1)}


def mirrored(graph: Arrays) -> Arrays:
    return graph | {name: graph[name].conj() for name in ("gaps", "harmonics")}


def network_inputs(graph: Arrays, mean: np.ndarray, whitening: np.ndarray) -> Arrays:
    """Each core's harmonics, whitened and turned along each of its links.

    `mean` is (orders, rings) and `whitening` (orders, rings, rings). The result has `features`
    (cores, LINKS, n), and `waves` (cores, LINKS, WAVES) of a link's direction, 0 if it is unused.
    `mixing` (cores, LINKS × WAVES, LINKS) has the waves of the angle between two links of a core,
    and `reverse` (cores × LINKS,) numbers the same link as seen from its far end.
    """
    white = ((graph["harmonics"] - mean).swapaxes(0, 1) @ whitening).swapaxes(0, 1)
    # Sound varies a hundredfold between clouds, so its strength is given apart from its pattern.
    power = abs(white[..., len(CROWD) :]) ** 2
    strength = np.sqrt(power.mean(axis=(1, 2))) + 0.02
    white[..., len(CROWD) :] /= strength[:, None, None]
    bands = [power[..., rings].mean(axis=(1, 2)) for rings in np.s_[:2, 2:5, 5:9, 9:]]
    facts = np.column_stack(
        [graph["facts"], np.log(strength), np.log(np.array(bands).T + 1e-3) / 2]
    )

    gaps = graph["gaps"].astype(np.complex64)
    length = abs(gaps)
    heading = gaps / np.maximum(length, 1e-9)
    turned = white[:, None] * _powers(heading, len(ORDERS))[..., None]
    turned = turned.view(np.float32).reshape(*gaps.shape, -1)
    scales = np.log(length + 0.5)[..., None] - np.log(_LENGTHS)
    facts = np.broadcast_to(facts[:, None], (*gaps.shape, facts.shape[1]))
    features = [np.arcsinh(turned), 2 * np.tanh(2 * scales), scales[..., 3:4], facts]
    used = length > 0
    between = _waves(heading[:, None] * heading.conj()[..., None]) * used[:, None, :, None]
    return {
        "features": np.concatenate(features, axis=2, dtype=np.float32),
        "waves": _waves(heading) * used[..., None],
        "mixing": between.swapaxes(2, 3).reshape(len(gaps), -1, LINKS) / 3,
        "reverse": (graph["other"] * LINKS + graph["back"]).ravel(),
    }


def _powers(heading: np.ndarray, count: int) -> np.ndarray:
    return np.cumprod(np.stack([np.ones_like(heading), *[heading] * (count - 1)], axis=-1), axis=-1)


def _waves(heading: np.ndarray) -> np.ndarray:
    return np.delete(_powers(heading, WAVES // 2 + 1).view(np.float32), 1, axis=-1)


def link_states(inputs: dict[str, Any], layers: Any, xp: Any = np) -> Any:
    """(cores, LINKS, channels), from `network_inputs` and the `layers` by name."""
    state = layers["first"](inputs["features"])
    for block in range(sum(name.startswith("gate") for name in layers)):
        own = _normal(state)
        around = inputs["mixing"] @ layers[f"message{block}"](own)
        far = own.reshape(-1, own.shape[-1])[inputs["reverse"]].reshape(own.shape)
        seen = xp.concatenate([own, far, around.reshape(len(own), LINKS, -1)], -1)
        gate, value = (layers[f"{name}{block}"](seen) for name in ("gate", "value"))
        state = state + layers[f"out{block}"](layers["relu"](gate) * value)
    return _normal(state)


def local_couplings(outputs: Any, waves: Any) -> tuple[Any, Any]:
    """A core's couplings to its neighbours (cores, LINKS), and theirs to each other via it."""
    caused = outputs[..., [1, 2, 2, 3, 3, 4, 4]] * waves
    return outputs[..., 0] * waves[..., 0], -caused @ caused.swapaxes(-1, -2)


def _normal(state: Any) -> Any:
    return state * ((state * state).mean(-1)[..., None] + 1e-3) ** -0.5
