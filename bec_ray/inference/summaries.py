"""The numbers that describe one shot. Their means over an ensemble are what the fit matches.

Powers enter as roots, which are nearly Gaussian even for one shot. All are even about the middle of
the picture, so a gas that is off its centre matters only to second order.
"""

import math

import numpy as np
from scipy.linalg import toeplitz

from bec_ray.latent.shots import Zero
from bec_ray.sine_gordon.phases import wrap

_EDGES = (0.06, 0.13, 0.25, 0.37, 0.5, 0.62, 0.78, 1.0)  # of bands, as shares of what is resolved
OTHERS = (
    "1 − cos φ", "(1 − cos φ)²", "slope² cos φ", "scatter", "φ at the ends", "slope at the ends",
    "winding",
)  # fmt: skip
_WINDING_FLOOR = 0.03


class Summaries:
    """The power of the increments in up to ten bands of wavenumber, and then `OTHERS`.

    With `referenced`, only differences along a shot count. Shots that span more than `most_turns`
    are left out.
    """

    def __init__(
        self, pixels: int, blur_pixels: float, referenced: bool, most_turns: float = math.inf
    ) -> None:
        self._zero, self._most_turns = Zero(referenced=referenced), most_turns
        steps = pixels - 1
        # Smooth increments are uncorrelated in this basis. Sines would leak the long waves' power
        # into the short ones, through the ends of the shot.
        modes = np.linalg.eigh(toeplitz(np.exp(-(np.arange(steps) ** 2) / 8))).eigenvectors
        self._modes = modes[:, ::-1].astype(np.float32)
        resolved = steps * min(0.7, 0.75 / max(blur_pixels, 1e-9))
        edges = np.rint([0, *(resolved * np.array(_EDGES)), (2 * resolved + steps) / 3, steps])
        edges = np.unique(edges.astype(int))
        band = np.searchsorted(edges, np.arange(steps), side="right") - 1
        self._bands = (np.eye(len(edges) - 1)[band] / np.diff(edges)).astype(np.float32)
        self._thermal = (edges[1:] > 0.2 * resolved) & (edges[:-1] < 0.7 * resolved)
        self.names = [f"band {n + 1}" for n in range(len(edges) - 1)] + list(OTHERS)

    def power(self, phase: np.ndarray) -> np.ndarray:
        """The mean square of the increments' modes in each band: (shots, bands), in rad²."""
        return np.square(wrap(np.diff(phase)) @ self._modes) @ self._bands

    def __call__(self, phase: np.ndarray) -> np.ndarray:
        """(shots, summaries) of float32 phases (shots, pixels), wrapped or not."""
        phase, spans = self._zero.removed_from(phase), turns(phase)
        power, steps = self.power(phase), wrap(np.diff(phase))
        versine = 1 - np.cos(phase)
        weight = np.square(steps)
        level = np.log(power[:, self._thermal] + 1e-12).mean(axis=1)
        others = (
            np.sqrt(versine.mean(axis=1)),
            np.sqrt(np.sqrt(np.square(versine).mean(axis=1))),
            np.sqrt((weight * (versine[:, 1:] + versine[:, :-1])).sum(axis=1) / weight.sum(axis=1)),
            np.exp(2 * level / 3),  # the square of a typical root, so that its variance counts
            _second_moment(np.sqrt(versine)),
            _second_moment(np.abs(steps)),
            (1 + np.tanh(8 * (spans - 0.75))) / 2,
        )
        return np.column_stack([np.cbrt(power), *others])[within(spans, self._most_turns)]


def within(values: np.ndarray, limit: float) -> np.ndarray:
    """Which shots a limit keeps; a fifth at least, so that any trial state has a mean."""
    kept = values <= limit
    return kept if kept.mean() >= 0.2 else values <= np.quantile(values, 0.2)


def turns(phase: np.ndarray) -> np.ndarray:
    """The span of each shot's unwrapped phase, over 2π."""
    path = np.cumsum(np.ascontiguousarray(wrap(np.diff(phase)).T), axis=0)
    return (path.max(axis=0).clip(min=0) - path.min(axis=0).clip(max=0)) / (2 * math.pi)


def _second_moment(sizes: np.ndarray) -> np.ndarray:
    """The mean square distance from the middle, in half-lengths, weighted by these sizes."""
    squares = np.linspace(-1, 1, sizes.shape[1], dtype=np.float32) ** 2
    return sizes @ squares / (sizes.sum(axis=1) + 1e-6)


def whitening(summaries: np.ndarray) -> np.ndarray:
    """W, such that `summaries` @ W is uncorrelated and of unit variance, or a little less.

    The floors keep a summary that hardly varies, or two that nearly repeat each other, from
    magnifying a small flaw of the model.
    """
    covariance = np.cov(summaries, rowvar=False)
    floor = 0.003 * np.diag(covariance) + 1e-12
    floor[-1] += _WINDING_FLOOR**2
    return np.linalg.inv(np.linalg.cholesky(covariance + np.diag(floor))).T
