"""Thermal fields of a gas whose density varies along it, from the transfer matrix of a lattice.

With points Δ apart in units of the central λ_T, and n the density over the central one,

    H/k_BT = Σ n [(φ′ − φ)²/8Δ + Δ (Q²/4)(1 − cos φ)].

A pass from the far end sums over all that lies beyond each point. That gives the exact mean and
spread of the next increment, which is then drawn as a Gaussian. The long waves are right however
Δ compares with l_J, so a strong coupling needs no finer lattice.
"""

import math
from functools import cache

import numpy as np
from numba import njit

from bec_ray.sine_gordon.transfer import MAX_Q, ground_state

_TAILS = 6.0  # standard deviations of an increment that are summed over


def density_profile(from_centre: np.ndarray, drop: float) -> np.ndarray:
    """1 − drop u², with u = ±1 at the picture's ends; and never under half of its value there."""
    return np.maximum(1 - drop * from_centre**2, (1 - drop) / 2)


def draw_lattice(
    q: float, step: float, profile: np.ndarray, uniform: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    """φ as float32 (points, shots), a smooth function of the parameters and the random numbers.

    `uniform` is (shots,), and `normal` float32 (points, shots). The gas continues beyond both ends.
    """
    narrowest = math.sqrt(4 * step / profile.max() / (1 + (q * step) ** 2))
    nodes = 2 ** max(6, math.ceil(math.log2(2 * math.pi / narrowest)))
    phase = np.linspace(-np.pi, np.pi, nodes + 1)
    potential = step * q**2 / 4 * (1 - np.cos(phase))

    @cache  # a symmetric gas needs it once
    def beyond(density: float) -> np.ndarray:
        """The weight of a uniform gas on one side of a point, and of half of the point's cell."""
        state = ground_state(min(q * density, MAX_Q))
        return np.interp(phase, state.phase, state.density**0.5) * np.exp(-density * potential / 2)

    table, ahead = _increments(potential, profile, step, beyond(round(profile[-1], 9)).copy())
    weight = ahead * beyond(round(profile[0], 9))
    shares = np.concatenate([[0], np.cumsum(weight[1:] + weight[:-1])])
    return _walk(table, np.interp(uniform * shares[-1], shares, phase).astype(np.float32), normal)


@njit(cache=True, fastmath=True, error_model="numpy")
def _increments(
    potential: np.ndarray, profile: np.ndarray, step: float, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(points − 1, nodes + 1, 2): each increment's mean and spread; and the weight past point 0."""
    nodes = len(potential) - 1
    spacing, half = 2 * math.pi / nodes, nodes // 2 + 1
    table = np.empty((len(profile) - 1, nodes + 1, 2), np.float32)
    ahead, total, first, second = np.ones(nodes + 1), np.empty(half), np.empty(half), np.empty(half)
    for point in range(len(profile) - 2, -1, -1):
        variance = 8 * step / (profile[point] + profile[point + 1])
        reach = int(_TAILS * math.sqrt(variance) / spacing) + 1
        around = np.empty(half + 2 * reach)
        for node in range(len(around)):
            # The floor is far below any weight that a path meets.
            around[node] = weight[(node - reach) & (nodes - 1)] + 1e-250
        for node in range(half):
            total[node] = first[node] = second[node] = 0.0
        for shift in range(2 * reach + 1):
            change = (shift - reach) * spacing
            kernel, there = math.exp(-change * change / (2 * variance)), around[shift:]
            for node in range(half):
                term = kernel * there[node]
                total[node] += term
                first[node] += term * change
                second[node] += term * change * change
        for node in range(half):  # the other half is its mirror image
            mean = first[node] / total[node]
            spread = math.sqrt(max(second[node] / total[node] - mean * mean, 0.0))
            table[point, node, 0], table[point, nodes - node, 0] = mean, -mean
            table[point, node, 1] = table[point, nodes - node, 1] = spread
            ahead[node] = ahead[nodes - node] = total[node] / total[half - 1]
            local = ahead[node] * math.exp(-profile[point] * potential[node])
            weight[node] = weight[nodes - node] = local
    return table, ahead


@njit(cache=True, fastmath=True, error_model="numpy")
def _walk(table: np.ndarray, start: np.ndarray, normal: np.ndarray) -> np.ndarray:
    paths, nodes = np.empty(normal.shape, np.float32), table.shape[1] - 1
    per_radian = np.float32(nodes / (2 * math.pi))
    for shot in range(len(start)):
        paths[0, shot] = start[shot]
    for point in range(len(table)):
        row, before, after, draws = table[point], paths[point], paths[point + 1], normal[point]
        for shot in range(len(start)):
            position = before[shot] * per_radian
            whole = np.floor(position)
            node = np.uint32((np.int32(whole) + nodes // 2) & (nodes - 1))
            below = row[node, 0] + row[node, 1] * draws[shot]
            above = row[node + np.uint32(1), 0] + row[node + np.uint32(1), 1] * draws[shot]
            after[shot] = before[shot] + below + (position - whole) * (above - below)
    return paths
