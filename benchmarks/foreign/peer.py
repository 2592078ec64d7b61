"""The usual way to find cores: maxima of a Gaussian-and-Laplacian filter, inside a mask."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter, laplace, maximum_filter

from foreign.scoring import Scene, typical_density

WIDTHS_UM = np.geomspace(0.3, 2, 9)
MASKS = np.arange(0.2, 0.85, 0.1)
THRESHOLDS = np.geomspace(0.02, 0.6, 40)


@dataclass(frozen=True)
class Filter:
    """`threshold` is on σ²∇² of the image smoothed by `width_um`, and `mask` on the image smoothed
    by 2.5 µm. Both are shares of the typical density."""

    width_um: float
    mask: float
    threshold: float

    def __call__(self, scene: Scene) -> np.ndarray:
        places, levels, heights = _maxima(scene, [self.width_um])[0]
        return places[(levels > self.mask) & (heights > self.threshold)]

    @classmethod
    def tuned(cls, scenes: list[Scene]) -> Self:
        """The filter with the fewest misses and false detections on these scenes."""
        errors = np.zeros((len(WIDTHS_UM), len(MASKS), len(THRESHOLDS)))
        for scene in scenes:
            peaks = enumerate(_maxima(scene, WIDTHS_UM))
            for (i, (places, levels, heights)), (j, mask) in product(peaks, enumerate(MASKS)):
                kept = heights * (levels > mask)
                distance = abs(places[:, None] - scene.places) * scene.pixel_um
                nearest = distance <= distance.min(1, keepdims=True, initial=scene.match_um)
                seen = (kept[:, None] * nearest).max(axis=0, initial=0)[:, None] > THRESHOLDS
                false = (kept[:, None] > THRESHOLDS).sum(axis=0) - seen.sum(axis=0)
                errors[i, j] += false + (~seen[scene.required]).sum(axis=0)
        i, j, k = np.unravel_index(errors.argmin(), errors.shape)
        return cls(WIDTHS_UM[i], MASKS[j], THRESHOLDS[k])


def _maxima(scene: Scene, widths_um: np.ndarray | list[float]) -> list[tuple[np.ndarray, ...]]:
    """For each width: the maxima's places, the cloud's level there, and their heights."""
    cloud = gaussian_filter(scene.image, 2.5 / scene.pixel_um)
    typical, found = typical_density(cloud), []
    for width in np.divide(widths_um, scene.pixel_um):
        response = width**2 * laplace(gaussian_filter(scene.image, width)) / typical
        y, x = np.nonzero((response == maximum_filter(response, 3)) & (cloud > MASKS[0] * typical))
        found.append((x + 1j * y, cloud[y, x] / typical, response[y, x]))
    return found
