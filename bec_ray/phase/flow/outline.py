"""The outline of a cloud and the background around it, before any core is known."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median_filter
from scipy.optimize import least_squares

from bec_ray.phase.flow.frame import Frame

_SIDE = 44  # pixels that are enough for an outline
_OUTSIDE = 1.2  # radii, beyond which a condensate has no atoms
_HALO_WIDTHS = (0.75, 0.9, 1.15, 1.6)  # of a thermal cloud, in the condensate's radii


@dataclass(frozen=True)
class Outline:
    """The density peak × (1 − q²)^power, softened over `edge`, in the image's pixels.

    With u = z − centre, q = |u + skew ū| / radius. The power is 1 for a 2D condensate in a
    harmonic trap, 1.5 for a 3D one, and near 0 in a box.
    """

    centre: complex
    radius: float
    skew: complex
    peak: float
    power: float
    edge: float

    def scaled(self, places: np.ndarray) -> np.ndarray:
        """Complex coordinates in which the cloud is the unit disc."""
        offsets = places - self.centre
        return np.asarray((offsets + self.skew * offsets.conj()) / self.radius)

    def density(self, places: np.ndarray) -> np.ndarray:
        inside = (1 - abs(self.scaled(places)) ** 2) / self.edge
        rise = np.logaddexp(0, inside) * self.edge
        # The fall outside is as steep for a box, whose power would otherwise stretch it.
        wall = (1 + np.tanh(inside / 2)) / 2
        return np.asarray(self.peak * rise**self.power * wall ** max(1 - self.power, 0))

    @property
    def semi_axes(self) -> tuple[float, float]:
        """The long and the short one."""
        return self.radius / (1 - abs(self.skew)), self.radius / (1 + abs(self.skew))

    @property
    def reach(self) -> complex:
        """Half of the width and height of the box around the cloud."""
        sides = complex(abs(1 - self.skew), abs(1 + self.skew))
        return sides * self.radius / (1 - abs(self.skew) ** 2)


def fit_outline(frame: Frame, start: Outline | None = None) -> tuple[Outline, np.ndarray] | None:
    """The best outline on a tilted plane, and that plane's three terms; None without any cloud.

    Without a `start` the power is at least 1, since cores flatten a cloud as if it were in a box.
    """
    frame, flattest = frame.at_most(_SIDE), 0 if start else 0.999
    start = start or _first_guess(frame)
    if start is None or np.count_nonzero(used := frame.weights > 0) < 36:
        return None
    places, values, root = frame.image_places[used], frame.values[used], frame.weights[used] ** 0.5
    plane = _polynomials(places, start)[:, :3]
    solver = np.linalg.pinv(plane * root[:, None]) * root

    def outline(p: np.ndarray) -> Outline:
        centre = start.centre + start.radius * complex(p[0], p[1])
        skew = complex(p[3], p[4])
        return Outline(centre, start.radius * p[2], skew, start.peak * p[5], p[6], p[7])

    def residuals(p: np.ndarray) -> np.ndarray:
        rest = values - outline(p).density(places)
        return np.asarray((rest - plane @ (solver @ rest)) * root / start.peak)

    low, high = [-1, -1, 0.4, -0.6, -0.6, 0.2, flattest, 0.015], [1, 1, 2.5, 0.6, 0.6, 5, 2.5, 0.3]
    first = np.clip(
        [0, 0, 1, start.skew.real, start.skew.imag, 1, start.power, start.edge], low, high
    )
    best = least_squares(residuals, first, bounds=(low, high), ftol=1e-2, max_nfev=12)
    found = outline(best.x)
    level, *tilt = solver @ (values - found.density(places))
    tilt = np.array(tilt) / start.radius
    shift = found.centre - start.centre
    return found, np.array([level + tilt @ [shift.real, shift.imag], *(tilt * found.radius)])


def without_background(frame: Frame, outline: Outline, plane: np.ndarray) -> tuple[Frame, float]:
    """The frame less the simplest background that fits outside the cloud, and its central value.

    It is uniform, a plane, a quadratic, or a plane with the Gaussian halo of a thermal cloud.
    Where the cloud fills the frame, the outline's own `plane` is all there is to go by.
    """

    def terms(places: np.ndarray) -> np.ndarray:
        halos = np.exp(-0.5 * (abs(outline.scaled(places))[..., None] / _HALO_WIDTHS) ** 2)
        return np.concatenate([_polynomials(places, outline), halos], axis=-1)

    coarse = frame.at_most(_SIDE)
    edge = np.sqrt(_OUTSIDE**2 + 3 * outline.edge)
    outside = (abs(outline.scaled(coarse.image_places)) > edge) & (coarse.weights > 0)
    chosen, amounts, best = [0, 1, 2], plane, np.inf
    if (count := np.count_nonzero(outside)) > 0.05 * outside.size:
        root = np.sqrt(coarse.weights[outside] / coarse.weights[outside].mean())
        design, values = terms(coarse.image_places[outside]), coarse.values[outside] * root
        halos = [[0, 1, 2, 6 + index] for index in range(len(_HALO_WIDTHS))]
        for columns in [[0], [0, 1, 2], *halos, [0, 1, 2, 3, 4, 5]]:
            part = design[:, columns] * root[:, None]
            fitted = np.linalg.lstsq(part, values)[0]
            # The floor keeps the faint skirts of a clean cloud from passing for a halo.
            variance = np.mean((values - part @ fitted) ** 2) + (0.025 * outline.peak) ** 2
            if (cost := count * np.log(variance) + 12 * len(columns)) < best:
                chosen, amounts, best = columns, fitted, cost
    background = terms(frame.image_places)[..., chosen] @ amounts
    central = float(terms(np.array([outline.centre]))[0, chosen] @ amounts)
    return replace(frame, values=frame.values - background), central


def _polynomials(places: np.ndarray, outline: Outline) -> np.ndarray:
    z = (places - outline.centre) / outline.radius
    x, y = z.real, z.imag
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)


def _first_guess(frame: Frame) -> Outline | None:
    """From the moments of the brighter half of the cloud, which is 1/√2 of a parabola's radius."""
    if not (used := frame.weights > 0).any():
        return None
    values = median_filter(np.where(used, frame.values, np.median(frame.values[used])), 3)
    floor, top = np.percentile(values, [15, 99.7])
    bright = frame.image_places[values > (floor + top) / 2]
    if len(bright) < 6 or not top > floor:
        return None
    offsets = bright - bright.mean()
    spread = np.mean(abs(offsets) ** 2)
    skew = complex(-0.5 * np.mean(offsets**2) / spread)
    return Outline(complex(bright.mean()), 2 * float(np.sqrt(spread)), skew, top - floor, 1.0, 0.06)
