"""The graph of near cores, and what the network of the couplings sees along each of its links."""

import numpy as np

from bec_ray.phase.flow.rings import CROWD, ORDERS

LINKS = 8  # at most, from each core
WAVES = 7  # 1, and the cosine and sine of three multiples of an angle
_LENGTHS = np.array([1.5, 3, 5, 8, 12, 20], np.float32)  # in ξ; a link is compared with each

Arrays = dict[str, np.ndarray]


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
