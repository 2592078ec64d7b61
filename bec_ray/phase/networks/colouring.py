"""Signs for the phase steps, from maps that do not depend on the overall sign.

Both routes return ±1 of shape (2, rows, columns), and 0 outside the mask.
"""

import networkx as nx
import numpy as np
from scipy import ndimage
from skimage.morphology import local_maxima
from skimage.segmentation import watershed

from bec_ray.phase.networks.ising import colour_by_merging, colour_greedily, coupling_matrix
from bec_ray.phase.networks.labels import MARGIN, PRODUCTS, circulation, inner

_SUREST = 0.99  # a regressed probability can reach 0 or 1, where Eq. 9 has no finite value


def colour_products(log_odds: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """One Ising problem for both components, with a coupling for each predicted product.

    Neighbouring predictions err together, so a crowd of doubtful ones is less evidence than their
    log odds L add up to. The coupling is L |L|, which lets the sure ones decide.
    """
    count = int(mask.sum())
    nodes = np.full((2, *mask.shape), -1, np.int32)
    nodes[:, mask] = np.arange(2 * count).reshape(2, count)
    padded = np.pad(nodes, ((0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)), constant_values=-1)
    first = np.stack([nodes[a] for a, *_ in PRODUCTS])
    second = np.stack([inner(padded[b], dy, dx) for _, b, dy, dx in PRODUCTS])
    both = (first >= 0) & (second >= 0)
    odds = log_odds[both]
    found = colour_by_merging(
        coupling_matrix(first[both], second[both], odds * abs(odds), 2 * count)
    )
    return np.append(found, np.float32(0))[nodes]


def colour_borders(
    border: np.ndarray,
    magnitude: np.ndarray,
    mask: np.ndarray,
    threshold: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """The paper's section IV.2: colour x and y apart, then choose their relative sign."""
    signs = np.zeros_like(magnitude)
    for component, probability in zip(signs, border, strict=True):
        regions = segment(probability, mask, threshold)[1]
        component[mask] = colour_greedily(region_graph(regions, probability), rng)[regions[mask]]
    choices = signs, signs * np.array([1, -1], signs.dtype)[:, None, None]
    return min(choices, key=lambda choice: unquantised(choice * magnitude))


def unquantised(steps: np.ndarray) -> float:
    """The summed square of how far each 2 × 2 circulation is from a whole number of turns."""
    turns = circulation(steps)
    return float(((turns - turns.round()) ** 2).sum())


def segment(
    probability: np.ndarray, mask: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """The distance to the nearest border, and the regions that flood from its maxima.

    Regions are numbered from 0, with −1 outside the mask.
    """
    distance = ndimage.distance_transform_edt((probability < threshold) & mask)
    peaks = local_maxima(distance, connectivity=1) if distance.any() else mask
    regions = watershed(probability, ndimage.label(peaks)[0], mask=mask) - 1
    # A pixel that is no border shares its sign with those in the next column and the next row.
    # So each pixel joins the least likely border among itself and the two that it follows.
    heights = np.where(mask, probability, np.inf)
    choice = np.argmin([heights, np.roll(heights, 1, 1), np.roll(heights, 1, 0)], axis=0)
    joined = np.choose(choice, [regions, np.roll(regions, 1, 1), np.roll(regions, 1, 0)])
    return distance, np.where(mask, joined, -1)


def region_graph(regions: np.ndarray, probability: np.ndarray) -> nx.Graph:
    """Regions as nodes, joined by ln P(same) − ln P(different) of Eqs. 6 and 7.

    A border lies between a pixel and the next, and its probability is the first pixel's.
    """
    first, second, odds = [], [], []
    for here, there in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])):
        both = (regions[here] >= 0) & (regions[there] >= 0)
        p = probability[here][both].clip(1 - _SUREST, _SUREST)
        first.append(regions[here][both])
        second.append(regions[there][both])
        odds.append(np.log((1 - p) / p))
    areas = np.bincount(regions[regions >= 0])
    couplings = coupling_matrix(np.hstack(first), np.hstack(second), np.hstack(odds), len(areas))
    graph = nx.from_scipy_sparse_array(couplings)
    nx.set_node_attributes(graph, dict(enumerate(areas)), "area")
    return graph
