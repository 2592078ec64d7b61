"""Finding the cores of a cloud: first their size, then their places."""

import numpy as np
from scipy.ndimage import maximum_filter

from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.frame import Frame, sample
from bec_ray.phase.flow.outline import Outline
from bec_ray.phase.flow.sight import from_half_cells, sight
from bec_ray.phase.flow.spotter import find_peaks, heat_map
from bec_ray.phase.flow.zeros import find_zeros

MOST_CORES = 300
NARROWEST = 0.7  # pixels; anything smaller may as well be a dead pixel
_MOST_LENGTHS = 240  # healing lengths across a frame, which bounds the spotter's time
_THIN = 0.13  # of the peak density, below which no core is sought
_VIEWS = 4
_LIKELY = 0.5  # the probability of a core that gives the fewest errors on the calibration seeds
_POSSIBLE, _PLAIN = 0.2, 0.75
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


def find_cores(frame: Frame, outline: Outline, healing: float, *, trapped: bool) -> Cores:
    """The cores as exact zeros if the image shows them, and otherwise as the spotter sees them."""
    cores = Cores(frame, outline, healing)
    if len(zeros := find_zeros(cores, _THIN)):
        for _ in range(2):
            _settle(cores, zeros)
        cores.sharp = True
        return cores
    # The first look serves only to measure the cloud and its cores for the second.
    for views in (1, _VIEWS):
        places, chance = spot_cores(cores, views, trapped=trapped)
        _settle(cores, places[chance > _LIKELY])
    if cores.roughness < _STILL:
        cores.refine(2)
    return cores


def spot_cores(cores: Cores, views: int, *, trapped: bool) -> tuple[np.ndarray, np.ndarray]:
    """The places that the spotter suggests, and the probability of a vortex at each."""
    frame, seen = cores.frame, cores.frame.weights > 0
    density = np.where(seen, frame.values, cores.model) / cores.peak
    noise = np.sqrt(cores.variance / np.where(seen, frame.weights, 1)) / cores.peak
    healing = max(cores.healing, np.sqrt(density.size) / _MOST_LENGTHS)
    inputs, cell = sight(density, np.minimum(noise, 2), healing, frame.blur, trapped=trapped)
    places, chance = find_peaks(heat_map(inputs, views))
    places = from_half_cells(places, cell)
    dense = sample(np.minimum(cores.envelope, 2 * cores.outline), places) > _THIN * cores.peak
    return places[dense], chance[dense]


def plain_share(cores: Cores, *, trapped: bool) -> float:
    """Of the dips that might be cores, the share that plainly are. A thermal gas has few such."""
    chance = spot_cores(cores, 1, trapped=trapped)[1]
    return float((chance > _PLAIN).sum() / ((chance > _POSSIBLE).sum() + 1))


def _settle(cores: Cores, places: np.ndarray) -> None:
    """Fit the cloud and the size of its cores to these places."""
    cores.places = places[:MOST_CORES]
    cores.update()
    cores.refit_outline()
    cores.refine(2, places=False)
    cores.measure_noise()
