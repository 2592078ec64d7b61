"""The trap's centre and the field's cutoff, read from the density alone.

About the true centre, and at the true pixel size, the power in the density's shells ends
abruptly. An error in either multiplies the density by exp(a·r + b r²), which leaks the top shells
into the next ones in a known way. Regressing on that leak corrects the error.

Where noise hides that edge, each shell's power is noise plus a known ramp, which starts at the
cutoff and whose height is the top modes' occupation squared. The centre, the cutoff and the height
are then fitted by likelihood.
"""

from dataclasses import dataclass, replace

import numpy as np

from bec_ray.imaging.camera import Camera
from bec_ray.phase.observation import Cloud, UnexplainedError
from bec_ray.phase.wave.expansion import Axis, Expansion, expand, thermal_densities

MAX_E_CUT = 100
_MARGIN = 6  # empty shells needed above a cutoff, to measure the noise
_MAX_ORDER = 2 * (MAX_E_CUT - 2) + _MARGIN
_MOST_BLUR, _COARSEST_PIXEL = 0.4, 0.3
_FAINTEST_SHELL = 1e-9  # the least share of the power that a top shell may hold
_RAMP = 14  # shells; lower ones depend on the condensate
_SCATTER = 0.3  # of a shell's power from shot to shot
_FEWEST_MODES = 12  # along an axis
_NOT_THERMAL = (
    "The density does not show a thermal field's ripples, which end at a cutoff in the trap's "
    "modes. The cloud is cold and smooth, too noisy or absent, or the pixel size or blur is wrong."
)
_HEIGHTS = np.geomspace(1e-3, 1, 40)  # a top mode's occupation over the mean one's


@dataclass(frozen=True)
class ExpandedCloud:
    """An expansion that ends at the cutoff, and the noise variance of one coefficient."""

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


def find_cutoff(
    image: np.ndarray, weights: np.ndarray | None, camera: Camera, start: Cloud
) -> ExpandedCloud | None:
    """Fit the centre, background, cutoff and the pixel size's last digits, if a cutoff shows."""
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
    image: np.ndarray, camera: Camera, start: Cloud, plain: ExpandedCloud | None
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
    if plain is not None:
        found = plain.expansion
        return expand(image, None, found.camera, found.centre, found.order + 2 * _MARGIN)
    return expand(image, None, camera, centre, min(_ample_order(mean_square), min(image.shape) - 1))


def _ample_order(mean_square: float) -> int:
    """By the virial theorem ⟨r²⟩ ≈ E, and a thermal cutoff is below 1.8 E."""
    return min(int(3.8 * mean_square) + 24, _MAX_ORDER)


def _sharpen(expansion: Expansion) -> ExpandedCloud:
    """Correct the centre and the pixel size until the cutoff is as sharp as it gets."""
    best = _at_steepest_fall(expansion)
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
        best = max(best, _at_steepest_fall(expansion), key=lambda cloud: cloud.contrast)
    return best


def _at_steepest_fall(expansion: Expansion) -> ExpandedCloud:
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
    """(a_x, a_y, b) that explain the shells just above the cutoff, or None if nothing leaks."""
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


def fit_faint_cutoff(
    expansion: Expansion, noise: float, plain: ExpandedCloud | None
) -> ExpandedCloud:
    """`expansion` reaches well beyond the cutoff; `noise` is a coefficient's variance.

    A `plain` cutoff, from `find_cutoff`, is kept with its centre.
    """
    plain = plain if plain and plain.count >= _FEWEST_MODES else None
    if plain is None:
        expansion, count = _fit_ramp(expansion, noise)
    else:
        count = plain.count
    cut = expansion.up_to(2 * count - 2)
    signal = cut.power - noise * cut.sizes
    ratios = signal[-_RAMP:] / _shell_powers(expansion, count)[-_RAMP:]
    occupation = float(np.sqrt(max(np.median(ratios), 0)))
    cloud = ExpandedCloud(cut, noise, float(cut.power[-1] / cut.sizes[-1] / noise), occupation)
    share = occupation * count**2 / 2 / _total(cut)  # of the mean mode's
    if not 0.02 < share < 2 or not looks_thermal(cloud, most_halo=3.2 if plain else 1.9):
        raise UnexplainedError(_NOT_THERMAL)
    return cloud


def looks_thermal(cloud: ExpandedCloud, most_halo: float) -> bool:
    """Whether the ripples and the rim are those of a thermal field with this top occupation.

    A cold cloud's spectrum also sinks into the noise somewhere. But it falls more steeply, and
    the cloud reaches out to that cutoff's turning point at twice a halo's density or more.
    """
    cut, count, occupation = cloud.expansion, cloud.count, cloud.occupation or 0
    typical = occupation * cut.y.r @ thermal_densities(count).mean(axis=0) @ cut.x.r.T
    radius = np.hypot(cut.x.x, cut.y.x[:, None]) / np.sqrt(2 * count)
    rim = (radius > 0.8) & (radius < 0.92)
    halo, usual_halo = (cut.pixels(d)[rim].sum() for d in (cut.coefficients, typical))
    ripples = (cut.power - cloud.noise * cut.sizes)[count:].sum()
    usual = occupation**2 * _shell_powers(cut, count)[count:].sum()
    return bool(
        0.3 * usual < ripples < 3 * usual and usual_halo / 2 < halo < most_halo * usual_halo
    )


def _total(expansion: Expansion) -> float:
    density = expansion.pixels(expansion.coefficients)
    return float(abs(density.sum())) * expansion.camera.pixel_x0**2 + 1e-300


def _fit_ramp(expansion: Expansion, noise: float) -> tuple[Expansion, int]:
    if expansion.order < 2 * _FEWEST_MODES + 6 or not np.isfinite(noise):
        raise UnexplainedError(_NOT_THERMAL)
    excess = np.flatnonzero(expansion.power > 4 * noise * expansion.sizes)
    count = int(np.clip(excess.max(initial=0) // 2 + 2, _FEWEST_MODES, expansion.order // 2))
    ramp = _Ramp(expansion, count, noise)

    # A wrong centre passes for a higher cutoff, so the likelihood has many peaks.
    offsets = np.linspace(-0.48, 0.48, 17)
    costs = ramp.costs(_shifted_powers(expansion, offsets))
    y, x, _, choice = np.unravel_index(costs.argmin(), costs.shape)
    return expansion.moved(offsets[x], offsets[y]), int(ramp.counts[choice])


def _shifted_powers(expansion: Expansion, offsets: np.ndarray) -> np.ndarray:
    """The power in each shell about every centre of a grid: (y offsets, x offsets, shells)."""
    moved = [expansion.moved(offset, offset) for offset in offsets]
    image = (expansion.image - expansion.background).astype(np.float32)
    across = np.array([other.x.q for other in moved], np.float32)
    rows = (other.y.q.T.astype(np.float32) @ image @ across for other in moved)
    return np.array([[expansion.by_shell(d**2) for d in row] for row in rows])


def _shell_powers(expansion: Expansion, count: int) -> np.ndarray:
    """The mean power in each shell, as the camera records it, for a top occupation of 1."""
    cut = expansion.up_to(2 * count - 2)
    return cut.by_shell(((cut.y.r @ thermal_densities(count) @ cut.x.r.T) ** 2).mean(axis=0))


class _Ramp:
    def __init__(self, expansion: Expansion, count: int, noise: float) -> None:
        self.counts = np.arange(max(count - 5, _FEWEST_MODES), min(count + 6, expansion.order // 2))
        self.counts = self.counts if len(self.counts) else np.array([count])
        self._shells = np.arange(2 * self.counts[0] - 2 - _RAMP // 2, expansion.order + 1)
        self._sizes = expansion.sizes
        depth = 2 * self.counts[:, None] - 2 - self._shells
        powers = _shell_powers(expansion, count)[::-1]
        shape = np.where(depth >= 0, powers[depth.clip(0, len(powers) - 1)], 0)
        occupations = _HEIGHTS * _total(expansion) / (count**2 / 2)
        signal = occupations[:, None, None] ** 2 * shape
        floor = noise * expansion.sizes[self._shells]
        self._expected = signal + floor
        # A shell's power is a χ², with fewer degrees of freedom where the signal scatters.
        spread = (_SCATTER * signal / self._expected) ** 2 + 2 / expansion.sizes[self._shells]
        self._weight, self._constant = 1 / spread, np.log(spread) / 2

    def costs(self, powers: np.ndarray) -> np.ndarray:
        """Minus the log-likelihood of powers (..., shells), as (..., occupations, counts)."""
        # The image is a point on a sphere in each shell, and is likelier where those are small.
        volume = np.log(powers + 1e-300) @ self._sizes / 2
        powers = powers[..., self._shells] + 1e-300
        fixed = (self._weight * (np.log(self._expected) - 1) + self._constant).sum(axis=-1)
        linear = np.tensordot(powers, self._weight / self._expected, (-1, -1))
        linear += volume[..., None, None]
        return np.asarray(fixed + linear - np.tensordot(np.log(powers), self._weight, (-1, -1)))
