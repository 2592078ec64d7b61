import numpy as np
import pytest

from bec_ray.phase.flow import charges
from bec_ray.phase.flow.charges import solve_ising


def test_two_cores_are_as_sure_as_their_product():
    posterior = solve_ising(np.array([[0, -0.4], [-0.4, 0]]), np.random.default_rng(0))
    signs, confidence = posterior.decide()
    assert signs[0] == -signs[1]
    assert confidence == pytest.approx(1 / (1 + np.exp(-0.8)))


def test_a_core_that_nothing_couples_is_a_coin_toss():
    couplings = np.pad(3 * (1 - np.eye(3)), (0, 1))
    signs, confidence = solve_ising(couplings, np.random.default_rng(0)).decide()
    assert len(set(signs[:3])) == 1 and confidence[:3].min() > 0.999
    assert confidence[3] == pytest.approx(0.5)


def test_annealing_agrees_with_enumeration_despite_tight_pairs(monkeypatch):
    random = np.random.default_rng(1)
    couplings = np.triu(random.normal(0, 0.35, (12, 12)), 1)
    couplings[[0, 2, 4], [1, 3, 5]] = -15
    couplings += couplings.T
    exact = solve_ising(couplings, random)
    monkeypatch.setattr(charges, "_MOST_ENUMERATED", 2)
    monkeypatch.setattr(charges, "_REPLICAS", 8192)
    annealed = solve_ising(couplings, random)
    products = [p.states.T @ (p.states * p.shares[:, None]) for p in (exact, annealed)]
    assert abs(products[0] - products[1]).max() < 0.15
