"""The trap's centre and the field's cutoff, read from the density alone.

About the true centre, and at the true pixel size, the power in the density's shells ends at a
cliff. An error in either multiplies the density by exp(a·r + b r²), which leaks the top shells
into the next ones in a known way. Regressing on that leak corrects the error.
"""

from dataclasses import dataclass, replace

import numpy as np

from bec_ray.imaging.camera import Camera
from bec_ray.phase.observation import Cloud, UnexplainedError
from bec_ray.phase.wave.expansion import Axis, Expansion, expand

MAX_E_CUT = 100
_MARGIN = 6  # empty shells needed above a cliff, to measure the noise
_MAX_ORDER = 2 * (MAX_E_CUT - 2) + _MARGIN
_MOST_BLUR, _COARSEST_PIXEL = 0.4, 0.3
_FAINTEST_SHELL = 1e-9  # the least share of the power that a top shell may hold


@dataclass(frozen=True)
class ExpandedCloud:
    """An expansion that ends at the cliff, and the noise variance of one coefficient."""

    expansion: Expansion
    noise: float
    contrast: float  # the power in the top shell over that in the next ones
    occupation: float | None = None  # of a top mode, where it was fitted

    def moved(self, x: float, y: float, more_modes: int = 0) -> ExpandedCloud:
        """About a centre that is (x, y) oscillator lengths away, with M + `more_modes`."""
        return replace(self, expansion=self.expansion.moved(x, y, 2 * more_modes))

    @property
    def count(self) -> int:
        """M = e_cut − 1."""
        return self.expansion.order // 2 + 1


def find_cliff(
    image: np.ndarray, weights: np.ndarray | None, camera: Camera, start: Cloud
) -> ExpandedCloud | None:
    """Fit the centre, background, cutoff and the pixel size's last digits, if a cliff shows."""
    centre, mean_square = start.centre, start.radius**2
    if mean_square > MAX_E_CUT or camera.spread_x0 > _MOST_BLUR:
        return None
    for order in dict.fromkeys([_ample_order(mean_square), _MAX_ORDER]):
        expansion = expand(image, weights, camera, centre, order)
        cloud = _sharpen(expansion)
        if cloud.contrast >= 20:
            return cloud
        tail = expansion.power[-2 * _MARGIN :] / np.maximum(expansion.sizes[-2 * _MARGIN :], 1)
        if tail[:_MARGIN].mean() < 1.3 * tail[_MARGIN:].mean():  # only noise lies beyond
            break
    return None


def survey(
    image: np.ndarray, camera: Camera, start: Cloud, cliff: ExpandedCloud | None
) -> Expansion:
    """An expansion about the best centre so far, which reaches well beyond the cutoff."""
    centre, mean_square = start.centre, start.radius**2
    if mean_square > MAX_E_CUT:
        raise UnexplainedError(
            f"The signal has an rms radius of {start.radius:.0f} oscillator lengths, more "
            "than the fit covers. Check the pixel size, and that a cloud shows as high values."
        )
    if camera.spread_x0 > _MOST_BLUR or camera.pixel_x0 > _COARSEST_PIXEL:
        raise UnexplainedError(
            "The image does not resolve a thermal cloud's ripples. Through noise, the wave fit "
            f"needs pixels under {_COARSEST_PIXEL} oscillator lengths and a blur of 0.2 at most."
        )
    if cliff is not None:
        found = cliff.expansion
        return expand(image, None, found.camera, found.centre, found.order + 2 * _MARGIN)
    return expand(image, None, camera, centre, min(_ample_order(mean_square), min(image.shape) - 1))


def _ample_order(mean_square: float) -> int:
    """By the virial theorem ⟨r²⟩ ≈ E, and a thermal cutoff is below 1.8 E."""
    return min(int(3.8 * mean_square) + 24, _MAX_ORDER)


def _sharpen(expansion: Expansion) -> ExpandedCloud:
    """Correct the centre and the pixel size until the cliff is as sharp as it gets."""
    best = _cliff(expansion)
    for _ in range(15):
        if best.contrast > 1e8 or (tilt := _leak(expansion)) is None:
            break
        camera, (column, row) = expansion.camera, expansion.centre
        # A blurred χ₀ is exp(−r²/width); the tilt moves that Gaussian and changes its scale.
        width = 1 + 2 * camera.spread_x0**2
        dx, dy = tilt[:2] * width / 2 / camera.pixel_x0
        scale = float(np.exp(-tilt[2] * width / 2))
        camera = replace(camera, pixel_x0=camera.pixel_x0 * scale)
        centre = float(column + dx), float(row + dy)
        expansion = expand(expansion.image, expansion.weights, camera, centre, expansion.order)
        best = max(best, _cliff(expansion), key=lambda cloud: cloud.contrast)
    return best


def _cliff(expansion: Expansion) -> ExpandedCloud:
    """The expansion cut at the even shell after which the power falls the most."""
    power, sizes = expansion.power, expansion.sizes
    tops = np.arange(2, expansion.order - _MARGIN + 1, 2)
    tops = tops[(power[tops] > _FAINTEST_SHELL * power.sum()) & (sizes[tops + _MARGIN] > _MARGIN)]
    if len(tops) == 0:
        return ExpandedCloud(expansion, np.inf, 0.0)
    above = tops[:, None] + np.arange(1, _MARGIN + 1)
    contrasts = power[tops] / (power[above].max(axis=1) + 1e-30 * power.sum())
    best = contrasts.argmax()
    noise = power[above[best]].sum() / sizes[above[best]].sum()
    return ExpandedCloud(expansion.up_to(int(tops[best])), float(noise), float(contrasts[best]))


def _leak(expansion: Expansion) -> np.ndarray | None:
    """(a_x, a_y, b) that explain the shells just above the cliff, or None if nothing leaks."""
    d, power = expansion.coefficients, expansion.power
    x, y = expansion.x, expansion.y
    twice = d @ _raising(x, 2, 2).T + _raising(y, 2, 2) @ d
    once = twice + d @ _raising(x, 2, 1).T + _raising(y, 2, 1) @ d
    leaks = [d @ _raising(x, 1, 1).T, _raising(y, 1, 1) @ d, once]
    # For each candidate top shell s, the normal equations over the shells s + 1 and s + 2.
    gram = np.array([[expansion.by_shell(a * b)[1:-1] for a in leaks] for b in leaks]).T
    overlap = np.array([expansion.by_shell(a * d)[1:-1] for a in leaks]).T
    gram[:, 2, 2] += expansion.by_shell(twice**2)[2:]
    overlap[:, 2] += expansion.by_shell(twice * d)[2:]
    tilts = (np.linalg.pinv(gram, hermitian=True) @ overlap[..., None])[..., 0]
    gain = (tilts * overlap).sum(axis=1)
    noise = power[-2:].sum() / max(expansion.sizes[-2:].sum(), 1) + 1e-30 * power.sum()
    signal = power - noise * expansion.sizes
    explained = gain / (np.maximum(signal[1:-1] + signal[2:], gain) + 20 * noise)
    explained *= power[:-2] > _FAINTEST_SHELL * power.sum()
    explained *= (abs(tilts) < [1, 1, 0.1]).all(axis=1)
    explained[: len(explained) // 8] = 0  # three numbers explain a small shell by chance
    # Leaked shells leak in turn, and understate the error, so the lowest clear source is taken.
    clear = 1 - explained <= 1.5 * (1 - explained.max()) + 0.02
    return np.asarray(tilts[clear.argmax()]) if explained.max() > 0.5 else None


def _raising(axis: Axis, exponent: int, degrees: int) -> np.ndarray:
    """The part of multiplication by xᵉ that raises the degree by `degrees`, as a matrix."""
    band = axis.x**exponent @ (axis.q[:, degrees:] * axis.q[:, :-degrees])
    return np.diag(band, -degrees)
