"""Finding the cores of a cloud: first their size, then their places."""

import numpy as np
from scipy.ndimage import maximum_filter

from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.frame import Frame, sample
from bec_ray.phase.flow.outline import Outline
from bec_ray.phase.flow.spotter import sight, spot
from bec_ray.phase.flow.zeros import find_zeros

MOST_CORES = 300
NARROWEST = 0.7  # pixels; anything smaller may as well be a dead pixel
_MOST_LENGTHS = 240  # healing lengths across a frame, which bounds the spotter's time
_THIN = 0.13  # of the peak density, below which no core is sought
_LIKELY = 0.75  # below this a peak is diffuse, and its place often wrong
_STILL = 0.06  # the roughness below which the model of the cores places them best


def guess_healing(frame: Frame, outline: Outline, expected: float | None = None) -> float:
    """The healing length, in pixels, at which whole cores explain most of the image.

    An `expected` length decides only where the image hardly does.
    """
    smallest = max(np.sqrt(max(NARROWEST**2 - frame.blur**2, 0)), 0.4 * frame.blur)
    span = outline.radius / frame.step / 4 / smallest
    lengths = smallest * 1.35 ** np.arange(max(np.log(span) / np.log(1.35), 1))
    gains = []
    for healing in lengths:
        cores = Cores(frame, outline, healing)
        depth, variance = cores.dips(1.15 * healing)
        score = depth / np.sqrt(variance)
        peaks = score == maximum_filter(score, 2 * int(cores.width + 0.5) + 1)
        peaks &= cores.envelope > 0.3 * cores.peak
        # The log odds of a whole core against none. The envelope has taken a part of each hole.
        gain = (1.25 * depth[peaks] - 0.5) / variance[peaks] - 5
        gains.append(np.maximum(gain, 0).sum())
    doubt = np.log(lengths / (expected or outline.radius / frame.step / 16)) ** 2
    return float(lengths[np.argmax(gains - doubt * (8 if expected else 1))])


def find_cores(frame: Frame, outline: Outline, healing: float) -> Cores:
    """The cores as exact zeros if the image shows them, and otherwise as the spotter sees them."""
    cores = Cores(frame, outline, healing)
    if len(zeros := find_zeros(cores, _THIN)):
        for _ in range(2):
            _settle(cores, zeros)
        cores.sharp = True
        return cores
    for _ in range(2):
        _settle(cores, _spotted(cores))
    if cores.roughness < _STILL:
        cores.refine(2)
    return cores


def _spotted(cores: Cores) -> np.ndarray:
    frame, seen = cores.frame, cores.frame.weights > 0
    density = np.where(seen, frame.values, cores.model) / cores.peak
    noise = np.sqrt(cores.variance / np.where(seen, frame.weights, 1)) / cores.peak
    healing = max(cores.healing, np.sqrt(density.size) / _MOST_LENGTHS)
    inputs, cell = sight(density, np.minimum(noise, 2), healing, frame.blur)
    places, chance = spot(inputs)
    places = cell * places[chance > _LIKELY]
    return np.asarray(
        places[sample(np.minimum(cores.envelope, 2 * cores.outline), places) > _THIN * cores.peak]
    )


def _settle(cores: Cores, places: np.ndarray) -> None:
    """Fit the cloud and the size of its cores to these places."""
    cores.places = places[:MOST_CORES]
    cores.update()
    cores.refit_outline()
    cores.refine(2, places=False)
    cores.measure_noise()
