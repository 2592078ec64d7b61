"""The usual way to find vortex cores, a Gaussian-and-Laplacian filter, tuned with the truth."""

from itertools import product

import numpy as np
import pyarrow as pa
from scipy.ndimage import gaussian_laplace, maximum_filter

from bec_ray.core.vortices import vortex_table
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.scores import within_reach

WIDTHS_X0 = np.geomspace(0.08, 0.6, 10)
THRESHOLDS = np.geomspace(0.01, 0.4, 30)  # of the cloud's true peak density


def blobs(case: ColdScene, width_x0: float) -> pa.Table:
    """The maxima of σ²∇² of the smoothed image, to a fraction of a pixel, with their heights."""
    width = width_x0 / case.camera.pixel_x0
    # A sampled Laplacian does not sum to 0, so the background would bias it.
    response = width**2 * gaussian_laplace(case.image - np.median(case.image[0]), width)
    peaks = (response == maximum_filter(response, 3)) & (response > THRESHOLDS[0])
    y, x = (index + 1 for index in np.nonzero(peaks[1:-1, 1:-1]))
    top = response[y, x]

    def vertex(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return (after - before) / (2 * (2 * top - before - after) + 1e-300)

    dx = vertex(response[y, x - 1], response[y, x + 1])
    dy = vertex(response[y - 1, x], response[y + 1, x])
    return vortex_table(x + dx, y + dy, np.zeros(len(x)), top)


def above(found: pa.Table, threshold: float) -> pa.Table:
    return found.filter(found["confidence"].to_numpy() > threshold)


def tune(cases: list[ColdScene]) -> tuple[float, float]:
    """The width and the threshold with the fewest misses and false detections on these cases."""
    errors = np.zeros((len(WIDTHS_X0), len(THRESHOLDS)))
    for case, (row, width) in product(cases, enumerate(WIDTHS_X0)):
        found, truth = case.scored(blobs(case, width)), case.scored(case.vortices)
        heights = found["confidence"].to_numpy()[:, None]
        best = (heights * np.isfinite(within_reach(found, truth))).max(axis=0, initial=0)
        matched = (best[:, None] > THRESHOLDS).sum(axis=0)
        errors[row] += len(truth) + (heights > THRESHOLDS).sum(axis=0) - 2 * matched
    row, column = np.unravel_index(errors.argmin(), errors.shape)
    return float(WIDTHS_X0[row]), float(THRESHOLDS[column])
