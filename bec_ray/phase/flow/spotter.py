"""A small convolutional network that tells cores from sound and solitons, through noise and blur.

It gives the expected number of vortices in each half cell of `sight.sight`. A vortex is shared
bilinearly among four of them, so the centroid of a peak is its place, and the sum over the peak
the probability that a vortex is that near.
"""

import numpy as np
from scipy.ndimage import correlate, maximum_filter
from scipy.special import expit

from bec_ray.phase.flow.spot_net import spot_logits
from bec_ray.phase.flow.weights import layers_of, shipped

_MOST_CELLS = 50_000  # in all the views of one image
_NEAR = 1.4  # half cells from a peak, at which a share counts half toward it
_FAINTEST = 0.2
_STEPS = np.arange(-3, 4)


def heat_map(inputs: np.ndarray, views: int) -> np.ndarray:
    """The mean over up to 8 turned and mirrored `views`, which lowers the network's own error."""
    layers, maps = layers_of(shipped("spotter")), []
    for view in range(np.clip(_MOST_CELLS // inputs[..., 0].size, 1, views)):
        turns, mirror = (0, 2, 1, 3)[view % 4], -1 if 2 <= view < 6 else 1
        logits = spot_logits(np.rot90(inputs[::mirror], turns)[None], layers)[0]
        maps.append(np.rot90(expit(logits), -turns)[::mirror])
    return np.asarray(np.mean(maps, axis=0))


def find_peaks(heat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Complex places in half cells, and the probability of a vortex at each, the likeliest first.

    Each peak takes at most one vortex from the map, and what it leaves may make another, so a
    pair that shares one hole gives two.
    """
    heat, places, chances = np.pad(heat, 3), [], []
    for _ in range(3):
        height = correlate(heat, np.outer([1, 2, 1], [1, 2, 1]))
        tops = (height == maximum_filter(height, 5)) & (height > _FAINTEST)
        for y, x in sorted(np.argwhere(tops[3:-3, 3:-3]), key=lambda at: -height[*(at + 3)]):
            patch, shift = heat[y : y + 7, x : x + 7], 0j
            for _ in range(2):
                share = patch * np.outer(_window(shift.imag), _window(shift.real))
                mass = share.sum() + 1e-9
                shift = complex(share.sum(axis=0) @ _STEPS, share.sum(axis=1) @ _STEPS) / mass
            patch -= share / max(mass, 1)
            places.append(complex(x, y) + shift)
            chances.append(mass)
    order = np.argsort(chances)[::-1]
    return np.array(places, complex)[order], np.minimum(chances, 1)[order]


def _window(centre: float) -> np.ndarray:
    return np.asarray(np.clip(_NEAR + 0.5 - abs(_STEPS - centre), 0, 1))
