"""Ground states of an Ising energy E = −Σ J_ij s_i s_j over pairs, with s = ±1.

A coupling J is the log odds that two signs agree, so the ground state is the likeliest colouring
(Eqs. 8 and 9 of the paper). Couplings are a symmetric sparse matrix with an empty diagonal.
"""

import networkx as nx
import numba
import numpy as np
from scipy import sparse


def coupling_matrix(
    first: np.ndarray, second: np.ndarray, log_odds: np.ndarray, nodes: int
) -> sparse.csr_array:
    """Couplings from a list of pairs. Repeated pairs add up; a node's with itself is dropped."""
    apart = first != second
    half = sparse.csr_array((log_odds[apart], (first[apart], second[apart])), (nodes, nodes))
    return half + half.T


def energy(couplings: sparse.csr_array, signs: np.ndarray) -> float:
    return -0.5 * float(signs @ (couplings @ signs))


def colour_greedily(graph: nx.Graph, rng: np.random.Generator, restarts: int = 20) -> np.ndarray:
    """Appendix C: colour outward from one region, and keep the best of `restarts` tries.

    Nodes are 0, 1, … with an "area", and an edge's "weight" is its coupling. The first try starts
    from the largest region and the others from random ones. Each step colours the region on which
    those already coloured pull hardest.
    """
    nodes = len(graph)
    couplings = nx.to_scipy_sparse_array(graph, range(nodes), dtype=np.float64)
    largest = max(graph, key=lambda node: graph.nodes[node]["area"])
    starts = [largest, *rng.permutation(nodes)[: restarts - 1]]
    tries = (_grow(couplings.indptr, couplings.indices, couplings.data, int(s)) for s in starts)
    return min(tries, key=lambda signs: energy(couplings, signs))


@numba.njit(cache=True)
def _grow(starts: np.ndarray, others: np.ndarray, weights: np.ndarray, node: int) -> np.ndarray:
    nodes = len(starts) - 1
    signs, pull = np.zeros(nodes), np.zeros(nodes)
    urgency = np.zeros(nodes)
    for _ in range(nodes):
        signs[node], urgency[node] = (1.0 if pull[node] >= 0 else -1.0), -1.0
        for edge in range(starts[node], starts[node + 1]):
            other = others[edge]
            if signs[other] == 0:
                pull[other] += signs[node] * weights[edge]
                urgency[other] = abs(pull[other])
        node = int(urgency.argmax())
    return signs


def colour_by_merging(couplings: sparse.csr_array, patience: float = 0.5) -> np.ndarray:
    """Merge strongly coupled regions until one is left, then undo the merges that were wrong.

    In each round, regions pair up along their strongest summed couplings. On the way back down,
    each region is flipped if that lowers the energy, given the signs of all the others.
    """
    levels = []
    graph = (
        couplings.indptr.astype(np.int64),
        couplings.indices.astype(np.int32),
        couplings.data.astype(np.float32),
    )
    while len(graph[1]):
        region, relative = _pair_up(*graph, patience)
        levels.append((graph, region, relative))
        graph = _contract(*graph, region, relative)
    signs = np.ones(len(graph[0]) - 1, np.float32)
    for graph, region, relative in reversed(levels):
        signs = signs[region] * relative
        _descend(*graph, signs)
    return signs


@numba.njit(cache=True)
def _pair_up(
    starts: np.ndarray, others: np.ndarray, weights: np.ndarray, patience: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's new region, and its sign within it."""
    nodes = len(starts) - 1
    strength, best = np.full(nodes, -1.0), np.zeros(nodes, np.int64)
    for node in range(nodes):
        for edge in range(starts[node], starts[node + 1]):
            if abs(weights[edge]) > strength[node]:
                strength[node], best[node] = abs(weights[edge]), edge
    region, relative = np.full(nodes, -1, np.int32), np.ones(nodes, np.float32)
    regions = 0
    for node in np.argsort(-strength):
        if region[node] >= 0:
            continue
        other = others[best[node]] if strength[node] >= 0 else node
        if other != node and region[other] >= 0 and strength[node] >= patience * strength[other]:
            region[node] = region[other]
            relative[node] = relative[other] * (1 if weights[best[node]] >= 0 else -1)
            continue
        region[node] = regions
        if other != node and region[other] < 0:
            region[other], relative[other] = regions, 1 if weights[best[node]] >= 0 else -1
        regions += 1
    return region, relative


@numba.njit(cache=True)
def _contract(
    starts: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    region: np.ndarray,
    relative: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The couplings between regions: the sums of those between their nodes."""
    regions = region.max() + 1
    new_starts = np.zeros(regions + 1, np.int64)
    new_others, new_weights = np.empty_like(others), np.empty_like(weights)
    slot = np.full(regions, -1, np.int64)
    edges = 0
    for node in np.argsort(region, kind="mergesort"):
        here = region[node]
        for edge in range(starts[node], starts[node + 1]):
            there = region[others[edge]]
            if there == here:
                continue
            if slot[there] < new_starts[here]:
                slot[there], new_others[edges], new_weights[edges] = edges, there, 0
                edges += 1
            new_weights[slot[there]] += relative[node] * relative[others[edge]] * weights[edge]
        new_starts[here + 1] = edges
    return new_starts, new_others[:edges], new_weights[:edges]


@numba.njit(cache=True)
def _descend(
    starts: np.ndarray, others: np.ndarray, weights: np.ndarray, signs: np.ndarray
) -> None:
    """Flip single nodes while that lowers the energy."""
    for _ in range(4):
        flips = 0
        for node in range(len(signs)):
            pull = 0.0
            for edge in range(starts[node], starts[node + 1]):
                pull += weights[edge] * signs[others[edge]]
            if pull * signs[node] < 0:
                signs[node] = -signs[node]
                flips += 1
        if flips == 0:
            return
