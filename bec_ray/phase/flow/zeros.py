"""The zeros of a sharp, nearly noiseless image, where a core is told from any other dip by them.

This also parts the two vortices of a pair that is about to annihilate, which share one hole.
"""

import numpy as np
from scipy import fft
from scipy.ndimage import minimum_filter

from bec_ray.phase.flow.cores import NOISE_FLOOR, Cores
from bec_ray.phase.flow.frame import sample
from bec_ray.phase.flow.rings import vertex

_ZOOM = 4
_MOST_NOISE, _MOST_BLUR = 0.003, 0.45  # of the peak density, and of the healing length
_FLOOR = 0.004  # of the envelope: how far from 0 the interpolation may leave a true zero


def find_zeros(cores: Cores, thin: float) -> np.ndarray:
    """Complex places where the density vanishes, and the envelope exceeds `thin` of its peak.

    There are none if noise, blur or missing pixels hide them.
    """
    frame, dense = cores.frame, cores.envelope > thin * cores.peak
    noise = np.sqrt(cores.variance.min() / np.maximum(frame.weights[dense], 1e-12))
    if (
        not dense.any()
        or noise.max() > _MOST_NOISE * cores.peak
        or frame.blur > _MOST_BLUR * cores.healing
    ):
        return np.zeros(0, complex)
    rows, columns = frame.values.shape
    across, down = (
        np.exp(0.5 * (frame.blur * np.pi * np.arange(n) / n) ** 2) for n in (columns, rows)
    )
    waves = fft.dctn(frame.values, norm="forward") * np.minimum(across * down[:, None], 2)
    fine = fft.idctn(waves.astype(np.float32), s=(_ZOOM * rows, _ZOOM * columns), norm="forward")
    low = (fine < 0.1 * cores.peak) & np.kron(dense, np.ones((_ZOOM, _ZOOM), bool))
    y, x = np.nonzero((low & (fine == minimum_filter(fine, 3)))[1:-1, 1:-1])
    steps = np.arange(-1, 2)
    around = fine[(y[:, None] + 1 + steps)[..., None], (x[:, None] + 1 + steps)[:, None]]
    shift, value = vertex(around.reshape(-1, 9))
    places = (x + 1j * y + shift + 1.5 + 1.5j) / _ZOOM - 0.5 - 0.5j
    envelope = sample(cores.envelope, places)
    deep = abs(value) < 0.03 * envelope + 3 * np.median(noise)
    if not deep.any():
        return np.zeros(0, complex)
    # An error of the background lifts all zeros alike.
    level = np.median(value[deep]) if deep.sum() > 2 else 0.0
    scatter = 1.5 * np.median(abs(value[deep] - level)) * (deep.sum() > 2)
    tolerance = _FLOOR * envelope + 3 * np.hypot(
        scatter, np.median(noise) - NOISE_FLOOR * cores.peak
    )
    places = places[deep & (value - level < tolerance)]
    # A slanting valley has several least points on the grid.
    return np.asarray(
        places[~np.tril(abs(places - places[:, None]) < 0.3 * cores.healing, -1).any(axis=1)]
    )
