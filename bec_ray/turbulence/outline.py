"""A cloud's outline, and the flow of point vortices within it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bec_ray.core.errors import InputError, check_number
from bec_ray.imaging.pixels import block_means

_LEVEL = 0.3  # of the typical density. A box's wall stays near this contour in a short flight.
_BLOCKS, _BLUR = 80, 1.2  # along the image, and σ in those blocks
_LEAST_HOLE = 0.04  # of the cloud's area; anything smaller is taken for cores
_CORNERS = 48  # of the outer curve; a hole has half as many


@dataclass(frozen=True, eq=False)
class Outline:
    """Closed polygons of places x + iy: the outer wall, anticlockwise, and then any holes."""

    curves: tuple[np.ndarray, ...]

    @classmethod
    def through(cls, curves: Sequence[np.ndarray], corners: int = _CORNERS) -> Self:
        """With evenly spaced corners. The largest curve is the outer one."""
        outer, *holes = sorted(curves, key=lambda curve: -abs(_area(curve)))
        spaced = [_spaced(outer, corners), *(_spaced(hole, corners // 2)[::-1] for hole in holes)]
        return cls(tuple(spaced))

    @classmethod
    def of(cls, given: Any) -> Outline:
        """From a user's polygon, as x + iy or as (corners, 2); or from a list of them."""
        if isinstance(given, Outline):
            return given
        try:
            first = np.asarray(given[0])
            several = first.ndim == (1 if first.dtype.kind == "c" else 2)
            curves = [np.asarray(curve) for curve in (given if several else [given])]
            curves = [curve if curve.dtype.kind == "c" else curve @ [1, 1j] for curve in curves]
            if all(curve.ndim == 1 and 0 < abs(_area(curve)) < np.inf for curve in curves):
                return cls.through(curves, 4 * _CORNERS)
        except TypeError, ValueError, LookupError:
            pass
        raise InputError(
            "outline must be `disk(radius, centre)`, or a polygon's corners as x + iy or as "
            "(corners, 2), or a list of a wall and its holes."
        )

    @cached_property
    def radius(self) -> float:
        """Of the disk with the same area."""
        return float(np.sqrt(sum(map(_area, self.curves)) / np.pi))

    @cached_property
    def centre(self) -> complex:
        """Of the area."""
        start, end = self._sides
        doubled = (start.conj() * end).imag
        return complex(doubled @ (start + end) / (3 * doubled.sum()))

    @cached_property
    def _sides(self) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate(self.curves), np.concatenate([np.roll(c, -1) for c in self.curves])

    def scaled(self, factor: float) -> Outline:
        return Outline(tuple(factor * curve for curve in self.curves))

    def couplings(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """G, for which the energy is Σ qᵢ Gᵢⱼ qⱼ; and whether each place is inside.

        Gᵢⱼ = −ln(rᵢⱼ/R) + hᵢⱼ and Gᵢᵢ = hᵢᵢ, where h is the stream function of the images. They are
        sheets of vorticity on the sides, which make each curve a streamline, with no circulation
        around a hole. In a disk, hᵢⱼ = ln|1 − zᵢ z̄ⱼ/R²|. A vortex outside has no energy.
        """
        start, end, z = ((each - self.centre) / self.radius for each in (*self._sides, places))
        among, _ = _seen_from((start + end) / 2, start, end)
        logs, angles = _seen_from(z, start, end)
        owner = np.repeat(np.eye(len(self.curves)), list(map(len, self.curves)), axis=0)
        holes, inside = owner[:, 1:], abs(angles.sum(axis=1)) > np.pi
        # The outer wall's stream function is 0, and a hole's is whatever leaves it no vorticity.
        # Adding the constant 1 to every logarithm changes nothing for a neutral whole, and keeps
        # the matrix from being singular, as it would be for a wall of radius 1.
        matrix = np.block([[among + 1, holes], [holes.T, np.zeros((holes.shape[1],) * 2)]])
        sources = np.vstack([logs.T + 1, np.zeros((holes.shape[1], len(z)))])
        images = sources.T @ np.linalg.solve(matrix, sources) - 1
        apart = abs(z[:, None] - z) + np.eye(len(z))
        return (images - np.log(apart.clip(1e-6))) * np.outer(inside, inside), inside


def disk(radius: float, centre: complex | tuple[float, float] = 0) -> Outline:
    """The outline of a round box, in the unit of the vortices' places. `centre` is (x, y)."""
    given = np.ravel(centre)
    if given.dtype.kind not in "iufc" or len(given) not in (1, 2) or not np.isfinite(given).all():
        raise InputError(f"centre must be (x, y), or x + iy, got {centre!r}.")
    middle = given @ np.array([1, 1j])[: len(given)]
    turns = np.exp(2j * np.pi * np.arange(4 * _CORNERS) / (4 * _CORNERS))
    return Outline((middle + check_number("radius", radius, above=0) * turns,))


def find_outline(
    density: np.ndarray, corner: complex = 0, pixel: float = 1, *, background: bool = True
) -> Outline | None:
    """Of the largest cloud in an image whose first pixel is at `corner`; None if it has none.

    Any `background` is taken from the image's emptiest edge.
    """
    from scipy.ndimage import gaussian_filter
    from skimage.measure import find_contours

    size = max(1, min(max(density.shape) // _BLOCKS, min(density.shape) // 4))
    blocks = block_means(density, size)
    if not (known := np.isfinite(blocks)).any():
        return None
    edges = [edge[np.isfinite(edge)] for edge in (*blocks[[0, -1]], *blocks.T[[0, -1]])]
    floor = min((edge.mean() for edge in edges if len(edge)), default=0) * background
    values, weights = gaussian_filter(
        [np.where(known, blocks - floor, 0), known], (0, *[_BLUR] * 2)
    )
    smooth = values / weights.clip(0.1)
    if not smooth.max() > 0:
        return None
    bright = smooth[smooth > 0.1 * smooth.max()] / smooth.max()
    level = _LEVEL * smooth.max() * (bright @ bright) / bright.sum()
    contours = find_contours(np.pad(smooth, 1), level)
    curves = [
        (each[:, ::-1] @ [1, 1j] - 1 - 1j) * size + (size - 1) * (0.5 + 0.5j) for each in contours
    ]
    areas = np.array(list(map(_area, curves)))
    outer = curves[largest := abs(areas).argmax()]
    spare = 0.2 * max(np.ptp(outer.real), np.ptp(outer.imag)) + size
    if size > 1 and 14 * spare < max(density.shape):  # a small cloud needs finer blocks
        left, top = (max(int(along.min() - spare), 0) for along in (outer.real, outer.imag))
        right, bottom = (int(along.max() + spare) + 1 for along in (outer.real, outer.imag))
        crop = density[top:bottom, left:right] - floor
        return find_outline(crop, corner + pixel * complex(left, top), pixel, background=False)
    holes = [
        curve
        for curve, share in zip(curves, areas / areas[largest], strict=True)
        if share < -_LEAST_HOLE and _encloses(outer, curve[0])
    ]
    return Outline.through([corner + pixel * curve for curve in (outer, *holes)])


def _area(curve: np.ndarray) -> float:
    """Positive if it runs anticlockwise."""
    return float((curve[:-1].conj() @ curve[1:] + curve[-1].conj() * curve[0]).imag / 2)


def _encloses(curve: np.ndarray, place: complex) -> bool:
    return bool(abs(np.angle((np.roll(curve, -1) - place) / (curve - place)).sum()) > np.pi)


def _spaced(curve: np.ndarray, corners: int) -> np.ndarray:
    """Anticlockwise."""
    closed = np.append(curve, curve[0])[:: 1 if _area(curve) > 0 else -1]
    along = np.append(0, abs(np.diff(closed)).cumsum())
    return np.asarray(np.interp(np.arange(corners) * along[-1] / corners, along, closed))


def _seen_from(z: np.ndarray, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(places, sides): the mean of ln|z − s| along each side, and the angle that it subtends."""
    w = (z[:, None] - start) / (end - start)
    u, v = w.real, w.imag
    angles = np.arctan2(v, u * (u - 1) + v * v)
    first, last = (np.log(each * each + v * v + 1e-300) / 2 for each in (u, u - 1))
    return np.log(abs(end - start)) + u * first + (1 - u) * last + v * angles - 1, angles
