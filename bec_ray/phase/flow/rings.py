"""The density on rings around each core, as angular harmonics.

Lengths are in each core's own healing length, and the density is relative to that of cores which
do not deform each other. Both come from the rings themselves, so no fit of the cloud is needed.
"""

from collections.abc import Callable

import numpy as np
from scipy import fft
from scipy.ndimage import map_coordinates, spline_filter

ORDERS = np.arange(7)
RADII = np.array([0.35, 0.7, 1.05, 1.45, 1.9, 2.4, 3.0, 3.7, 4.5, 5.5, 6.7, 8.2, 10.3, 13.5])
CROWD = [1, 4, 6, 8, 10, 12]  # the rings on which the other cores' own holes are also given
TURN = np.exp(2j * np.pi * np.arange(28) / 28)
_GAUGES = np.array([1.0, 2.0, 3.0, 4.2])[:, None] * np.exp(2j * np.pi * np.arange(9) / 9)
_THINNEST = 0.12  # of the peak density; further out, cores grow no more

Sampler = Callable[[np.ndarray], np.ndarray]


def read_rings(
    density: np.ndarray, places: np.ndarray, width: float, *, sharp: bool
) -> dict[str, np.ndarray]:
    """From a `density` whose peak is about 1, and a guess at a central core's width in pixels.

    In a `sharp` image the places are first moved to the least density. Returns those `places`,
    each core's healing length `sizes` and density `levels`, and complex `harmonics`
    (cores, orders, rings): those of the other cores' holes, and then those of the image.
    """
    spline = spline_filter(density, 5, mode="mirror")

    def raw(at: np.ndarray) -> np.ndarray:
        return np.asarray(
            map_coordinates(spline, [at.imag, at.real], order=5, mode="mirror", prefilter=False)
        )

    for _ in range(2 * sharp):
        places = places + _newton_step(raw, places)
    floor = np.median(raw(places))

    def seen(at: np.ndarray) -> np.ndarray:
        inside = (abs(2 * at.real / density.shape[1] - 1) < 1) & (
            abs(2 * at.imag / density.shape[0] - 1) < 1
        )
        return np.asarray(np.maximum(raw(at) - floor, 0) * inside)

    sizes, levels = _gauge(seen, places, width)
    points = places[:, None, None] + sizes[:, None, None] * RADII[:, None] * TURN
    own = core_profile(RADII**2)[:, None]
    others = _holes(points, places, sizes) / own
    # A logarithm makes the cloud's slope and a core's deformation add. The 0.15 tames other cores.
    change = np.log((seen(points) / (levels[:, None, None] * own) + 0.15) / (others + 0.15))
    rings = np.concatenate([others[:, CROWD] - 1, change], axis=1)
    harmonics = fft.rfft(rings, norm="forward")[..., ORDERS].swapaxes(1, 2).astype(np.complex64)
    return {"places": places, "sizes": sizes, "levels": levels, "harmonics": harmonics}


def core_profile(squared: np.ndarray) -> np.ndarray:
    """Berloff's Padé form of a lone vortex's density, at this squared distance in ξ."""
    t = 2 * squared
    return np.asarray(t * (0.3437 + 0.0286 * t) / (1 + t * (0.3333 + 0.0286 * t)))


def _holes(points: np.ndarray, places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    x, y = (
        np.subtract.outer(part(places), part(points), dtype=np.float32).reshape(len(places), -1)
        for part in (np.real, np.imag)
    )
    squared = (x * x + y * y) / (sizes[:, None] ** 2).astype(np.float32)
    return np.asarray(core_profile(squared).prod(axis=0).reshape(points.shape))


def _gauge(seen: Sampler, places: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Each core's ξ = width/√level, and its level, at which the first ring has its due density."""
    levels = np.full(len(places), 0.6)
    for _ in range(4):
        sizes = width / np.sqrt(levels)
        points = places[:, None, None] + sizes[:, None, None] * _GAUGES
        found, due = seen(points).sum(axis=2), _holes(points, places, sizes).sum(axis=2)
        before = levels
        levels = np.maximum(found[:, 1:].sum(axis=1) / due[:, 1:].sum(axis=1), _THINNEST)
        excess = found[:, 0] / (levels * due[:, 0]) * (before / levels) ** 0.5
        width /= float(np.clip(np.median(excess), 0.7, 1.4))
    return width / np.sqrt(levels), levels


def _newton_step(density: Sampler, places: np.ndarray) -> np.ndarray:
    step = 0.05
    y, x = np.mgrid[-1:2, -1:2].reshape(2, 9)
    return step * vertex(density(places[:, None] + step * (x + 1j * y)), 0.25 / step)[0]


def vertex(values: np.ndarray, reach: float = 1) -> tuple[np.ndarray, np.ndarray]:
    """The complex offset and the value of the least of a quadratic through (n, 3 × 3) values."""
    y, x = np.mgrid[-1:2, -1:2].reshape(2, 9)
    design = np.stack([x**0, x, y, x * x / 2, x * y, y * y / 2], axis=1)
    level, gx, gy, xx, xy, yy = np.linalg.pinv(design) @ values.T
    determinant = np.maximum(xx * yy - xy**2, 1e-30)
    dx, dy = np.clip(np.array([xy * gy - yy * gx, xy * gx - xx * gy]) / determinant, -reach, reach)
    return dx + 1j * dy, level + (gx * dx + gy * dy) / 2
