"""The recursive cluster algorithm of Reeves, Billam, Anderson and Bradley (2013).

1. Vortices of opposite sign that are each other's nearest neighbours are a dipole, and are set
   aside. This is repeated until no more are found.
2. Vortices of like sign that are closer to each other than either is to any remaining one of the
   opposite sign belong to one cluster.
3. The rest are free.
"""

import numpy as np
from numba import njit

FREE, DIPOLE, CLUSTER = range(3)


@njit(cache=True)
def find_groups(order: np.ndarray, apart: np.ndarray, charges: np.ndarray) -> np.ndarray:
    """(2, choices, vortices): each vortex's kind, and the first vortex of its dipole or cluster.

    `charges` is (choices, vortices) of ±1. `order` and `apart` are `Configuration.neighbours`.
    """
    found = np.zeros((2, *charges.shape), np.int64)
    nearest, reach = np.empty(len(order), np.int64), np.empty(len(order))
    for choice in range(len(charges)):
        kinds, first = found[0, choice], found[1, choice]
        for i in range(len(order)):
            first[i] = i
        while _set_dipoles_aside(order, charges[choice], kinds, first, nearest):
            pass
        _join_clusters(order, apart, charges[choice], kinds, first, reach)
    return found


@njit(cache=True)
def _set_dipoles_aside(
    order: np.ndarray, q: np.ndarray, kinds: np.ndarray, first: np.ndarray, nearest: np.ndarray
) -> bool:
    for i in range(len(q)):
        nearest[i] = i
        for rank in range(order.shape[1] if kinds[i] != DIPOLE else 0):
            if kinds[order[i, rank]] != DIPOLE:
                nearest[i] = order[i, rank]
                break
    more = False
    for i in range(len(q)):
        j = nearest[i]
        if nearest[j] == i and q[i] != q[j]:
            kinds[i], first[i], more = DIPOLE, min(i, j), True
    return more


@njit(cache=True)
def _join_clusters(
    order: np.ndarray,
    apart: np.ndarray,
    q: np.ndarray,
    kinds: np.ndarray,
    first: np.ndarray,
    reach: np.ndarray,
) -> None:
    for i in range(len(q)):
        reach[i] = 0 if kinds[i] == DIPOLE else np.inf
        for rank in range(order.shape[1] if reach[i] else 0):
            if kinds[order[i, rank]] != DIPOLE and q[order[i, rank]] != q[i]:
                reach[i] = apart[i, rank]
                break
    for i in range(len(q)):
        for rank in range(order.shape[1]):
            if apart[i, rank] >= reach[i]:
                break
            j = order[i, rank]
            if apart[i, rank] < reach[j]:
                kinds[i] = CLUSTER
                a, b = _root(first, i), _root(first, j)
                first[max(a, b)] = min(a, b)
    for i in range(len(q)):
        first[i] = _root(first, i)


@njit(cache=True)
def _root(first: np.ndarray, i: int) -> int:
    while first[i] != i:
        first[i] = first[first[i]]
        i = first[i]
    return i
