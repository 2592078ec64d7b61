"""The best parts of many fields, joined into one.

A search ends as patches of ψ and of its conjugate, with walls between them. A wall costs much more
than the noise does, and each search has its walls elsewhere. So each tile of the cloud keeps the
fields that cost least there. A tile is known up to a phase and a conjugation. Those follow from
its overlaps with its neighbours, as two leading eigenvectors, which removes whole walls at once.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import splu

_TILE = 8  # nodes, or two of the field's shortest wavelengths
_LEFT_OUT = 0.004  # of the atoms, in the faintest tiles
_TOLERANCE = 4.0  # nats, for which a field counts 1/e as much in a tile


class Mosaic:
    """Square tiles that overlap by half, and cover the cloud of a `density`."""

    def __init__(self, density: np.ndarray) -> None:
        side = np.sin(np.pi * (np.arange(_TILE) + 0.5) / _TILE)
        self._window, self._shape = np.outer(side, side).ravel(), density.shape
        tiles = sliding_window_view(np.arange(density.size).reshape(density.shape), (_TILE, _TILE))
        nodes = tiles[:: _TILE // 2, :: _TILE // 2].reshape(-1, _TILE**2)
        atoms = density.clip(0).ravel()[nodes] @ self._window**2
        order = atoms.argsort()
        self._nodes = nodes[np.sort(order[atoms[order].cumsum() > _LEFT_OUT * atoms.sum()])]
        self._mean = np.zeros(self._nodes.shape, complex)
        self._cost = np.full(len(self._nodes), np.inf)
        cover = self._sparse(np.ones(self._nodes.shape))
        self._pairs = (cover @ cover.T).nonzero()

    def add(self, field: np.ndarray, cost: np.ndarray) -> None:
        """A field, and minus its log-posterior at each node."""
        tiles, local = field.ravel()[self._nodes] * self._window, cost.ravel()[self._nodes]
        direct, mirrored = (self._mean * tiles.conj()).sum(1), (self._mean * tiles).sum(1)
        flip = abs(mirrored) > abs(direct)
        tiles[flip] = tiles[flip].conj()
        tiles *= np.exp(1j * np.angle(np.where(flip, mirrored, direct)))[:, None]
        local = local @ self._window
        self._cost = -_TOLERANCE * np.logaddexp(-self._cost / _TOLERANCE, -local / _TOLERANCE)
        self._mean += np.exp((self._cost - local) / _TOLERANCE)[:, None] * (tiles - self._mean)

    def field(self) -> np.ndarray:
        tiles, (i, j) = self._mean, self._pairs
        norms = np.linalg.norm(tiles, axis=1) + 1e-30
        # Where every field had a wall, the tiles say little about their neighbours.
        excess = (self._cost - np.quantile(self._cost, 0.6)).clip(0)
        trust = np.exp(-np.minimum(excess[i], excess[j]).clip(0, 60) / 15) * (i != j)

        def overlaps(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            return np.asarray(
                (self._sparse(left) @ self._sparse(right).T)[i, j] / norms[i] / norms[j]
            )

        direct, mirrored = overlaps(tiles.conj(), tiles), overlaps(tiles, tiles)
        couplings = csr_array((trust * (abs(direct) ** 2 - abs(mirrored) ** 2), (i, j)))
        signs = np.sign(_leading(couplings))
        for _ in range(4):
            signs = np.sign(couplings @ signs + 1e-9 * signs)
        tiles = np.where(signs[:, None] > 0, tiles, tiles.conj())
        direct = overlaps(tiles.conj(), tiles)
        links = trust * direct * abs(direct) ** 2 * np.sqrt(norms[i] * norms[j])
        phases = np.exp(1j * np.angle(_leading(csr_array((links, (i, j))))))
        return np.reshape(self._sparse(tiles * self._window).T @ phases, self._shape)

    def _sparse(self, tiles: np.ndarray) -> csr_array:
        starts = np.arange(len(tiles) + 1) * self._window.size
        shape = len(tiles), self._shape[0] * self._shape[1]
        return csr_array((tiles.ravel(), self._nodes.ravel(), starts), shape)


def _leading(couplings: csr_array) -> np.ndarray:
    """The vector that best satisfies the couplings, by inverse iteration on their Laplacian."""
    degrees = abs(couplings).sum(axis=1)
    degrees += 1e-3 * degrees.mean() + 1e-30
    solver = splu((diags_array(degrees) - couplings).tocsc())
    vector = (degrees == degrees.max()).astype(couplings.dtype)
    for _ in range(30):
        vector = solver.solve(degrees * vector / abs(vector).max())
    return vector
