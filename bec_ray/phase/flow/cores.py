"""The image of a smooth cloud with vortex cores, and its least-squares fit.

    image = envelope × (1 − depth × (1 − Π_k (1 − hole_k)))

A hole has the Gross–Pitaevskii profile, written as a sum of Gaussians so that its blur is exact.
Its healing length, ξ = 1/√(gρ), follows the envelope. Lengths are in the frame's pixels.
"""

from dataclasses import replace

import numpy as np

from bec_ray.phase.flow.frame import Frame, local_mean, sample, smooth
from bec_ray.phase.flow.outline import Outline, fit_outline

# 1 − |ψ|² of a vortex in a uniform gas, to 0.005: widths in ξ, and shares. The last is its tail.
_WIDTHS, _SHARES = np.array([0.7285, 1.3649]), np.array([0.611, 0.389])
_TAIL_WIDTH, _TAIL_SHARE = 4.017, 0.0466
_STIFFNESS = 3.5  # the envelope is smooth over this many core widths
_THINNEST = 0.15  # of the peak density; further out, cores grow no more
NOISE_FLOOR = 1e-3  # of the peak density; it stands for the errors of the model
_DEPTH_SPREAD = 0.05  # how far from empty a core is expected to be


class Cores:
    """A fit in progress. `refine` improves it for the present set of `places`.

    Attributes:
        places: complex (cores,).
        healing: ξ at the peak density.
        depth: the share of the envelope that a core removes; under 1 if something fills it.
        envelope, holes, model, residual: (rows, columns).
        variance: of the camera's noise, in each pixel of weight 1.
        sharp: whether the places are zeros that the image itself shows.
        roughness: the spread that sound gives to the apparent depth of a core.
    """

    def __init__(self, frame: Frame, cloud: Outline, healing: float) -> None:
        self.frame, self.cloud, self.healing, self.depth = frame, cloud, healing, 1.0
        self.places, self.roughness = np.zeros(0, complex), 0.0
        self.sharp = False
        self.envelope = self.outline = cloud.density(frame.image_places)
        self.update()
        self.measure_noise()

    @property
    def width(self) -> float:
        """The size of a central core in the image."""
        return float(np.hypot(self.healing, self.frame.blur))

    @property
    def centre(self) -> complex:
        return (self.cloud.centre - self.frame.origin) / self.frame.step

    @property
    def weights(self) -> np.ndarray:
        return np.asarray(self.frame.weights / self.variance)

    def healing_at(self, density: np.ndarray) -> np.ndarray:
        return np.asarray(self.healing / np.sqrt(np.maximum(density / self.peak, _THINNEST)))

    @property
    def peak(self) -> float:
        return float(self.outline.max())

    @property
    def noise(self) -> float:
        """Of a typical pixel, as a share of the peak."""
        return float(np.sqrt(np.median(self.variance))) / self.peak

    def update(self) -> None:
        """Draw the holes, and fit the envelope to them: the outline, and a smooth correction."""
        self.sizes = self.healing_at(sample(self.envelope, self.places))
        self.patches = Patches(
            self.frame, self.places, 4 * np.hypot(1.6 * self.healing, self.frame.blur)
        )
        self.holes = self.draw(self.sizes, self.frame.blur)
        self.shape = 1 - self.depth * (1 - self.holes)
        weights, drawn = self.frame.weights, self.outline * self.shape
        scale = (weights * drawn * self.frame.values).sum() / (weights * drawn**2).sum()
        self.outline = self.outline * np.clip(scale, 0.5, 2)
        self.envelope = self.outline + self.absorbed(self.frame.values - self.outline * self.shape)
        self.model = self.envelope * self.shape
        self.residual = np.where(weights > 0, self.frame.values - self.model, 0)

    def refit_outline(self) -> None:
        """Fit the outline again, with the holes filled in."""
        filled = replace(self.frame, values=self.envelope + self.residual)
        if found := fit_outline(filled, self.cloud):
            peak, self.cloud = self.peak, found[0]
            self.outline = self.cloud.density(self.frame.image_places)
            self.healing *= np.sqrt(peak / self.peak)
            self.update()

    def absorbed(self, change: np.ndarray) -> np.ndarray:
        """The smooth change of the envelope that best makes this change of the image."""
        taper = np.sqrt(self.outline / self.peak + 0.03)
        shape = taper * np.maximum(self.shape, 1e-3)
        weights = self.frame.weights * shape**2
        return taper * local_mean(change / shape, weights, _STIFFNESS * self.width)

    def fine_envelope(self) -> np.ndarray:
        """The envelope with the finer detail that the residual holds."""
        shape = np.maximum(self.shape, 1e-3)
        weights = self.frame.weights * shape**2
        return self.envelope + local_mean(self.residual / shape, weights, 1.5 * self.width)

    def profiles(self, sizes: np.ndarray, blur: float) -> tuple[np.ndarray, np.ndarray]:
        """Each hole on its patch, without its tail, and its slope −∂/∂r over r."""
        own = (sizes[:, None] * _WIDTHS) ** 2
        spread = own + blur**2
        across, down = (
            np.exp(-0.5 * offsets[:, None] ** 2 / spread[..., None])
            for offsets in self.patches.axes
        )
        down = (down * (0.9999 * _SHARES * own / spread)[..., None]).transpose(0, 2, 1)
        return down @ across, (down / spread[:, None]) @ across

    def draw(self, sizes: np.ndarray, blur: float) -> np.ndarray:
        """Π (1 − hole) over the frame."""
        spread = (_TAIL_WIDTH * sizes[:, None]) ** 2 + blur**2
        rows, columns = self.frame.values.shape
        across, down = (
            np.exp(-0.5 * np.minimum((np.arange(length) - centres[:, None]) ** 2 / spread, 200))
            for length, centres in ((columns, self.places.real), (rows, self.places.imag))
        )
        tails = _TAIL_SHARE * down.T @ across
        return np.asarray(
            np.exp(self.patches.add(np.log1p(-self.profiles(sizes, blur)[0])) - tails)
        )

    def refine(self, steps: int, *, places: bool = True) -> None:
        """Gauss–Newton steps for each place, and for the common size and depth."""
        for _ in range(steps if len(self.places) else 0):
            # Sound is a share of the density, so the darkest pixels say most about a place.
            sound = (3 * self.width * self.roughness * (self.model + 0.15 * self.peak)) ** 2
            weights = self.frame.weights / (self.variance + sound * self.frame.weights)
            self._resize(weights)
            if places:
                self._move(weights)
            self.update()

    def _move(self, weights: np.ndarray) -> None:
        hole, slope = self.profiles(self.sizes, self.frame.blur)
        others = self.patches.cut(self.depth * self.envelope * self.holes) / (1 - hole)
        pull, near = -others * slope * self.patches.offsets, self.patches.cut(weights)
        move = (near * pull * self.patches.cut(self.residual)).sum(axis=(1, 2))
        move /= (near * abs(pull) ** 2).sum(axis=(1, 2)) / 1.6 + 1e-300
        self.places = self.places + move / np.maximum(1, abs(move) / (0.3 * self.width))

    def _resize(self, weights: np.ndarray) -> None:
        grown = (self.draw(1.02 * self.sizes, self.frame.blur) - self.holes) / 0.02
        changes = self.envelope * np.stack([self.depth * grown, self.holes - 1])
        changes = (changes - self.shape * self.absorbed(changes)).reshape(2, -1)
        weighted = changes * weights.ravel()
        normal = weighted @ changes.T + np.diag([1, _DEPTH_SPREAD**-2])
        slope = weighted @ self.residual.ravel() + [0, (1 - self.depth) * _DEPTH_SPREAD**-2]
        growth, deepening = np.linalg.solve(normal, slope).clip(-0.2, 0.2)
        self.healing = float(min(self.healing * np.exp(growth), min(self.holes.shape) / 8))
        self.depth = float(np.clip(self.depth + deepening, 0.4, 1.15))

    def measure_noise(self) -> None:
        """The camera's noise from the finest scale of the residual, and sound from a core's."""
        weights = self.frame.weights

        def finest(values: np.ndarray, middle: int) -> np.ndarray:
            for _ in range(2):
                values = (values[2:] + values[:-2] + middle * values[1:-1]).T
            return values

        # The filter (1, −2, 1)⊗(1, −2, 1), over its variance (1, 4, 1)⊗(1, 4, 1).
        spread = finest(1 / np.maximum(weights, 1e-12), 4)
        used = spread < 1e11
        power = (finest(self.residual, -2) ** 2 / spread)[used]
        level = np.clip(self.model / self.peak, 0, 1.5)
        floor, rise = _variance_line(power, level[1:-1, 1:-1][used])
        self.variance = floor + rise * level + (NOISE_FLOOR * self.peak) ** 2
        inside = (self.envelope > 0.3 * self.peak) & (weights > 0)
        depth, variance = self.dips(self.healing)
        if inside.any():
            excess = np.minimum(depth[inside] ** 2, 9 * (1.48 * np.median(abs(depth[inside]))) ** 2)
            share = 1 / (variance[inside] + np.median(variance[inside]))
            self.roughness = float(
                np.sqrt(max(np.average(excess - variance[inside], weights=share), 1e-6))
            )

    def dips(self, healing: float) -> tuple[np.ndarray, np.ndarray]:
        """At each pixel, the depth of one more core that fits best, and its variance from noise."""
        width = float(np.hypot(healing, self.frame.blur))
        contrast = self.depth * (healing / width) ** 2
        weighted = self.weights * self.model
        norm = smooth(weighted * self.model, width / np.sqrt(2)) + 1e-30
        depth = -smooth(weighted * self.residual, width) / (norm * contrast)
        return depth, 1 / (norm * contrast**2)


class Patches:
    """A square of pixels around each core: arrays of shape (cores, side, side)."""

    def __init__(self, frame: Frame, places: np.ndarray, reach: float) -> None:
        self._shape = rows, columns = frame.values.shape
        steps = np.arange(-int(reach) - 1, int(reach) + 2)
        x, y = (np.rint(part).astype(int)[:, None] + steps for part in (places.real, places.imag))
        self.axes = x - places.real[:, None], y - places.imag[:, None]
        self.offsets = self.axes[0][:, None] + 1j * self.axes[1][..., None]
        inside = ((x >= 0) & (x < columns))[:, None] & ((y >= 0) & (y < rows))[..., None]
        self._index = np.where(inside, x[:, None] + columns * y[..., None], rows * columns)

    def cut(self, values: np.ndarray) -> np.ndarray:
        """The frame's values on each patch, and 0 beyond the frame."""
        return np.asarray(np.append(values, 0)[self._index])

    def add(self, values: np.ndarray) -> np.ndarray:
        """The sum of the patches, as a frame."""
        size = self._shape[0] * self._shape[1]
        return np.bincount(self._index.ravel(), values.ravel(), size + 1)[:-1].reshape(self._shape)


def _variance_line(power: np.ndarray, level: np.ndarray) -> tuple[float, float]:
    """floor + rise × level, through the variances of the thin and of the dense part of an image."""
    groups = [part for part in (level < 0.25, level >= 0.25) if part.sum() > 30]
    # The median of a squared normal variable is 0.455.
    points = [(level[part].mean(), np.median(power[part]) / 0.455) for part in groups]
    if len(points) < 2:
        return (float(points[0][1]) if points else np.inf), 0.0
    (thin, low), (dense, high) = points
    rise = max((high - low) / (dense - thin), 0)
    return float(max(low - rise * thin, low / 4)), float(rise)
