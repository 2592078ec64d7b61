"""The flow of given vortices through a given density. Vectors are complex, v_x + i v_y.

    v = Σ_k s_k ∇θ_k + ∇χ,     ∇θ_k = i / (z − z_k)*

The smooth phase χ keeps the atoms in the cloud. It solves the continuity equation of a pattern
that turns at Ω, ∇·ρ(v − Ω ẑ × r) = 0, and so minimises ∫ ρ |v − Ω ẑ × r|². Lengths are in a
frame's pixels, with ħ = m = 1.
"""

from dataclasses import dataclass

import numpy as np

from bec_ray.phase.flow.cores import Cores

_BUMPS = 10  # Gaussians along each axis, of which χ is a sum


def swirl(offsets: np.ndarray) -> np.ndarray:
    """∇θ at complex offsets from a vortex of charge +1, and 0 on the vortex itself."""
    return np.asarray(1j * offsets / (offsets.real**2 + offsets.imag**2 + 1e-12))


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(first.real * second.real + first.imag * second.imag)


@dataclass(frozen=True, eq=False)
class Flow:
    """Vortices and a smooth phase, whose `amounts` are (bumps in y, bumps in x)."""

    places: np.ndarray
    charges: np.ndarray
    amounts: np.ndarray
    shape: tuple[int, int]

    def __add__(self, other: Flow) -> Flow:
        return Flow(
            self.places, self.charges + other.charges, self.amounts + other.amounts, self.shape
        )

    def __mul__(self, factor: float) -> Flow:
        return Flow(self.places, factor * self.charges, factor * self.amounts, self.shape)

    def phase(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """φ on the grid of these axes."""
        phase = _bumps(y, self.shape[0])[0] @ self.amounts @ _bumps(x, self.shape[1])[0].T
        for place, charge in zip(self.places, self.charges, strict=True):
            phase += charge * np.arctan2(y[:, None] - place.imag, x - place.real)
        return np.asarray(phase)

    def velocity(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """∇φ on the grid of these axes."""
        (along_y, slope_y), (along_x, slope_x) = _bumps(y, self.shape[0]), _bumps(x, self.shape[1])
        velocity = along_y @ self.amounts @ slope_x.T + 1j * (slope_y @ self.amounts @ along_x.T)
        grid = x + 1j * y[:, None]
        for place, charge in zip(self.places, self.charges, strict=True):
            if charge:
                velocity += charge * swirl(grid - place)
        return np.asarray(velocity)

    def at_cores(self) -> np.ndarray:
        """The flow that carries each vortex: all but its own swirl."""
        along_y, slope_y = _bumps(self.places.imag, self.shape[0])
        along_x, slope_x = _bumps(self.places.real, self.shape[1])
        smooth = (along_y @ self.amounts) * slope_x + 1j * (slope_y @ self.amounts) * along_x
        others = swirl(self.places[:, None] - self.places) @ self.charges
        return np.asarray(smooth.sum(axis=1) + others)


def solve_flows(cores: Cores, charges: np.ndarray) -> tuple[Flow, Flow]:
    """The flow of these charges, and what each unit of Ω adds to it in an elliptical cloud."""
    # Only cores without their blur are empty enough to tame the 1/r of their own flow.
    density = np.maximum(cores.envelope / cores.peak, 0) * cores.draw(cores.sizes, 0.0)
    density *= cores.outline > 0.01 * cores.peak
    rows, columns = density.shape
    x, y = np.arange(columns), np.arange(rows)
    (along_y, slope_y), (along_x, slope_x) = _bumps(y, rows), _bumps(x, columns)

    def gram(down: np.ndarray, across: np.ndarray) -> np.ndarray:
        pairs = [
            (part[:, :, None] * part[:, None]).reshape(len(part), -1) for part in (down, across)
        ]
        sums = (pairs[0].T @ density @ pairs[1]).reshape((_BUMPS,) * 4)
        return np.asarray(sums.transpose(0, 2, 1, 3).reshape(_BUMPS**2, -1))

    normal = gram(along_y, slope_x) + gram(slope_y, along_x)
    normal += 1e-6 * normal.max() * np.eye(_BUMPS**2)

    def closest(field: np.ndarray) -> np.ndarray:
        pull = (
            along_y.T @ (density * field.real) @ slope_x
            + slope_y.T @ (density * field.imag) @ along_x
        )
        return np.linalg.solve(normal, pull.ravel()).reshape(_BUMPS, _BUMPS)

    bare = Flow(cores.places, charges, np.zeros((_BUMPS, _BUMPS)), (rows, columns))
    turning = closest(1j * (cores.frame.places - cores.centre))
    return (
        Flow(cores.places, charges, closest(-bare.velocity(x, y)), bare.shape),
        Flow(cores.places, 0 * charges, turning, bare.shape),
    )


def _bumps(at: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Values and slopes (points, bumps) of Gaussians that span an axis."""
    width = 1.2 * length / (_BUMPS - 1)
    scaled = (at[:, None] - np.linspace(0, length - 1, _BUMPS)) / width
    values = np.exp(-0.5 * scaled**2)
    return values, -scaled * values / width
