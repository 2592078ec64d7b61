from itertools import product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bec_ray.phase.networks.colouring import region_graph
from bec_ray.phase.networks.ising import colour_by_merging, colour_greedily, coupling_matrix, energy


def greedily(couplings):
    graph = nx.from_scipy_sparse_array(couplings)
    nx.set_node_attributes(graph, 1, "area")
    return colour_greedily(graph, np.random.default_rng(0))


def least_energy(couplings):
    signs = np.array(list(product((1.0, -1.0), repeat=couplings.shape[0])))
    return -0.5 * np.einsum("ki,ij,kj->k", signs, couplings.toarray(), signs).max()


def random_couplings(rng, nodes, doubt):
    """Couplings that favour hidden signs, with Gaussian errors of size `doubt`."""
    first, second = rng.integers(nodes, size=(2, 3 * nodes))
    hidden = rng.choice([1.0, -1.0], nodes)
    odds = hidden[first] * hidden[second] + doubt * rng.normal(size=len(first))
    return coupling_matrix(first, second, odds, nodes)


@pytest.mark.parametrize("solve", [greedily, colour_by_merging])
@given(st.integers(0, 1000), st.integers(1, 11))
def test_couplings_without_conflict_are_all_met(solve, seed, nodes):
    couplings = random_couplings(np.random.default_rng(seed), nodes, 0.2)
    assert energy(couplings, solve(couplings)) == pytest.approx(least_energy(couplings))


@pytest.mark.parametrize(("solve", "share"), [(greedily, 0.98), (colour_by_merging, 0.97)])
def test_frustrated_graphs_nearly_always_reach_the_brute_force_optimum(solve, share):
    rng = np.random.default_rng(0)
    graphs = [random_couplings(rng, 11, 1.0) for _ in range(200)]
    ratios = np.array([energy(graph, solve(graph)) / least_energy(graph) for graph in graphs])
    assert np.mean(ratios > 1 - 1e-6) >= share
    assert 0.99 < ratios.mean() <= 1 + 1e-6


def test_the_region_graph_has_the_couplings_of_equation_9():
    regions = np.array([[0, 0, 1], [0, 0, 1], [2, 2, -1]])
    probability = np.array([[0.0, 0.9, 0.0], [0.2, 0.3, 0.6], [0.1, 0.4, 0.0]])
    graph = region_graph(regions, probability)
    assert dict(graph.nodes(data="area")) == {0: 4, 1: 2, 2: 2}
    assert {(a, b): w for a, b, w in graph.edges(data="weight")} == {
        (0, 1): pytest.approx(np.log(0.1 * 0.7 / (0.9 * 0.3))),
        (0, 2): pytest.approx(np.log(0.8 * 0.7 / (0.2 * 0.3))),
    }
