"""Vortices: the zeros of a field, with the winding of the phase around each.

Positions are in pixels: x is the column and y the row, and a pixel's centre is a whole number.
A charge of +1 is a phase that rises from +x toward +y.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

# Outside a cloud the field is tiny and its phase winds at random. A place is inside where the
# density, smoothed over one oscillator length, is this share of what a typical atom sees.
CLOUD_SHARE = 0.12
_THIN, _SPECK = 0.04, 0.005  # a field's cloud ends at that share, and no part has fewer atoms
_WIDEST_CORE, _LEAST_HOLE = 4, 0.15  # radii, in healing lengths and in radii of the cloud
LEAST_CONFIDENCE = 0.8  # a charge that is less likely right is given as 0
LEAST_PROBABILITY = 0.5  # by default, a core that is less likely a vortex is not listed


def vortex_table(
    x: ArrayLike = (),
    y: ArrayLike = (),
    charge: ArrayLike = (),
    confidence: ArrayLike = 1.0,
    probability: ArrayLike | None = None,
) -> pa.Table:
    """The table of a result. A charge of 0 is undetermined.

    A method that judges a vortex and its charge together gives only the `confidence`, which is
    then the `probability` of a vortex too.
    """
    x, probability = np.asarray(x, float), confidence if probability is None else probability
    return pa.table(
        {
            "x": x,
            "y": np.asarray(y, float),
            "charge": np.asarray(charge, np.int8),
            "confidence": np.broadcast_to(np.asarray(confidence, float), x.shape).copy(),
            "probability": np.broadcast_to(np.asarray(probability, float), x.shape).copy(),
        }
    )


def places_of(vortices: pa.Table) -> np.ndarray:
    """As column + i row."""
    return np.asarray(vortices["x"].to_numpy() + 1j * vortices["y"].to_numpy())


def windings(psi: np.ndarray) -> np.ndarray:
    """The circulation over 2π around each group of 4 pixels: int8, (rows − 1, columns − 1)."""
    phase = np.angle(psi) / (2 * np.pi)
    along_x, along_y = np.rint(np.diff(phase, axis=1)), np.rint(np.diff(phase, axis=0))
    # The unwrapped steps sum to zero, so only the whole turns that wrapping removes are left.
    turns: np.ndarray = along_x[1:] - along_x[:-1] + along_y[:, :-1] - along_y[:, 1:]
    return turns.astype(np.int8)


def find_vortices(psi: np.ndarray) -> pa.Table:
    """Every vortex of a complex image, at sub-pixel positions. See also `in_cloud`."""
    turns = windings(psi)
    row, column = np.nonzero(turns)
    u, v = _bilinear_zero(*(psi[row + i, column + j] for i in (0, 1) for j in (0, 1)))
    return vortex_table(column + u, row + v, np.sign(turns[row, column]))


def exact_vortices(psi: np.ndarray) -> pa.Table:
    """The vortices of a field's cloud, without the windings of the empty space around or within it.

    Space is empty where a disk wider than a core fits into the thin part. That width comes from
    the steepest slope of |ψ|, so no trap and no unit is needed.
    """
    from scipy.ndimage import distance_transform_edt, label

    found, amplitude = find_vortices(psi), abs(psi)
    if not len(found):
        return found
    typical = typical_density(density := amplitude**2)
    parts, _ = label(density > _THIN * typical)
    atoms = np.bincount(parts.ravel(), density.ravel())
    dense = (parts > 0) & (atoms >= min(_SPECK * atoms.sum(), atoms[1:].max()))[parts]
    within = np.where(dense, amplitude, np.nan)
    slope = max(np.nanmax(abs(np.diff(within, axis=axis)), initial=0) for axis in (0, 1))
    widest = _LEAST_HOLE * np.sqrt(dense.sum() / np.pi)
    radius = max(widest / max(1, widest * slope / (_WIDEST_CORE * np.sqrt(typical))), 2)
    margin = int(radius) + 2
    near = distance_transform_edt(~np.pad(dense, margin)) <= radius
    cloud = (distance_transform_edt(near) > radius)[margin:-margin, margin:-margin]
    cells = cloud[1:, 1:] & cloud[1:, :-1] & cloud[:-1, 1:] & cloud[:-1, :-1]
    return found.filter(cells[windings(psi) != 0])


def typical_density(density: np.ndarray) -> float:
    """What a typical atom sees: Σn²/Σn."""
    return float(np.average(density, weights=density / density.max()))


def in_cloud(
    places: np.ndarray, density: np.ndarray, pixel_x0: float, share: float = CLOUD_SHARE
) -> np.ndarray:
    """Which complex places lie inside the cloud of a density image with no background."""
    x, y, stride = places.real, places.imag, max(1, int(0.2 / pixel_x0))

    def smoother(length: int) -> np.ndarray:
        offsets = (np.arange(0, length + stride, stride)[:, None] - np.arange(length)) * pixel_x0
        return np.exp(-0.5 * offsets**2)

    smooth = smoother(len(density)) @ density @ smoother(density.shape[1]).T
    local = smooth[np.rint(y / stride).astype(int), np.rint(x / stride).astype(int)]
    return np.asarray(local * smooth.sum() > share * (smooth**2).sum())


def _bilinear_zero(
    first: np.ndarray, right: np.ndarray, below: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (u, v) in the unit square where the interpolation of four corner values vanishes."""
    a, b, c, d = first, right - first, below - first, last - right - below + first

    def cross(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        return np.imag(p.conj() * q)

    # a + b u + (c + d u) v = 0 needs the two brackets parallel, which is quadratic in u.
    square, linear, constant = cross(b, d), cross(a, d) + cross(b, c), cross(a, c)
    root = np.sqrt(np.maximum(linear**2 - 4 * square * constant, 0))
    half = -(linear + np.copysign(root, linear)) / 2
    with np.errstate(all="ignore"):
        u = np.array([constant / half, half / square])
        v = -((a + b * u) / (c + d * u)).real
    u, v = np.nan_to_num(u, nan=9), np.nan_to_num(v, nan=9)
    best = np.maximum(abs(u - 0.5), abs(v - 0.5)).argmin(axis=0), np.arange(len(a))
    return u[best].clip(0, 1), v[best].clip(0, 1)


def phase_gradient(psi: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """∇φ = Im(∇ψ/ψ), shape (2, rows, columns), from ψ and its slopes; 0 where ψ vanishes."""
    density = abs(psi) ** 2
    current = (psi.conj() * slopes).imag
    nonzero = density > np.finfo(density.dtype).tiny
    return np.divide(current, density, out=np.zeros_like(current), where=nonzero)
