"""The flow that vortices make in a cloud of any outline, through whose walls no gas may pass."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

FLIGHT_PIXEL = 0.38  # of √(ħt/m): on such pixels, every free flight is the same
_EMPTY = 0.02  # of the envelope's peak amplitude


class WallFlow:
    """The phase φ with ∇·n∇(θ + φ) = 0, where θ = Σ q arg(z − place) and n = `amplitude`².

    In a disk, φ is the phase of the vortices' images. Places are column + i row.
    """

    def __init__(self, amplitude: np.ndarray) -> None:
        self.inside = amplitude > _EMPTY * amplitude.max()
        rows, columns = np.nonzero(self.inside)
        self.points, number = (
            columns + 1j * rows,
            np.cumsum(self.inside).reshape(amplitude.shape) - 1,
        )
        across, down = self.inside[:, :-1] & self.inside[:, 1:], self.inside[:-1] & self.inside[1:]
        self._starts = np.r_[number[:, :-1][across], number[:-1][down]]
        self._ends = np.r_[number[:, 1:][across], number[1:][down]]
        nodes, own = sparse.eye_array(len(rows), format="csr"), amplitude[self.inside].astype(float)
        steps = nodes[self._ends] - nodes[self._starts]
        currents = steps.T @ sparse.diags_array(own[self._starts] * own[self._ends])
        self._solver = splu((currents @ steps + 1e-9 * nodes).tocsc(), permc_spec="MMD_AT_PLUS_A")
        # θ has no divergence of its own, but on a grid it seems to near a core.
        enclosed = abs(steps).sum(axis=0) == 4
        self._source = (sparse.diags_array(own**2 * enclosed) @ steps.T - currents).tocsr()

    def phase(self, places: np.ndarray, charges: np.ndarray) -> np.ndarray:
        """φ on the grid, and 0 outside the cloud."""
        offsets = (self.points - places[:, None]).astype(np.complex64)
        turns = np.angle(offsets[:, self._ends] * offsets[:, self._starts].conj())
        source, phase = self._source @ (charges @ turns), np.zeros(self.inside.shape)
        phase[self.inside] = self._solver.solve(source - source.mean())
        return phase
