"""The centre and the cutoff where noise hides the cliff, from the slope that leads up to it.

Each shell's power is noise plus a known ramp, which starts at the cutoff and whose height is the
top modes' occupation squared. The centre, the cutoff and the height are fitted by likelihood.
"""

import numpy as np

from bec_ray.phase.observation import UnexplainedError
from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.expansion import Expansion
from bec_ray.phase.wave.prior import thermal_densities

_RAMP = 14  # shells; lower ones depend on the condensate
_SCATTER = 0.3  # of a shell's power from shot to shot
_FEWEST_MODES = 12  # along an axis
_NOT_THERMAL = (
    "The density does not show a thermal field's ripples, which end at a cutoff in the trap's "
    "modes. The cloud is cold and smooth, too noisy or absent, or the pixel size or blur is wrong."
)
_HEIGHTS = np.geomspace(1e-3, 1, 40)  # a top mode's occupation over the mean one's


def find_faint_cliff(
    expansion: Expansion, noise: float, cliff: ExpandedCloud | None
) -> ExpandedCloud:
    """`expansion` reaches well beyond the cutoff; `noise` is a coefficient's variance.

    A `cliff` that was plain to see keeps its centre and its cutoff.
    """
    cliff = cliff if cliff and cliff.count >= _FEWEST_MODES else None
    if cliff is None:
        expansion, count = _fit_ramp(expansion, noise)
    else:
        count = cliff.count
    cut = expansion.up_to(2 * count - 2)
    signal = cut.power - noise * cut.sizes
    ratios = signal[-_RAMP:] / _shell_powers(expansion, count)[-_RAMP:]
    occupation = float(np.sqrt(max(np.median(ratios), 0)))
    cloud = ExpandedCloud(cut, noise, float(cut.power[-1] / cut.sizes[-1] / noise), occupation)
    share = occupation * count**2 / 2 / _total(cut)  # of the mean mode's
    if not 0.02 < share < 2 or not looks_thermal(cloud, most_halo=3.2 if cliff else 1.9):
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
